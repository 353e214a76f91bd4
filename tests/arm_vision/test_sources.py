"""Cameras and trackers, as the emulator serves them on loopback, and the flags that ask for them."""

import json
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from footwork.errors import UserError, without_secrets
from footwork.formats.vla.base import Plan
from footwork.sim2real.runtime.inputs import Tick
from footwork.sim2real.runtime.vision import objects, rig, sources
from footwork.sim2real.runtime.vision.background import SPARE_S
from footwork.sim2real.runtime.vision.cameras import as_trained, open_camera
from footwork.sim2real.runtime.vision.objects import ObjectPoses, Pose
from footwork.sim2real.runtime.vision.rig import RigCamera
from tests.feetech.arms import arm_emulation, so101, toy

RESIDUAL = {"base_action": 6, "object_pos": 12, "object_yaw": 3, "object_seen": 4}
RED, TARGET = Pose((0.2, 0.1, 0.0125), 0.3), Pose((0.25, 0.0, 0.0))


def tick(number, lockstep=True, gripper=0.0):
    return Tick(0.1 * number, "run", 0.0, {"joint_pos": np.array([0.0] * 5 + [gripper])}, lockstep)


@pytest.fixture(scope="module")
def served():
    emulation = arm_emulation(scene="cubes", picture_height=120)
    with closing(emulation.server):
        yield emulation.plant, rig.read(Path(emulation.server.deploy_flags["rig"]))


@pytest.fixture
def scene(served):
    served[0].faults.clear()
    return served


class Looker:
    name, step_s = "looker", 0.1

    def __init__(self):
        self.cameras, self.closed = {"scene": (32, 32), "wrist": (16, 24)}, False

    def __call__(self, view):
        self.view = view
        return Plan(np.tile(so101().default_joint_pos, (1, 8, 1)))

    def close(self):
        self.closed = True


def test_the_base_gets_its_pictures_and_the_residual_the_true_poses(scene):
    (plant, rigged), base = scene, Looker()
    with closing(sources.Vision(toy(RESIDUAL), rigged, "lift", base)) as vision:
        vision.open()
        assert "base_action" not in vision.read(tick(0))
        inputs = vision.read(tick(1))
    assert inputs.keys() == RESIDUAL.keys() and base.closed and base.view.instructions == ["lift"]
    assert {name: x.shape for name, x in base.view.images.items()} == {
        "scene": (1, 32, 32, 3),
        "wrist": (1, 16, 24, 3),
    }
    np.testing.assert_allclose(inputs["object_pos"], plant.data.xpos[-4:].ravel(), atol=1e-6)
    red, green, blue = base.view.images["scene"].reshape(-1, 3).T.astype(int)
    assert ((red > 180) & (green > 150) & (blue < 80)).any()  # the yellow target, which BGR would make cyan


@pytest.mark.parametrize("fault", ["camera_lost", "tracker_lost"])
def test_a_lost_camera_or_tracker_is_raised_in_the_loop(scene, fault):
    plant, rigged = scene
    with closing(sources.Vision(toy(RESIDUAL), rigged, "lift", Looker())) as vision:
        vision.open()
        plant.inject(fault)
        with pytest.raises(UserError, match="does not answer"):
            vision.read(tick(0))
            vision.read(tick(1))


def test_opencv_reads_the_stream_as_the_stills_and_notices_its_end(scene):
    plant, stills = scene[0], scene[1].camera("scene")
    video = RigCamera(source=stills.source.replace(".jpg", ".mjpg"))
    with closing(open_camera("scene", video)) as stream:
        assert np.abs(stream.picture().astype(int) - open_camera("scene", stills).picture()).mean() < 3
        plant.inject("camera_lost")
        with pytest.raises(UserError, match="gives no picture"):
            for _ in range(10_000):
                stream.picture()
                time.sleep(0.02)


def test_a_rig_that_does_not_fit_is_refused_before_the_run(scene):
    rigged = scene[1]
    stills = rigged.camera("scene").source
    for changes, words in (
        ({"cameras": {"scene": rigged.camera("scene")}}, "lacks the camera 'wrist', and has scene"),
        ({"cameras": {"scene": RigCamera(source=stills, size=(640, 480))}}, "gives 160x120 pixels"),
        ({"cameras": {"scene": RigCamera(source=rigged.objects + ".jpg")}}, "does not send a picture"),
        ({"objects": stills}, "does not send poses"),
        ({"objects": "markers"}, "must be in sight, and there is nothing"),
        (
            {"objects": "markers", "cameras": dict.fromkeys(("scene", "wrist"), RigCamera(source=stills))},
            "pose is known",
        ),
    ):
        vision = sources.Vision(toy(RESIDUAL), rigged.model_copy(update=changes), "lift", Looker())
        with closing(vision), pytest.raises(UserError, match=words):
            vision.open()


def test_a_wide_picture_is_cropped_and_never_stretched():
    image = np.zeros((90, 160, 3), np.uint8)
    image[30:60, 65:95] = 255
    for zoom, side in ((1, 10), (1.5, 15)):
        white = as_trained(image, RigCamera(source="none", zoom=zoom), 30, 30)[..., 0] / 255
        assert white.sum(0).max() == pytest.approx(side, abs=0.1) == white.sum(1).max()


def test_a_cube_out_of_sight_is_unseen_and_a_covered_target_is_remembered():
    poses = {"red_cube": RED, "target": TARGET}
    source = ObjectPoses(lambda: poses)
    source.open()
    poses = {"blue_cube": RED}
    inputs = source.read(tick(0)) or source.read(tick(1))
    assert inputs["object_seen"].tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(inputs["object_pos"], [0] * 6 + [*RED.pos, *TARGET.pos])
    np.testing.assert_allclose(inputs["object_yaw"], [0, 0, 0.3])


@pytest.mark.parametrize(("steps", "gripper", "kept"), [(50, 0.5, 1), (110, 0.5, 0), (3, 0.2, 0)])
def test_a_hidden_cube_stays_put_until_it_may_have_been_moved(steps, gripper, kept):
    poses = {"red_cube": RED}
    source = ObjectPoses(lambda: poses)
    source.read(tick(0))
    poses = {}
    for number in range(1, steps):
        inputs = source.read(tick(number, gripper=gripper))
    assert inputs["object_seen"][0] == kept and inputs["object_pos"][0] == np.float32(kept * RED.pos[0])


def test_a_tracker_that_hangs_stalls_no_tick_and_its_poses_expire():
    def locate():
        while hung:
            time.sleep(0.01)
        return {"red_cube": RED, "target": TARGET}

    hung, source = False, ObjectPoses(locate, max_age_s=0.35)
    source.read(tick(0))
    hung = True
    fresh = [source.read(tick(i, lockstep=False)) is not None for i in range(1, 6)]
    hung = False
    assert fresh == [True] * 3 + [False] * 2


def test_the_tracker_is_asked_late_in_a_step_so_that_its_poses_are_fresh():
    asked_s = []
    source = ObjectPoses(lambda: asked_s.append(time.monotonic()) or {"red_cube": RED}, period_s=0.1)
    began_s = time.monotonic()
    source.read(tick(0, lockstep=False))
    source.close()  # which waits for it
    assert asked_s[0] - began_s >= 0.1 - SPARE_S
    assert source.read(tick(1, lockstep=False))["object_seen"][0]
    assert ObjectPoses(lambda: {"red_cube": RED}, period_s=0.1).read(tick(0))["object_seen"][0]


@pytest.mark.parametrize(
    "answer",
    [
        '{"red_cube": {"pos": [200, 100, 12]}}',
        '{"red_cube": {"pos": [0.2, NaN, 0]}}',
        '{"red_cube": {"pos": [0.2, 0.1]}}',
        '{"red_cube": {"pos": [0.2, 0.1, 0], "yaw": Infinity}}',
        '{"redcube": {"pos": [0.2, 0.1, 0]}}',
        '{"red_cube": [0.2, 0.1, 0]}',
        "[]",
        "[" * 100_000,
    ],
    ids=range(8),
)
def test_a_trackers_nonsense_never_reaches_the_policy(monkeypatch, answer):
    monkeypatch.setattr(objects, "fetch", lambda url: answer.encode())
    source = ObjectPoses(lambda: objects.ask_tracker("http://127.0.0.1/unused"))
    source.read(tick(0))
    with pytest.raises(UserError):
        source.read(tick(1))


def test_messages_keep_a_cameras_password_out_of_the_log():
    assert without_secrets("rtsp://me:secret@127.0.0.1/live?token=secret") == "rtsp://127.0.0.1/live"
    for address in ("http://127.0.0.1/a.jpg?user=me@home&token=secret", "rtsp://me:secret?@127.0.0.1/live"):
        assert "secret" not in without_secrets(address)


@pytest.mark.parametrize(
    ("inputs", "flags", "rigged", "words"),
    [
        (RESIDUAL, {"instruction": "lift"}, None, "give --rig"),
        (None, {"instruction": "lift"}, None, "has no base"),
        (RESIDUAL, {"instruction": "lift"}, {"cameras": {"scene": {"sorce": 0}}}, "mean .source"),
        (RESIDUAL, {"instruction": "lift"}, {"objects": "file:///poses"}, "objects must be"),
    ],
)
def test_flags_that_do_not_fit_the_policy_are_refused(tmp_path, inputs, flags, rigged, words):
    (path := tmp_path / "rig.json").write_text(json.dumps(rigged))
    with pytest.raises(UserError, match=words):
        sources.create(sources.Settings(rig=None if rigged is None else path, **flags), toy(inputs))


@pytest.mark.parametrize(("instruction", "words"), [(None, "needs --instruction"), ("lift", "give --rig")])
def test_what_the_base_needs_is_asked_for_before_the_run(instruction, words):
    with pytest.raises(UserError, match=words):
        sources.Vision(toy({"base_action": 6}), None, instruction, Looker()).open()


def test_a_rig_names_its_own_objects_and_a_policy_for_others_is_refused():
    sticker = {"marker_m": 0.02, "width_m": 0.03}
    tracked = {
        "goal": {"marker": 6, "height_m": 0, **sticker},
        "box": {"marker": 5, "height_m": 0.04, **sticker},
    }
    own, poses = rig.Rig(tracked=tracked), {"goal": TARGET, "box": RED}
    policy = toy({"object_pos": 6, "object_yaw": 1, "object_seen": 2})
    with closing(sources.Vision(policy, own, locate=lambda: poses)) as vision:
        vision.open()
        inputs = vision.read(tick(0)) or vision.read(tick(1))
    np.testing.assert_allclose(
        [*inputs["object_pos"], *inputs["object_yaw"]], [*RED.pos, *TARGET.pos, RED.yaw]
    )
    with pytest.raises(UserError, match="does not take the 4 objects"):
        sources.Vision(policy, rig.Rig(), locate=lambda: poses).open()
