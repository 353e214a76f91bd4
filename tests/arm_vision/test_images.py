"""Policies that take images, on a robot; and the cameras of any task in `inspect`."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from footwork.errors import UserError
from footwork.formats.deploy_log import read_log
from footwork.formats.policy_file import PolicyFile, Training
from footwork.sim2real.export.robot import describe
from footwork.sim2real.runtime.inputs import Tick
from footwork.sim2real.runtime.vision import rig, sources
from footwork.tasks import registry
from footwork.workflows.inspecting import inspect
from footwork.workflows.playing import play_live
from tests.arm_vision.scenes import TRAINED, camera, pinhole
from tests.bases.files import base_file, pixel_file
from tests.feetech.arms import arm_emulation, playing
from tests.feetech.test_shipped_policies import deploy

ASIDE = replace(TRAINED, pos=(0.46, 0.1, 0.33))


def two_views():
    """Its `side` camera is where the emulator's is, and its `scene` camera 10 cm from there."""
    return replace(registry.make("so101-pick"), cameras={"scene": ASIDE, "side": TRAINED})


@pytest.fixture(scope="module")
def sheet():
    emulation = arm_emulation(scene="sheet")
    with closing(emulation.server):
        yield emulation.plant, rig.read(Path(emulation.server.deploy_flags["rig"]))


def test_a_policy_gets_this_steps_image_at_its_own_size(sheet, tmp_path):
    (plant, rigged), policy = sheet, PolicyFile(pixel_file(tmp_path / "policy.onnx"))
    with closing(sources.Vision(policy, rigged)) as vision, camera(plant, size=(120, 160)) as lens:
        vision.open()
        image = vision.read(Tick(0.0, "ready", None, {}, True))["image_scene"]
        truth = lens.shoot().reshape(12, 10, 16, 10, 3).mean((1, 3))
    assert image.dtype == np.uint8 and np.abs(image - truth).mean() < 3
    with pytest.raises(UserError, match="needs cameras; give --rig"):
        sources.create(sources.Settings(), policy)


@pytest.mark.slow
def test_deploy_runs_a_policy_on_images(tmp_path):
    emulation = arm_emulation(scene="cubes", picture_height=48)
    flags = [word for key, x in emulation.server.deploy_flags.items() for word in (f"--{key}", x)]
    with playing(emulation):
        deploy(pixel_file(tmp_path / "policy.onnx"), *flags, "--seconds", 0.5, "--log", tmp_path / "run.mcap")
    ticks = read_log(tmp_path / "run.mcap").ticks
    red = ticks["image_scene"][:, ::3].mean(1)
    np.testing.assert_allclose(ticks["joint_target"][:, 0], 0.1 * red / 255, atol=1e-6)
    assert red.min() > 20


def test_a_rig_that_redraws_its_images_for_another_camera_is_refused(sheet, tmp_path):
    cameras = describe(two_views(), Training(), []).cameras
    assert pinhole(ASIDE).is_like(cameras["scene"]) and pinhole(TRAINED).is_like(cameras["side"])
    assert not pinhole(replace(TRAINED, looks_at=(0.2, 0.01, 0))).is_like(cameras["side"])
    policy = PolicyFile(
        pixel_file(tmp_path / "policy.onnx", cameras={"scene": cameras["scene"].model_dump()})
    )
    measured = sheet[1].camera("scene").model_copy(update={"trained": pinhole(TRAINED)})
    with pytest.raises(UserError, match="inspected for another scene camera"):
        sources.Vision(policy, rig.Rig(cameras={"scene": measured})).open()


def test_each_fixed_camera_is_measured_against_its_own_task(sheet, tmp_path):
    source, path, task = sheet[1].camera("scene"), tmp_path / "rig.json", f"{__file__}:two_views"
    rig.write(path, rig.Rig(cameras={"scene": source, "side": source}))
    found = {x.name: x for x in inspect(None, path, print, task=task)}
    assert found["scene: camera's place"].value == pytest.approx(100, abs=3)
    assert all(x.passed for name, x in found.items() if name.startswith("side: "))
    seen_by_base = inspect(None, path, print, task=task, policy=str(base_file(tmp_path / "base.onnx")))
    assert [x.name for x in seen_by_base] == [x.removeprefix("scene: ") for x in found if "side" not in x]
    with pytest.raises(UserError, match="has no cameras"):
        inspect(None, path, print, task="so101-reach")


@pytest.mark.parametrize("count", [1, 2], ids=["alone", "taking turns"])
def test_play_shows_the_images_that_the_policy_gets(tmp_path, count):
    policies = [pixel_file(tmp_path / "policy.onnx")] * count
    recording = play_live(policies, viewer="none", speed=1000, seconds=0.3).recording
    red = recording.images["scene"][..., 0].mean((1, 2))
    np.testing.assert_allclose(recording.joint_target[:, 0], 0.1 * red / 255, atol=1e-6)
