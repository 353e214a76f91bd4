import json
import pickle
from dataclasses import fields, replace

import numpy as np
import pytest
import safetensors.numpy
from safetensors import safe_open

from footwork.errors import UserError
from footwork.formats.recording import METADATA_KEY, Ground, Recording, Scene, Shape

SHAPE = Shape("capsule", 1, (0.1, 0.2, 0), (0, 0, 0.3), (0, 1, 0, 0), (1, 0.5, 0, 1))


@pytest.fixture
def recording():
    noise = np.random.default_rng(0).normal
    return Recording(
        title="trot ü",
        control_dt=0.02,
        scene=Scene((SHAPE,), Ground((1, 2, 3), (0, 0, 0, 1), noise(size=(3, 4)), (2, 1))),
        body_names=("world", "base", "foot"),
        joint_names=("hip", "knee"),
        foot_names=("foot",),
        base_name="base",
        body_pos_w=noise(size=(5, 3, 3)),
        body_quat_w=noise(size=(5, 3, 4)),
        contact_force_w=noise(size=(5, 3, 3)),
        joint_pos=noise(size=(2, 5)).T,  # not contiguous
        joint_target=noise(size=(5, 2)),
        joint_torque=noise(size=(5, 2)),
        episode_start=[True, False, False, True, False],
        commands={"vx": noise(size=5)},
        actuals={"vx": noise(size=5)},
        rewards={"z/last": noise(size=5), "a.first": noise(size=5)},
        scan_points_w=noise(size=(5, 7, 3)),
    )


@pytest.fixture
def saved(recording, tmp_path):
    recording.save(tmp_path / "a.rollout")
    return tmp_path / "a.rollout"


def rewrite(path, edit):
    with safe_open(path, "numpy") as file:
        info = json.loads(file.metadata()[METADATA_KEY])
    arrays = safetensors.numpy.load(path.read_bytes())
    edit(info, arrays)
    path.write_bytes(safetensors.numpy.save(arrays, {METADATA_KEY: json.dumps(info)}))


def test_a_recording_comes_back_as_it_was_saved(recording, saved):
    loaded = Recording.load(saved)
    for field in fields(Recording):
        if field.name != "scene":
            np.testing.assert_equal(getattr(loaded, field.name), getattr(recording, field.name), field.name)
    assert list(loaded.rewards) == ["z/last", "a.first"]
    assert loaded.episode_start.dtype == bool
    assert loaded.scene.shapes == (SHAPE,)
    np.testing.assert_equal(vars(loaded.scene.ground), vars(recording.scene.ground))


def test_a_recording_from_before_commands_had_axes_gets_them_from_their_names(saved):
    rewrite(saved, lambda info, arrays: info.pop("command_axes"))
    assert Recording.load(saved).velocity_commands == {"forward": "vx"}


def test_a_declared_axis_wins_over_a_guess_and_an_unknown_one_is_refused(recording):
    assert replace(recording, command_axes={"vx": "left"}).velocity_commands == {"left": "vx"}
    with pytest.raises(UserError, match="axis"):
        replace(recording, command_axes={"vx": "up"})


@pytest.mark.parametrize("ground", [None, Ground(pos_w=(0, 0, -1))])
def test_the_optional_parts_may_be_absent(recording, tmp_path, ground):
    bare = replace(recording, scene=Scene((), ground), commands={}, actuals={}, scan_points_w=None)
    bare.save(tmp_path / "a.rollout")
    loaded = Recording.load(tmp_path / "a.rollout")
    assert loaded.commands == {} and loaded.scan_points_w is None
    assert (loaded.scene.ground and vars(loaded.scene.ground)) == (ground and vars(ground))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"joint_torque": np.zeros((5, 3))}, r"joint_torque has shape \(5, 3\), but must have \(5, 2\)"),
        ({"body_quat_w": np.zeros((4, 3, 4))}, "body_quat_w"),
        ({"scan_points_w": np.zeros((5, 7))}, "scan_points_w"),
        ({"rewards": {"speed": np.zeros(6)}}, "speed"),
        ({"actuals": {}}, "actuals"),
        ({"base_name": "bass"}, "did you mean 'base'"),
        ({"foot_names": ("toe",)}, "toe"),
        ({"control_dt": 0}, "control_dt"),
        ({"body_pos_w": np.zeros((0, 3, 3))}, "at least one step"),
        ({"scene": Scene((replace(SHAPE, body=3),), None)}, "on body 3"),
    ],
)
def test_parts_that_do_not_fit_are_refused(recording, change, message):
    with pytest.raises(UserError, match=message):
        replace(recording, **change)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "there is no file"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
        (lambda path: path.write_bytes(pickle.dumps({"title": "x"})), "not a footwork recording"),
        (lambda path: safetensors.numpy.save_file({"w": np.ones(2)}, path), "not a footwork recording"),
        (lambda path: rewrite(path, lambda info, _: info.update(format=2)), "format 2.*upgrade"),
        (lambda path: rewrite(path, lambda info, _: info.pop("shapes")), "lacks 'shapes'"),
        (lambda path: rewrite(path, lambda info, _: info["shapes"][0].update(kind="torus")), "torus"),
        (lambda path: rewrite(path, lambda _, arrays: arrays.pop("joint_pos")), "joint_pos"),
        (lambda path: rewrite(path, lambda _, arrays: arrays.update(heights=np.ones(3))), "heights"),
    ],
)
def test_a_bad_file_gets_one_line_that_names_it(saved, damage, message):
    damage(saved)
    with pytest.raises(UserError, match=message) as error:
        Recording.load(saved)
    assert str(saved) in str(error.value) and "\n" not in str(error.value)


def test_a_path_that_cannot_be_written_leaves_nothing_behind(recording, tmp_path):
    (tmp_path / "a.rollout").mkdir()
    with pytest.raises(UserError, match="cannot write"):
        recording.save(tmp_path / "a.rollout")
    assert [path.name for path in tmp_path.iterdir()] == ["a.rollout"]
