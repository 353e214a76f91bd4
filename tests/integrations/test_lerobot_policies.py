import json
import shutil

import numpy as np
import pytest

pytest.importorskip("lerobot", reason="needs lerobot; run .ci/integrations")

import huggingface_hub
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference
from safetensors.torch import load_file, save_file

from footwork.errors import UserError
from footwork.formats.vla.base import BaseFailure, ask
from footwork.policies.bases import BaseSettings, open_base
from tests.formats.arms import ARM, in_degrees, random_view
from tests.integrations import saving

OURS = {"scene": (48, 64), "wrist": (32, 32)}
THEIRS = {"front": "scene", "handeye": "wrist"}


@pytest.fixture(scope="module")
def vlm(tmp_path_factory):
    return saving.shrunken_vlm(tmp_path_factory.mktemp("vlm"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory, vlm):
    options = {"act": saving.SMALL_ACT, "smolvla": saving.small_smolvla(vlm)}
    return {kind: saving.save(tmp_path_factory.mktemp(kind), kind, **x) for kind, x in options.items()}


@pytest.fixture
def copy(saved, tmp_path):
    return lambda kind: shutil.copytree(saved[kind], tmp_path / kind)


def opened(folder, **settings):
    return open_base(str(folder), ARM, BaseSettings(**settings))


def lerobots_own(folder, view, camera_for=THEIRS, noisy=False, steps=4):
    """The first actions of LeRobot's control loop, run on one robot at a time, in its units."""
    config = PreTrainedConfig.from_pretrained(folder)
    policy = get_policy_class(config.type).from_pretrained(folder)
    pre, post = make_pre_post_processors(config, str(folder))
    noise = torch.randn((8, 32), generator=torch.Generator().manual_seed(0))[None]
    chunks = []
    for robot, instruction in enumerate(view.instructions):
        seen = {f"observation.images.{name}": view.images[x][robot] for name, x in camera_for.items()}
        seen["observation.state"] = in_degrees(view.joint_pos[robot])
        seen = prepare_observation_for_inference(seen, torch.device("cpu"), instruction)
        policy.reset()
        options = {"noise": noise} if noisy else {}
        chunks.append([post(policy.select_action(pre(seen), **options))[0].numpy() for _ in range(steps)])
    return np.array(chunks)


def assert_same_commands(base, view, expected):
    np.testing.assert_allclose(in_degrees(ask(base, view).action_chunk[:, :4]), expected, atol=2e-3)


@pytest.mark.parametrize("kind", ["act", "smolvla"])
def test_the_base_commands_what_lerobot_would(saved, kind, capsys):
    base, view = opened(saved[kind]), random_view(18, cameras=OURS)  # more than one batch
    assert not capsys.readouterr().out
    assert (base.cameras, base.step_s) == (OURS, 0.1)
    assert_same_commands(base, view, lerobots_own(saved[kind], view, noisy=kind == "smolvla"))


def test_pi0_with_relative_actions(tmp_path, vlm, monkeypatch):
    saving.shrink_pi0(monkeypatch)
    sizes = {"chunk_size": 8, "n_action_steps": 8, "num_inference_steps": 2, "image_resolution": (28, 28)}
    saving.save(tmp_path, "pi0", text_tokenizer_name=vlm, use_relative_actions=True, **sizes)
    view = random_view(2, cameras=OURS)
    assert_same_commands(opened(tmp_path), view, lerobots_own(tmp_path, view, noisy=True))
    (tmp_path / "model.safetensors").write_bytes(b"")  # LeRobot then gives a pi0 with random weights
    with pytest.raises(BaseFailure, match="cannot load the weights"):
        opened(tmp_path)


def test_a_policy_with_a_history_gets_one_frame_repeated(tmp_path, caplog):
    sizes = {
        "gpt_n_layer": 1,
        "gpt_input_dim": 32,
        "gpt_output_dim": 32,
        "gpt_hidden_dim": 32,
        "gpt_n_head": 2,
    }
    options = {"crop_shape": None, "pretrained_backbone_weights": None, "bet_softmax_temperature": 1e-6}
    saving.save(tmp_path, "vqbet", {"front": (48, 64)}, **sizes, **options)
    view = random_view(2, cameras=OURS)
    with pytest.warns(UserWarning, match="Residual VQ"):
        assert_same_commands(opened(tmp_path), view, lerobots_own(tmp_path, view, {"front": "scene"}))
    assert "gets one repeated" in caplog.text


@pytest.mark.parametrize(("kind", "size"), [("act", 32), ("smolvla", 64)])
def test_a_plan_and_its_features_depend_on_that_robots_view_alone(saved, kind, size):
    before = torch.get_rng_state()
    base, view = opened(saved[kind]), random_view(3, cameras=OURS)
    plan = base(view)
    assert plan.features.shape == (3, size)
    other = view._replace(
        images={**view.images, "wrist": view.images["wrist"] * np.uint8([0, 1, 1])[:, None, None, None]}
    )
    for first, second in zip(plan, base(other)):
        np.testing.assert_allclose(first[1:], second[1:], atol=1e-5)
        assert np.abs(first[0] - second[0]).max() > 1e-5
    np.testing.assert_equal(base(view), plan)
    assert torch.equal(torch.get_rng_state(), before)


def test_the_noise_and_the_instruction_reach_smolvla(saved):
    base, view = opened(saved["smolvla"]), random_view(1, cameras=OURS)
    chunk = base(view).action_chunk
    assert np.abs(opened(saved["smolvla"], noise_seed=1)(view).action_chunk - chunk).max() > 1e-2
    assert np.abs(base(view._replace(instructions=["wave"])).action_chunk - chunk).max() > 1e-5


@pytest.mark.parametrize("kind", ["act", "smolvla"])
@pytest.mark.parametrize("key", ["action", "observation.state"])
@pytest.mark.parametrize("fault", ["under another key", "no std", "not finite", "none at all"])
def test_missing_statistics_raise(copy, kind, key, fault):
    folder, stats = copy(kind), saving.statistics()
    if fault == "under another key":
        stats[f"so100.buffer.{key}"] = stats.pop(key)
    elif fault == "no std":
        del stats[key]["std"]
    elif fault == "not finite":
        stats[key]["mean"] += torch.inf
    config = PreTrainedConfig.from_pretrained(folder)
    saving.save_processors(folder, config, None if fault == "none at all" else stats)
    with pytest.raises(BaseFailure, match="lacks the normalization statistics"):
        opened(folder)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("policy_preprocessor.json", "normalization statistics"),
        ("policy_postprocessor*.safetensors", "normalization statistics"),
        ("model.safetensors", "cannot load the weights"),
        ("config.json", "config.json"),
    ],
)
@pytest.mark.parametrize("truncated", [False, True])
def test_a_missing_or_truncated_file_is_one_line(copy, pattern, cause, truncated):
    folder = copy("act")
    (file,) = folder.glob(pattern)
    file.write_bytes(file.read_bytes()[:100]) if truncated else file.unlink()
    with pytest.raises(UserError, match=cause) as caught:
        opened(folder)
    assert "\n" not in str(caught.value)


def test_weights_that_lack_a_layer_are_refused(copy):
    file = copy("act") / "model.safetensors"
    save_file({key: x for key, x in load_file(file).items() if "action_head" not in key}, file)
    with pytest.raises(BaseFailure, match="action_head"):
        opened(file.parent)


def test_cameras_can_be_chosen_and_a_missing_one_is_named(saved):
    view = random_view(1, cameras={"scene": (32, 32), "wrist": (48, 64)})
    swapped = opened(saved["act"], cameras=("wrist=front", "scene=handeye"))
    assert_same_commands(
        swapped, view, lerobots_own(saved["act"], view, {"front": "wrist", "handeye": "scene"})
    )
    with pytest.raises(BaseFailure, match="needs the camera 'wrist'; there are: scene"):
        swapped(random_view(1, cameras={"scene": (32, 32)}))
    with pytest.raises(BaseFailure, match=r"KeyError.*handeye"):  # ACT cannot do without one
        opened(saved["act"], cameras=("none=handeye",))
    assert list(opened(saved["smolvla"], cameras=("none=handeye",)).cameras) == ["scene"]


def test_a_policy_fine_tuned_with_renamed_cameras(tmp_path, vlm):
    slots = {"camera1": (32, 32), "camera2": (48, 64), "camera3": (32, 32)}
    saving.save(tmp_path, "smolvla", slots, **saving.small_smolvla(vlm))
    with pytest.raises(UserError, match="not clear which camera 'camera1' is"):
        opened(tmp_path)
    rename = {
        f"observation.images.{old}": f"observation.images.{new}"
        for old, new in zip(["handeye", "front"], slots)
    }
    config = PreTrainedConfig.from_pretrained(tmp_path)
    saving.save_processors(tmp_path, config, saving.statistics(["camera1", "camera2"]), rename)
    view = random_view(2, cameras=OURS)
    assert_same_commands(opened(tmp_path), view, lerobots_own(tmp_path, view, noisy=True))


def test_the_rate_and_the_joints_order_come_from_the_training_dataset(copy, our_dataset, tmp_path):
    folder, dataset = copy("act"), shutil.copytree(our_dataset, tmp_path / "set")
    (folder / "train_config.json").write_text(
        json.dumps({"dataset": {"repo_id": "a/b", "root": str(dataset)}})
    )
    info, order = json.loads((dataset / "meta/info.json").read_text()) | {"fps": 25}, [1, 2, 0, 3, 4, 5]
    info["features"]["action"]["names"] = [ARM.lerobot_names[joint] for joint in order]
    (dataset / "meta/info.json").write_text(json.dumps(info))
    base, view = opened(folder), random_view(2, cameras=OURS)
    assert (base.step_s, opened(folder, rate_hz=50).step_s) == (0.04, 0.02)
    expected = lerobots_own(folder, view._replace(joint_pos=view.joint_pos[:, order]))
    assert_same_commands(base, view, expected[..., np.argsort(order)])


def test_a_policy_for_another_robot_other_units_or_a_missing_device_is_refused(saved, tmp_path):
    with pytest.raises(UserError, match="has 14 numbers, and so101 has 6 joints"):
        opened(saving.save(tmp_path, "act", joints=14, **saving.SMALL_ACT))
    with pytest.raises(UserError, match="far past its limits in the units 'radians'"):
        opened(saved["act"], units="radians")
    with pytest.raises(UserError, match="the device 'cuda:99' cannot be used"):
        opened(saved["act"], device="cuda:99")


def test_a_hub_name_is_found_in_the_hubs_cache(saved, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--owner--policy", "0" * 40
    shutil.copytree(saved["act"], repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    view = random_view(1, cameras=OURS)
    assert_same_commands(opened("owner/policy"), view, lerobots_own(saved["act"], view))
    with pytest.raises(UserError, match="could not be downloaded"):
        opened("owner/other")
