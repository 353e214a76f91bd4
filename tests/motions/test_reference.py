from dataclasses import fields, replace

import mujoco
import numpy as np
import pytest

from footwork.errors import UserError
from footwork.formats.motion import Motion, read_motion
from footwork.robots import load, so101
from footwork.robots.reference import reference
from footwork.robots.robot import Joint, Robot
from tests.motions.clips import G1, joint, mjlab, shared, squat, table

CLIP = squat()


def test_a_steady_turn_and_glide_are_resampled_exactly_through_flips_of_sign():
    time_s, axis, speed = np.arange(15) / 7, np.array([1, 2, 2]) / 3, np.array([0.5, -0.2, 0.1])
    quat = np.c_[np.cos(2 * time_s), np.outer(np.sin(2 * time_s), axis)]
    joint_pos = np.outer(time_s, np.linspace(-1, 1, 29))
    flipped = quat * (-1) ** np.arange(15)[:, None]
    found = reference(Motion("turn", 7, None, np.outer(time_s, speed), flipped, joint_pos), G1, 0.02)
    time_s = np.arange(101) / 50
    np.testing.assert_allclose(found.qpos[:, :3], np.outer(time_s, speed), atol=1e-12)
    np.testing.assert_allclose(
        found.qpos[:, 3:7], np.c_[np.cos(2 * time_s), np.outer(np.sin(2 * time_s), axis)], atol=1e-12
    )
    np.testing.assert_allclose(found.qvel - np.r_[speed, 4 * axis, np.linspace(-1, 1, 29)], 0, atol=1e-9)
    np.testing.assert_allclose(found.joint_vel - np.linspace(-1, 1, 29), 0, atol=1e-9)


def test_body_velocities_are_the_slopes_of_body_poses():
    clip = squat(fps=200, seconds=0.5)
    angle = np.linspace(0, 0.6, clip.frames)
    quat = np.c_[np.cos(angle), np.sin(angle), 0.4 + 0 * angle, angle**2]
    found = reference(replace(clip, root_quat_w=quat / np.linalg.norm(quat, axis=1)[:, None]), G1, 0.005)
    slope = (found.body_pos_w[2:] - found.body_pos_w[:-2]) / 0.01
    np.testing.assert_allclose(found.body_lin_vel_w[1:-1], slope, atol=2e-3)
    for body in range(G1.model.nbody):
        turn_b, turn_w = np.zeros(3), np.zeros(3)
        mujoco.mju_subQuat(turn_b, found.body_quat_w[51, body], found.body_quat_w[49, body])
        mujoco.mju_rotVecQuat(turn_w, turn_b, found.body_quat_w[49, body])
        np.testing.assert_allclose(found.body_ang_vel_w[50, body], turn_w / 0.01, atol=2e-3)


def test_a_real_clip_as_npz_as_csv_and_permuted_gives_one_reference(tmp_path):
    path = shared("motions/g1_lift_and_carry.npz")
    theirs, order = dict(np.load(path)), np.random.default_rng(1).permutation(29)
    np.savetxt(
        tmp_path / "a.csv", theirs["joint_pos"][:, [0, 1, 2, 4, 5, 6, 3, *range(7, 36)]], delimiter=","
    )
    permuted = {"joint_pos": theirs["joint_pos"][:, [*range(7), *order + 7]]}
    np.savez(tmp_path / "a.npz", **theirs | permuted | {"joint_names": theirs["joint_names"][order]})
    first, *others = (
        reference(read_motion(file, 50), load("g1-deprecated"), 0.02)
        for file in (path, tmp_path / "a.csv", tmp_path / "a.npz")
    )
    for other in others:
        for field in fields(first)[3:]:
            np.testing.assert_allclose(getattr(other, field.name), getattr(first, field.name), atol=1e-9)
    both = [name for name in first.body_names if name in theirs["body_names"]]
    assert len(both) == 31
    np.testing.assert_allclose(
        first.body_pos_w[:, [first.body_names.index(name) for name in both]],
        theirs["body_pos_w"][:, [theirs["body_names"].tolist().index(name) for name in both]],
        atol=1e-5,
    )


def test_unnamed_joints_in_an_unknown_order_are_refused_by_kinematics(tmp_path):
    order = np.arange(29)
    order[[joint("left_elbow"), joint("right_elbow")]] = joint("right_elbow"), joint("left_elbow")
    np.savez(tmp_path / "a.npz", **mjlab(CLIP, order))
    with pytest.raises(UserError, match="no names, and in both MuJoCo's and Isaac Lab's order"):
        reference(read_motion(tmp_path / "a.npz"), G1, 0.02)


def without(name):
    kept = np.arange(29) != joint(name)
    return replace(CLIP, joint_names=np.array(CLIP.joint_names)[kept], joint_pos=CLIP.joint_pos[:, kept])


def test_a_missing_arm_joint_holds_its_default():
    found = reference(without("left_elbow"), G1, 1 / 30).joint_pos
    expected = table(CLIP)[:, 7:]
    expected[:, joint("left_elbow")] = 0.9
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_joints_that_do_not_fit_the_robot_are_refused():
    misspelt = tuple(name.replace("left_elbow", "left_elbwo") for name in CLIP.joint_names)
    for clip, robot, message in [
        (without("left_knee"), G1, "lacks left_knee_joint; a clip needs every joint of the legs"),
        (replace(CLIP, joint_names=misspelt), G1, "lacks g1's left_elbow_joint, and has 'left_elbwo_joint'"),
        (replace(without("waist_yaw"), joint_names=None), G1, "28 unnamed joints .* g1 has 29"),
        (replace(CLIP, joint_names=None, joint_pos=CLIP.joint_pos[:, :6]), so101(), "fixed in place"),
    ]:
        with pytest.raises(UserError, match=message):
            reference(clip, robot, 0.02)


@pytest.mark.parametrize(
    ("header", "expected"),
    [("j1,j2,j3", [0.1, 0.3, 0.2]), ("j3,j1,j2", [0.2, 0.1, 0.3]), ("q2,q1,q3", [0.2, 0.1, 0.3])],
)
def test_numbered_columns_go_by_name_if_they_are_the_robots_and_else_by_number(tmp_path, header, expected):
    names = ("j1", "j3", "j2")
    links = "".join(f'<body><joint name="{x}" range="-90 90"/><geom size="0.1"/></body>' for x in names)
    motors = "".join(f'<position joint="{x}" forcerange="-1 1"/>' for x in names)
    (tmp_path / "robot.xml").write_text(
        f'<mujoco><worldbody><body name="base"><freejoint/><geom size="0.1"/>{links}</body></worldbody>'
        f"<actuator>{motors}</actuator></mujoco>"
    )
    robot = Robot("servos", "", tmp_path / "robot.xml", "base", dict.fromkeys(names, Joint(0.0, 1.0, 1.0)))
    (tmp_path / "clip.csv").write_text(f"x,y,z,qx,qy,qz,qw,{header}\n" + "0,0,1,0,0,0,1,0.1,0.2,0.3\n" * 2)
    assert reference(read_motion(tmp_path / "clip.csv"), robot, 0.02).joint_pos[0].tolist() == expected
