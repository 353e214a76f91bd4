"""The built-in VLA on a pretrained image encoder, which is downloaded from Hugging Face."""

import pytest

pytest.importorskip("timm", reason="needs timm; run .ci/integrations")

import timm
import torch

import footwork
from footwork.policies.vla.pretrained import PretrainedTrunk
from tests.manipulation.conftest import encoder  # noqa: F401

NAME = "timm/resnet18.a1_in1k"


def test_its_stages_are_the_published_ones_and_stay_frozen():
    trunk, whole = PretrainedTrunk(NAME, 8, 32), timm.create_model(f"hf-hub:{NAME}", pretrained=True)
    assert torch.equal(trunk.stages.layer3[1].conv2.weight, whole.layer3[1].conv2.weight)
    trunk.train()(torch.randint(256, (2, 1, 32, 32, 3), dtype=torch.uint8)).sum().backward()
    assert torch.equal(trunk.stages.bn1.running_mean, whole.bn1.running_mean)
    assert [x.grad is not None for x in (trunk.stages.conv1.weight, trunk.merge.weight)] == [False, True]
    with pytest.raises(footwork.UserError, match="cannot load the image encoder"):
        PretrainedTrunk(".", 8, 32)


def test_a_base_on_it_is_exported_and_fine_tuned(encoder, tmp_path):  # noqa: F811
    footwork.demonstrate("lift", tmp_path / "demos", episodes=2, image_size=32)
    few = {"updates": 3, "head_updates": 0, "network": {"image_encoder": NAME, "image_size": 32}}
    base = footwork.imitate(tmp_path / "demos", out=tmp_path / "base", text_encoder=str(encoder), **few).base
    small = {"steps": 1, "envs": 2, "episodes": 2, "dagger": {"updates": 2}}
    done = footwork.finetune("lift", method="dagger", base=base, out=tmp_path / "run", **small)
    assert done.policy.stat().st_size > 10e6 and done.after.mean == 0
