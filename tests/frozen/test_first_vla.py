"""The first release's VLA still learns, and its unfinished runs still resume."""

import signal

import numpy as np
import pytest
import torch

from footwork import robots
from footwork.cli import main
from footwork.formats.dataset import Dataset
from footwork.formats.dataset.layout import Demonstration
from footwork.formats.vla.base import BaseFile
from footwork.retired.imitating import ImitationCheckpoint
from footwork.retired.imitation import Frames, Imitation, ImitationSettings
from footwork.workflows.loading import arm_of
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.training.monitoring import Progress
from tests.manipulation.conftest import answer, encoder  # noqa: F401


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    answer(
        f"demos so101-pick --out {(folder := tmp_path_factory.mktemp('first'))} --episodes 2 --image-size 16"
    )
    return folder


@pytest.mark.slow
def test_the_network_learns_to_go_to_the_named_colour():
    """Three dots at random places; the chunk is the named one's place."""
    random = np.random.default_rng(0)

    def episode():
        places, named = random.permutation(64)[:3], random.integers(3)
        image = np.zeros((8, 8, 3), np.uint8)
        image[places // 8, places % 8, [0, 1, 2]] = 200
        goal = np.array([[places[named] // 8, places[named] % 8]]) / 7
        return Demonstration(
            str(named), np.zeros((1, 2)), goal, {"top": image.repeat(2, 0).repeat(2, 1)[None]}
        )

    frames, unseen = (Frames([episode() for _ in range(count)], 1) for count in (200, 50))
    network = {"image_size": 16, "hidden_sizes": (64,), "chunk": 1}
    settings = ImitationSettings(
        opening_updates=0, updates=300, head_updates=300, batch=32, foresight=0, network=network
    )
    learning = Imitation(frames, torch.eye(3), settings, seed=0, device=torch.device("cpu"))
    assert len(list(learning.train())) == settings.all_updates
    net = learning.net
    errors = [
        (
            net(unseen.joint_pos, torch.eye(3)[(unseen.instruction_ids + shift) % 3], unseen.images["top"])[0]
            - unseen.chunks
        )
        .abs()
        .mean()
        for shift in (0, 1)
    ]
    assert errors[0] < 0.06 and errors[1] > 0.25


def test_imitation_goes_on_from_any_update_as_if_unbroken(demos, tmp_path):
    arm, cpu = arm_of(robots.so101()), torch.device("cpu")
    frames = Frames(Dataset(demos, arm).episodes(), 8)
    network = {"image_size": 16, "hidden_sizes": (8,)}
    settings = ImitationSettings(
        tries=3, opening_updates=2, updates=2, head_updates=2, batch=4, network=network
    )

    def fresh():
        learning = Imitation(frames, torch.eye(len(frames.instructions)), settings, seed=0, device=cpu)
        return learning, ImitationCheckpoint(RunFolder(tmp_path), learning)

    unbroken = fresh()[0]
    losses = list(unbroken.train())
    for loss in losses:
        learning, saved = fresh()
        saved.restore()
        assert next(learning.train()) == loss
        saved.save()
    assert all(map(torch.equal, learning.net.parameters(), unbroken.net.parameters()))


def test_a_stopped_run_resumes_and_is_no_base_for_flow(demos, encoder, tmp_path, monkeypatch, capsys):  # noqa: F811
    tiny = f"--text-encoder {encoder} --tries 2 --opening-updates 3 --updates 4 --head-updates 3 --batch 4"
    tiny += " --threads 1 --network.image-size 16 --network.widths 8"
    with monkeypatch.context() as patch:
        patch.setattr(
            Progress, "update", lambda _, done, __: done == 7 and signal.raise_signal(signal.SIGINT)
        )
        assert answer(f"imitate {demos} --out {tmp_path}/run {tiny}")["updates"] == 8
    assert answer(f"imitate {demos} --out {tmp_path}/run --resume")["updates"] == 13
    assert BaseFile(tmp_path / "run").inputs["instruction_embedding"] == (8,)
    assert main(f"finetune so101-pick --method flow --base {tmp_path}/run --out {tmp_path}/new".split()) == 2
    assert "has no flow head that can be trained" in capsys.readouterr().err
