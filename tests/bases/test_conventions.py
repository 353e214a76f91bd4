"""Other projects' actions and states, against MuJoCo's kinematics."""

import sys

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from footwork import robots
from footwork.formats.vla.base import View, ask
from footwork.policies.bases import BaseSettings
from footwork.policies.bases.conventions import PRESETS
from footwork.workflows.loading import base_for
from tests.bases.servers import answering, array, serving
from tests.manipulation.conftest import long_arm  # noqa: F401

DT = 0.1


@pytest.fixture
def robot(long_arm):  # noqa: F811
    return long_arm


def hand(robot, joint_pos):
    data = mujoco.MjData(robot.model)
    for name, pos in zip(robot.joint_names, joint_pos):
        data.joint(name).qpos = pos
    mujoco.mj_kinematics(robot.model, data)
    site = data.site(robot.end_effector)
    return site.xpos.copy(), Rotation.from_matrix(site.xmat.reshape(3, 3))


def answer(robot, chunk, joint_pos, last=None, **settings):
    """The targets that a function's chunk becomes, and the state that it was shown."""
    shown = []

    def policy(proprio):
        shown.append(proprio[0])
        return np.array([chunk], float)

    base = base_for(robot, policy, BaseSettings(**settings), DT)
    view = View({}, np.float32([joint_pos]), [""]).with_more(
        {}, None, last if last is None else np.float32([last])
    )
    assert base.step_s == DT
    return ask(base, view).action_chunk[0], shown[0]


@pytest.mark.parametrize(
    ("actions", "row", "move_m", "turn_rad", "gripper_pos"),
    [
        ("end_effector_deltas", [0.01, -0.02, 0.01, 0.05, 0, -0.1, 0.25], [1, -2, 1], [0.05, 0, -0.1], 0.03),
        # Twenty rows a second, of which 3 is clipped to 1.
        ("libero", [3, 0, -0.5, 0, 0.2, 0, 0.1], [10, 0, -5], [0, 0.2, 0], 0.0),
        ("libero", [0, 0.4, 0, 0, 0, -0.2, -1], [0, 4, 0], [0, 0, -0.2], 0.04),
        # Fifteen, and a move is at most 1 long.
        ("droid_cartesian", [0, 1, -1, 1, 0, 0, 0.4], [0, 7.955, -7.955], [0.225, 0, 0], 0.04),
    ],
)
def test_deltas_move_the_hand_along_the_bases_axes(robot, actions, row, move_m, turn_rad, gripper_pos):
    start, gain = robot.default_joint_pos + np.array([0.2, 0.1, -0.3, 0.2, 0.3, -0.2, 0.5, -0.02]), 0.25
    targets, _ = answer(robot, [row] * 6, start, actions=actions, delta_gain=gain)
    (pos, axes), (later_pos, later_axes) = hand(robot, start), hand(robot, targets[2])
    np.testing.assert_allclose(later_pos - pos, 3 * gain * np.array(move_m) / 100, atol=2e-4)
    np.testing.assert_allclose(
        (later_axes * axes.inv()).as_rotvec(), 3 * gain * np.array(turn_rad), atol=3e-3
    )
    np.testing.assert_allclose(targets[:, -1], gripper_pos, atol=1e-6)


def test_a_bases_first_answer_imports_nothing_since_a_robots_watchdog_waits_for_it(robot, monkeypatch):
    settings = BaseSettings(actions="end_effector_deltas")
    base = base_for(robot, lambda proprio: np.zeros((1, 7)), settings, DT)
    monkeypatch.delattr("footwork.policies.bases.kinematics")
    monkeypatch.setitem(sys.modules, "footwork.policies.bases.kinematics", None)
    assert ask(base, View({}, np.float32([robot.default_joint_pos]), [""])).action_chunk.size


def test_liberos_gain_is_what_its_controller_covers_in_a_step():
    pos = vel = 0.0
    for _ in range(40):
        before, goal = pos, pos + 1
        for _ in range(500):
            vel += 1e-4 * (150 * (goal - pos) - 2 * 150**0.5 * vel)
            pos += 1e-4 * vel
    assert pos - before == pytest.approx(PRESETS["libero"].gain, rel=0.005)


@pytest.mark.parametrize("pitch", [-0.1, 0.1])
def test_liberos_state_is_the_hands_pose_with_no_jump_at_half_a_turn(robot, pitch):
    joint_pos = robot.default_joint_pos + np.array([0, 0, 0, 0, 0, pitch, 1.0, -0.01])
    state, (pos, axes) = answer(robot, [[0] * 7], joint_pos, actions="libero")[1], hand(robot, joint_pos)
    np.testing.assert_allclose(state[:3] - pos, [-0.66, 0, 0.912], atol=1e-5)
    np.testing.assert_allclose(Rotation.from_rotvec(state[3:6]).as_matrix(), axes.as_matrix(), atol=1e-5)
    assert state[3] > 0 and state[6:] == pytest.approx([0.03, -0.03])


def test_a_five_joint_arm_keeps_the_position_and_its_limits_when_asked_for_too_much():
    robot = robots.load("so101")
    start = robot.default_joint_pos
    targets, _ = answer(robot, [[0, 0.01, 0, 0.05, 0, 0, 0]] * 3, start, actions="end_effector_deltas")
    np.testing.assert_allclose(hand(robot, targets[-1])[0] - hand(robot, start)[0], [0, 0.03, 0], atol=3e-3)
    targets, _ = answer(robot, [[0.3, 0, 0.1, 1, 1, 1, 0]] * 30, start, actions="end_effector_deltas")
    assert (np.abs(np.diff(targets, axis=0)) <= 0.3 + 1e-6).all()
    np.testing.assert_allclose(targets, targets.clip(*robot.joint_limits.T), atol=1e-6)


def test_joint_deltas_go_on_from_the_last_target_unless_the_arm_has_stayed_behind():
    robot, last = robots.load("so101"), [0.1, 0.5, 0, 0, 0, 0.5]
    settings = {"actions": "joint_deltas", "units": "degrees", "rate_hz": 30}
    targets, _ = answer(robot, [[1, 0, -2, 0, 0, 0]], [0] * 5 + [0.5], last, **settings)
    np.testing.assert_allclose(targets, [[0.1 + np.radians(3), 0.2, -np.radians(6), 0, 0, 0.5]], atol=1e-6)


def test_a_droid_server_gets_its_keys_and_a_libero_server_mirrored_images(robot):
    image, joint_pos = np.arange(48, dtype=np.uint8).reshape(1, 4, 4, 3), robot.default_joint_pos.copy()
    joint_pos[-1], found = 0.01, {}
    view = View({"scene": image, "wrist": image}, np.float32([joint_pos]), ["go"])
    for actions, row in (("droid", [2, 0, 0, 0, 0, 0, -0.5, 0.6]), ("libero", [0] * 7)):
        handler = answering(lambda x, row=row: found.update(x) or {"actions": array([row] * 3)})
        with serving(handler) as address:
            base = base_for(robot, address, BaseSettings(actions=actions, image_size=(4, 4)), DT)
            found[actions] = ask(base, view).action_chunk[0]
            base.close()
    np.testing.assert_allclose(found["observation/joint_position"], joint_pos[:7], atol=1e-6)
    assert found["observation/gripper_position"] == pytest.approx([0.75])
    np.testing.assert_allclose(found["droid"][1] - joint_pos, [0.3, 0, 0, 0, 0, 0, -0.15, -0.01], atol=1e-6)
    np.testing.assert_array_equal(found["observation/exterior_image_1_left"], image[0])
    np.testing.assert_array_equal(found["observation/image"], image[0, :, ::-1])
    assert found["observation/state"].shape == (8,)
