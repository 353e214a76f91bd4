"""Kinematics and end-effector deltas against MuJoCo, on the SO-101 and on an arm with every kind of link."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import footwork
from footwork import UserError, robots
from footwork.robots.robot import Joint, Robot
from footwork.tasks import registry
from footwork.tasks.controller import Controller, Memory
from footwork.tasks.end_effector import Kinematics
from footwork.tasks.end_effector_actions import end_effector_deltas
from footwork.tasks.observations import joint_vel

ODD = """
<mujoco><compiler angle="radian"/><default><geom size=".02"/><joint range="-2 2"/></default><worldbody>
  <body name="base"><geom/><site name="mount"/>
    <body pos="0 0 .1" euler=".2 0 .4"><geom/><joint name="turn" axis="0 .6 .8" pos=".01 .02 0" ref=".3"/>
      <body pos=".1 0 0" euler="0 .5 0"><geom/>
        <body pos=".05 0 .1"><geom/><joint name="pitch" axis="0 1 0"/>
          <joint name="slide" type="slide" axis="1 0 0" range="-.1 .2" ref=".05"/>
          <body pos=".1 .03 0"><geom/><joint name="roll" axis="0 0 -1" pos="0 .02 0"/>
            <site name="tool" pos=".08 .02 .03" euler=".1 .2 .3"/>
  </body></body></body></body></body></worldbody>
  <actuator>{}</actuator></mujoco>
"""
SO101 = robots.so101()


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    names, path = ("slide", "roll", "turn", "pitch"), tmp_path_factory.mktemp("odd") / "odd.xml"
    path.write_text(ODD.format("".join(f'<position joint="{x}" forcerange="-1 1"/>' for x in names)))
    return Robot("odd", "test", path, "base", dict.fromkeys(names, Joint(0.0, 5.0, 0.3)))


def by_mujoco(robot, site, pose):
    """The site's position, rotation matrix, and Jacobian with the joints in the robot's order."""
    model, data, jacobian = robot.model, mujoco.MjData(robot.model), np.zeros((6, robot.model.nv))
    data.qpos[robot.joint_ids] = pose
    mujoco.mj_forward(model, data)
    mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], model.site(site).id)
    return data.site(site).xpos, data.site(site).xmat.reshape(3, 3), jacobian[:, robot.joint_ids]


def acted(robot, space, pose, action):
    pose, action = (torch.tensor(np.array([x]), dtype=torch.float32) for x in (pose, action))
    controller = Controller(robot, {"any": joint_vel(robot)}, space, history=1, gait_hz=0, control_dt=0.1)
    memory = Memory(torch.ones(1, 1), torch.zeros(1, 1), action, pose, torch.zeros(1, 0))
    target = controller.act(action, memory)[0]
    return target[0].numpy(), controller.follow(target, memory).action[0].numpy()


@pytest.fixture(params=["so101", "odd"])
def arm(request, odd):
    robot, site = (SO101, "grasp") if request.param == "so101" else (odd, "tool")
    return robot, site, 0.6 * np.random.default_rng(0).uniform(*robot.joint_limits.T, (12, len(robot.joints)))


def test_the_pose_and_the_jacobian_are_mujocos(arm):
    robot, site, poses = arm
    chain, joint_pos = Kinematics(robot, site), torch.tensor(poses, dtype=torch.float32)
    tip = chain.end_effector(joint_pos)
    for pose, *ours in zip(poses, tip.pos, tip.axes, chain.jacobian(joint_pos)):
        pos, axes, jacobian = by_mujoco(robot, site, pose)
        for actual, expected in zip(ours, (pos, axes, jacobian[:, chain.joints])):
            assert_allclose(actual, expected, atol=1e-5)


def test_a_delta_is_damped_least_squares_on_mujocos_jacobian(arm):
    robot, site, poses = arm
    space = end_effector_deltas(robot, site, step_m=0.004)
    for pose, action in zip(poses, np.random.default_rng(1).uniform(-1, 1, (len(poses), 3))):
        before, _, jacobian = by_mujoco(robot, site, pose)
        linear, chain = jacobian[:3], Kinematics(robot, site).joints
        change = linear.T @ np.linalg.solve(linear @ linear.T + 0.05**2 * np.eye(3), 0.004 * action)
        target, recovered = acted(robot, space, pose, action)
        assert_allclose(target[chain], (pose + change)[chain], atol=2e-5)
        assert_allclose(0.004 * recovered, by_mujoco(robot, site, target)[0] - before, atol=1e-6)


def test_the_gripper_has_an_element_of_its_own():
    pose, space = SO101.default_joint_pos, end_effector_deltas(SO101, "grasp", "gripper")
    target, recovered = acted(SO101, space, pose, [0, 0, 0, -0.5])
    assert_allclose(target - pose, [0] * 5 + [-0.175], atol=1e-6)
    assert_allclose(recovered, [0, 0, 0, -0.5], atol=1e-5)


@pytest.mark.parametrize("step_m", [0.02, 1.0])
def test_a_stretched_arm_stays_calm(step_m):
    """Pushed outward until it is singular, where an undamped inverse has no bound."""
    pose, space = SO101.default_joint_pos, end_effector_deltas(SO101, "grasp", step_m=step_m)
    for _ in range(60):
        last, (pose, _) = pose, acted(SO101, space, pose, [1, 0, 0])
        assert np.abs(pose - last).max() <= 0.35 + 1e-6
    pos, _, jacobian = by_mujoco(SO101, "grasp", pose)
    assert pos[0] > 0.43
    if step_m < 1:
        assert np.linalg.svd(jacobian[:3])[1].min() < 0.005
        assert np.abs(pose - last).max() < 0.002
        assert np.abs(acted(SO101, space, pose, [0, 0, 0])[0] - pose).max() == 0


def test_the_other_joints_make_up_for_one_at_its_limit():
    pose, space = SO101.default_joint_pos, end_effector_deltas(SO101, "grasp", step_m=0.004, damping_m=0.003)
    pose[3] = SO101.joint_limits[3, 1]
    before, _, jacobian = by_mujoco(SO101, "grasp", pose)
    action = jacobian[:3, 3] / np.linalg.norm(jacobian[:3, 3])  # the way that the stopped joint would take it
    target, _ = acted(SO101, space, pose, action)
    assert target[3] == pytest.approx(pose[3], abs=1e-6)
    assert_allclose(by_mujoco(SO101, "grasp", target)[0] - before, 0.004 * action, atol=2e-4)


def test_the_policy_file_holds_the_inverse_kinematics(tmp_path):
    space = end_effector_deltas(SO101, "grasp", "gripper", step_m=0.01, damping_m=0.005)
    task = replace(registry.make("so101-reach"), actions=space, episode_s=1.0)
    options = {"steps": 64, "envs": 4, "threads": 1, "learner": {"horizon": 4, "learning_rate": 0.3}}
    policy = footwork.PolicyFile(footwork.train(task, out=tmp_path, progress=False, **options).policy)
    pose = SO101.default_joint_pos
    target = policy({"joint_pos": pose[None], "command": np.array([[0.3, 0.1, 0.1]])})[0]
    before, _, jacobian = by_mujoco(SO101, "grasp", pose)
    assert 1e-4 < np.abs(by_mujoco(SO101, "grasp", target)[0] - before).max() < 0.011
    least = np.linalg.pinv(jacobian[:3]) @ jacobian[:3] @ (target - pose)
    assert_allclose((target - pose)[:5], least[:5], atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("tol",), "tool"),
        (("mount",), "no joint lies between base and the site 'mount'"),
        (("tool", "roll"), "does not move 'tool'"),
        (("tool", (), 0.01, 0), "must be above 0"),
    ],
)
def test_a_wrong_declaration_is_named(odd, arguments, words):
    with pytest.raises(UserError, match=words):
        end_effector_deltas(odd, *arguments)


def turn_between(before, after):
    return Rotation.from_matrix(after @ before.T).as_rotvec()


def driven(robot, space, action, steps, pose=None):
    poses = [robot.default_joint_pos if pose is None else pose]
    for _ in range(steps):
        poses.append(acted(robot, space, poses[-1], action)[0])
    return np.array(poses)


def test_a_pose_delta_moves_and_turns_a_seven_joint_arm_as_asked(long_arm):
    space = end_effector_deltas(
        long_arm, "tool", step_m=0.01, damping_m=0.02, orientation="full", turn_rad=0.03
    )
    pose = long_arm.default_joint_pos
    for action in np.random.default_rng(0).uniform(-1, 1, (8, 6)):
        target, recovered = acted(long_arm, space, pose, action)
        (before, axes, _), (after, turned, _) = (by_mujoco(long_arm, "tool", x) for x in (pose, target))
        assert_allclose(after - before, 0.01 * action[:3], atol=8e-4)
        assert_allclose(turn_between(axes, turned), 0.03 * action[3:], atol=5e-3)
        assert_allclose(recovered, action, atol=0.17)


def test_a_five_joint_arm_keeps_its_position_when_it_cannot_turn_as_asked():
    space, level = end_effector_deltas(SO101, "grasp", orientation="full"), np.zeros(6)
    poses = driven(SO101, space, [0, 0, 0, 0, 0, 1], 1, level)  # only the pan could yaw a level hand
    before, after = (by_mujoco(SO101, "grasp", x)[0] for x in poses)
    assert np.linalg.norm(after - before) < 0.002


def test_the_hand_comes_to_point_down_and_stays_in_its_workspace():
    box = (0.15, -0.1, 0.03), (0.25, 0.1, 0.09)
    space = end_effector_deltas(SO101, "grasp", orientation="down", workspace_m=box)
    for action, corner in (([1, 1, -1, 0], (0.25, 0.1, 0.03)), ([-1, -1, -1, 0], box[0])):
        pos, axes, _ = by_mujoco(SO101, "grasp", driven(SO101, space, action, 25)[-1])
        assert_allclose(pos, corner, atol=1e-3)
        assert axes[2, 2] > 0.999  # this site's z axis points into the hand


def test_a_flat_workspace_has_no_action_across_it():
    plane = (0.1, -0.1, 0.02), (0.3, 0.1, 0.02)
    space = end_effector_deltas(SO101, "grasp", orientation="down", turn_rad=0, workspace_m=plane)
    assert space.size == 2
    assert by_mujoco(SO101, "grasp", driven(SO101, space, [0, 0.2], 15)[-1])[0][2] == pytest.approx(
        0.02, abs=5e-4
    )


@pytest.mark.parametrize(("orientation", "turns"), [("down", 1), ("full", 3)])
@pytest.mark.parametrize("way", [(1, 0, 0), (0, 0, 1), (1, 0, -1)])
def test_an_arm_that_is_asked_past_its_reach_settles_within_its_limits(orientation, turns, way):
    space = end_effector_deltas(SO101, "grasp", orientation=orientation)
    poses = driven(SO101, space, [*way, *[0] * turns], 90)
    assert ((SO101.joint_limits[:, 0] - 1e-6 <= poses) & (poses <= SO101.joint_limits[:, 1] + 1e-6)).all()
    assert np.abs(np.diff(poses[-8:], 2, axis=0)).max() < 0.01  # it does not shake
