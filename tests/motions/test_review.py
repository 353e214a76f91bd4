from dataclasses import replace

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from footwork.errors import UserError
from footwork.formats.motion import Motion, read_motion
from footwork.robots import go2
from footwork.robots.review import review
from tests.motions.clips import G1, ISAAC_ORDER, bodies, joint, qpos, shared, squat, with_joint

CLIP = squat()
TIME_S = np.arange(CLIP.frames) / 30


def moved(offset_w, clip=CLIP):
    return replace(clip, root_pos_w=clip.root_pos_w + offset_w)


def turned(turn, about_w=(0, 0, 0), clip=CLIP):
    quat = (turn * Rotation.from_quat(np.roll(clip.root_quat_w, -1, 1))).as_quat()
    return replace(
        clip, root_pos_w=turn.apply(clip.root_pos_w - about_w) + about_w, root_quat_w=np.roll(quat, 1, 1)
    )


def kinds(clip, robot=G1):
    return {finding.kind for finding in review(clip, robot).findings}


@pytest.mark.parametrize(("fps", "yaw"), [(10, 0), (30, 1.6), (50, 3.1), (240, -2)])
def test_a_good_clip_has_no_findings(fps, yaw):
    found = review(squat(fps, yaw=yaw), G1)
    found.require_usable()
    assert found.findings == () and "Found nothing" in str(found)


def test_noise_a_hop_a_pivot_and_two_frames_are_not_faults():
    noise = np.random.default_rng(0).normal
    noisy = replace(moved(noise(0, 0.001, (61, 3))), joint_pos=CLIP.joint_pos + noise(0, 0.005, (61, 29)))
    hop = moved(np.outer(np.maximum(0, 0.2 - 4.9 * (TIME_S - 1) ** 2), [0, 0, 1]))
    pivot = turned(Rotation.from_rotvec(np.outer(TIME_S, [0, 0, 0.5])), (0.4, -1.5, 0))
    assert kinds(noisy) == kinds(hop) == kinds(squat(240, 1 / 240)) == set()
    assert kinds(pivot) == {"dragging"}  # the other foot, while this one stays planted


def test_lying_down_is_not_a_wrong_quaternion():
    still = replace(CLIP, joint_pos=np.tile(G1.default_joint_pos, (61, 1)))
    for axis, angle, height in [("y", 90, 0.1), ("y", -90, 0.1), ("x", 90, 0.25)]:
        quat = np.roll(Rotation.from_euler(axis, angle, degrees=True).as_quat(), 1)
        lying = replace(still, root_pos_w=[(0, 0, height)] * 61, root_quat_w=[quat] * 61)
        assert review(lying, G1).usable


def test_a_guess_that_only_fits_less_badly_is_no_error():
    assert review(moved([0, 0, -50]), G1).usable


def test_a_standing_quadruped_is_fine_and_a_sunken_one_is_not():
    poses = np.tile(go2().default_qpos, (9, 1))
    clip = Motion("stand", 30, None, poses[:, :3], poses[:, 3:7], poses[:, 7:])
    assert (kinds(clip, go2()), kinds(moved([0, 0, -0.04], clip), go2())) == (set(), {"under the floor"})


BUMP = np.exp(-(((TIME_S - 1) / 0.2) ** 2))
FAULTS = {
    "limit": (
        with_joint(CLIP, "left_wrist_yaw", 1.91443 * BUMP),
        "joint limit",
        "left_wrist_yaw_joint is 0.30 rad past its limit at 1.00 s (frame 30)",
    ),
    "speed": (
        with_joint(squat(240), "left_wrist_yaw", np.sin(30 * np.arange(481) / 240)),
        "joint speed",
        "left_wrist_yaw_joint, good for 22 rad/s, reaches 30.0",
    ),
    "joint step": (
        with_joint(CLIP, "left_wrist_roll", 1.5, slice(20, None)),
        "jump",
        "left_wrist_roll_joint jumps 1.50 rad in one frame at 0.67 s (frame 20)",
    ),
    "early spike": (with_joint(CLIP, "left_wrist_roll", 0.5, 1), "jump", "0.50 rad in one frame at 0.03 s"),
    "last frame": (with_joint(CLIP, "left_wrist_roll", 0.5, -1), "jump", "(frame 60)"),
    "root step": (moved(np.outer(TIME_S > 1, [0.06, 0, 0])), "jump", "the root jumps 0.06 m in one frame"),
    "sunk": (
        moved(np.outer(BUMP, [0, 0, -0.04])),
        "under the floor",
        "_foot is 4.1 cm under the floor at 1.00",
    ),
    "afloat": (moved([0, 0, 0.1]), "afloat", "nothing touches the floor from 0.00 to 2.02 s"),
    "skating": (moved(np.outer(TIME_S, [0.15, 0, 0])), "sliding", "slides 30 cm with no foot planted"),
    "arm in the chest": (
        with_joint(CLIP, "right_shoulder_roll", -0.25 + 0.9 * BUMP),
        "self-penetration",
        "torso_link and right_",
    ),
    "a missing joint": (
        replace(CLIP, joint_names=CLIP.joint_names[:-1], joint_pos=CLIP.joint_pos[:, :-1]),
        "joints",
        "held at their default: right_wrist_yaw_joint",
    ),
    "names that belie the bodies": (
        replace(with_joint(CLIP, "left_elbow", 0), body_pos_w=bodies(qpos(CLIP))[0]),
        "bodies",
        "cm from the file's own bodies",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found_with_its_size_and_place_and_alone(fault):
    clip, kind, text = FAULTS[fault]
    found = review(clip, G1)
    assert {(finding.level, finding.kind) for finding in found.findings} == {("warning", kind)}
    assert found.usable and text in str(found)


def test_a_sudden_turn_of_the_root_is_a_jump():
    clip = turned(Rotation.from_rotvec(np.outer(TIME_S > 1, [0, 0, 0.5])), CLIP.root_pos_w[30])
    assert "the root turns 0.50 rad in one frame at 1.03 s" in str(review(clip, G1))


def test_spans_cover_the_frames_at_fault():
    clip = FAULTS["limit"][0]
    over = np.flatnonzero(clip.joint_pos[:, joint("left_wrist_yaw")] > 1.61443 + 0.02)
    (finding,) = review(clip, G1).findings
    np.testing.assert_allclose(finding.spans_s, [(over[0] / 30, (over[-1] + 1) / 30)], atol=1e-4)


MISREAD = {
    "quaternions are wxyz": replace(CLIP, root_quat_w=np.roll(CLIP.root_quat_w, 1, 1)),
    "quaternions are xyzw": replace(CLIP, root_quat_w=np.roll(CLIP.root_quat_w, -1, 1)),
    "like degrees": replace(CLIP, joint_pos=np.degrees(CLIP.joint_pos)),
    "like centimetres": replace(CLIP, root_pos_w=100 * CLIP.root_pos_w),
    "like millimetres": replace(CLIP, root_pos_w=1000 * CLIP.root_pos_w),
    "y is up": turned(Rotation.from_euler("x", -90, degrees=True)),
    "Isaac Lab's order": replace(CLIP, joint_names=None, joint_pos=CLIP.joint_pos[:, ISAAC_ORDER]),
    "mixed up": replace(CLIP, joint_pos=-CLIP.joint_pos),
}


@pytest.mark.parametrize("guess", MISREAD)
def test_another_convention_is_named_without_its_symptoms(guess):
    found = review(MISREAD[guess], G1)
    assert len(found.findings) == 1
    with pytest.raises(UserError, match=guess):
        found.require_usable()


def test_overlaps_in_a_real_clip_are_there_on_the_makers_meshes_too():
    clip = read_motion(shared("motions/g1_lift_and_carry.npz"))
    found = review(clip, G1)
    assert {(x.level, x.kind) for x in found.findings} == {
        ("warning", "self-penetration"),
        ("note", "dragging"),
    }
    model = mujoco.MjModel.from_xml_path(str(shared("robots/g1/g1_29dof.xml")))
    data, deep = mujoco.MjData(model), []
    for data.qpos in qpos(clip)[::5]:
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        deep.append(data.contact.dist.min(initial=0) < -0.03)
    spans = [span for x in found.findings if x.level == "warning" for span in x.spans_s]
    assert sum(deep) >= 3
    assert all(any(start <= at_s < end for start, end in spans) for at_s in np.flatnonzero(deep) / 10)
