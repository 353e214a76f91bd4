from dataclasses import replace
from functools import cache

import mujoco
import numpy as np
import pytest

import footwork
from footwork import robots
from footwork.errors import UserError
from footwork.formats.motion import read_human
from footwork.robots.retargeting.bones import Tree, find_bones
from footwork.robots.retargeting.human import find_up, measure
from footwork.robots.retargeting.humanoid import find_humanoid
from tests.motions import rigs
from tests.motions.clips import G1, joint, qpos, shared, squat, with_joint
from tests.motions.rigs import FPS, HOP_S, PARTS, STEP_S, human, turn

pytestmark = pytest.mark.filterwarnings("ignore:Gimbal lock")

Z_UP = np.eye(3)
# With the axes that these programs write, and that which is then up.
RIGS = {
    "mixamo": (human("mixamo", "T", "mixamorig:", ["fingers"]), {}, "y"),
    "lafan1": (human("mixamo", "bones"), {"orders": ["ZYX"]}, "y"),
    "cmu": (human("cmu", "A", extras=["helpers"]), {"unit": 17.7, "orders": ["ZYX", "ZXY"]}, "y"),
    "xsens": (human("xsens"), {"orders": ["YXZ"], "flip": True}, "y"),
    "biped": (human("biped", "bones", "Bip01 ", ["max", "fingers", "side twists"]), {"axes": Z_UP}, "z"),
    "unreal": (
        human("unreal", "bones", "", ["floor root", "side twists", "fingers"]),
        {"axes": Z_UP, "positions": True},
        "z",
    ),
    "smpl": (human("smpl", extras=["no toes"]), {"unit": 1}, "y"),
    "nameless with twists": (
        human(extras=["twists", "helpers"]).nameless(),
        {"axes": turn("y", np.pi / 2)},
        "x",
    ),
    "nameless with a tail": (human(extras=["tail", "fingers", "floor root"]).nameless(), {"flip": True}, "y"),
    "nameless max": (human(extras=["max", "side twists"]).nameless(), {"axes": turn("x", np.pi / 2)}, "-y"),
    "any axes": (human(rest="random").nameless(), {"unit": 1000}, "y"),
}
LINKS = {
    "g1": (
        "{s}_hip_roll_link",
        "{s}_knee_link",
        "{s}_ankle_pitch_link",
        "{s}_shoulder_roll_link",
        "{s}_elbow_link",
        "{s}_wrist_roll_link",
    ),
    "t1": ("Hip_Roll_{S}", "Shank_{S}", "Ankle_Cross_{S}", "A{L}2", "{s}_hand_link"),
}
PLACES = ("thigh", "shin", "foot", "upper_arm", "forearm", "hand")


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    def saved(rig, **options):
        path = tmp_path_factory.mktemp("rig") / "take.bvh"
        path.write_bytes(rig if isinstance(rig, bytes) else rig.bvh(**options))
        return path

    return saved


@pytest.fixture(scope="module")
def on(save):
    return cache(lambda robot: footwork.retarget(save(human(), axes=Z_UP), robot))


def degrees(a, b):
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), (a * b).sum(-1)))


def posed(robot, motion):
    """Each frame's mjData, by plain MuJoCo."""
    for row in qpos(motion):
        data = mujoco.MjData(robot.model)
        data.qpos = row
        mujoco.mj_kinematics(robot.model, data)
        yield data


def soles_w(robot, motion):
    """(frames, feet, spheres, 3): the bottoms of the soles' spheres."""
    spheres = np.array(
        [np.flatnonzero(robot.model.geom_bodyid == robot.model.body(x).id) for x in robot.feet]
    )
    return np.array([data.geom_xpos[spheres] for data in posed(robot, motion)]) - [0, 0, 0.005]


def warnings(result):
    return [finding.text for finding in result.review.findings if finding.level != "note"]


@pytest.mark.parametrize("name", RIGS)
def test_the_parts_are_found_on_any_rig(save, name):
    rig, options, up = RIGS[name]
    skeleton = read_human(save(rig, **options))
    tree = Tree(skeleton, frames := np.arange(skeleton.frames))
    bones = find_bones(tree, {})
    assert find_up(tree, bones) == up
    found = measure(tree, bones, frames, up, {})
    world = found.rot_w["pelvis"][0] @ PARTS["pelvis"][1][0].T  # files face different ways
    assert world[2, 2] > 0.99
    for part, (pos_w, rot_w) in PARTS.items():
        if "collar" in part:
            continue
        if part.endswith(("thigh", "shin", "arm", "hand")):  # x is along a bone, and an elbow bends forwards
            rot_w = rot_w @ turn("y", np.pi / 2) @ turn("x", np.pi * part.endswith(("arm", "hand")))
        apart = degrees((world @ rot_w).transpose(0, 2, 1), found.rot_w[part].transpose(0, 2, 1))
        assert apart.max() < (10 if name == "any axes" else 3), part
        if part.endswith("shin"):
            knee = found.pos_w[part.replace("shin", "knee")] / options.get("unit", 100)
            assert knee[:, 2] == pytest.approx(pos_w[:, 2], abs=1e-4)


@pytest.mark.parametrize("name", LINKS)
def test_limbs_follow_the_human_and_feet_stay_planted_or_fly(on, name):
    robot, result = robots.load(name), on(name)
    assert not warnings(result)
    frames = list(posed(robot, result.motion))
    for side in ("left", "right"):
        links = [x.format(s=side, S=side.title(), L=side[0].upper()) for x in LINKS[name]]
        ours = np.array([[data.body(x).xpos for x in links] for data in frames])
        theirs = np.stack([PARTS[f"{side}_{part}"][0] for part in PLACES[: len(links)]], axis=1)
        errors = np.delete(degrees(np.diff(ours, axis=1), np.diff(theirs, axis=1)), 2, axis=1)
        assert errors.mean(0).max() < 10
    soles, times = soles_w(robot, result.motion), np.arange(result.motion.frames) / FPS
    for foot, start, end in ((1, 0, HOP_S[0]), (0, 0, STEP_S[0]), (0, STEP_S[1], HOP_S[0]), (0, HOP_S[1], 3)):
        stance = soles[(times > start + 0.02) & (times < end - 0.02), foot]
        assert np.ptp(stance, axis=0).max() < 0.005 and np.abs(stance[..., 2]).max() < 0.003
    assert soles[round(np.mean(HOP_S) * FPS), ..., 2].min() > 0.08
    assert 0.5 * 0.25 < soles[-1, 0, 0, 0] - soles[0, 0, 0, 0] < 0.8 * 0.25


def test_a_wrist_and_a_head_turn_as_the_humans_do(on):
    times = np.arange(on("g1").motion.frames) / FPS
    assert on("g1").motion.joint_pos[:, joint("left_wrist_roll")] == pytest.approx(
        -0.5 * np.sin(3 * times), abs=0.1
    )
    assert on("t1").motion.joint_pos[:, 0] == pytest.approx(0.4 * np.sin(2.5 * times), abs=0.1)


def test_an_added_t_pose_is_left_out_unless_it_is_asked_for(save, on):
    path = save(human(), axes=Z_UP, rest_first=True)
    result = footwork.retarget(path, end=0.3)
    assert "1 to 9 of 73" in str(result) and "added T-pose" in str(result)
    assert result.motion.joint_pos[0, 15:] == pytest.approx(on("g1").motion.joint_pos[0, 15:], abs=0.1)
    kept = footwork.retarget(path, start=0, end=0.3)
    assert kept.motion.frames == 10 and not [x for x in warnings(kept) if "jumps" in x or "good for" in x]


def moved(rig, offsets_w):
    return replace(rig, pos_w=[pos + offsets_w for pos in rig.pos_w])


def test_a_floor_that_drifts_is_followed_and_a_given_one_is_not(save):
    times = np.arange(72)[:, None] / FPS
    path = save(moved(human(), [0, 0, 0.5] + times * [0.02, 0, 0.02]), axes=Z_UP)
    soles = soles_w(G1, footwork.retarget(path, end=1.3).motion)[:, 1]
    assert np.abs(soles[..., 2]).max() < 0.003 and np.ptp(soles, axis=0).max() < 0.005
    assert soles_w(G1, footwork.retarget(path, end=0.2, floor=20).motion)[..., 2].min() > 0.15


def test_a_walk_in_place_gets_its_travel(save):
    path = save(moved(human(), np.arange(72)[:, None] / FPS * [-1.0, 0, 0]), axes=Z_UP)
    result, kept = (footwork.retarget(path, end=1.3, keep_path=keep) for keep in (False, True))
    assert np.ptp(result.motion.root_pos_w[:, 0]) < 0.15 and "treadmill" in str(result)
    assert np.ptp(kept.motion.root_pos_w[:, 0]) > 0.6


def test_a_capture_that_leans_is_brought_over_its_feet(save):
    lean, rig = turn("y", -0.2), human()
    path = save(
        replace(rig, pos_w=[x @ lean.T for x in rig.pos_w], rot_w=[lean @ x for x in rig.rot_w]), axes=Z_UP
    )

    def behind_heels_m(**options):
        motion = footwork.retarget(path, end=0.4, **options).motion
        com_w = (
            np.array([G1.model.body_mass @ data.xipos for data in posed(G1, motion)])
            / G1.model.body_mass.sum()
        )
        return (soles_w(G1, motion)[..., 0].min((1, 2)) - com_w[:, 0]).max()

    assert behind_heels_m() < 0.01 < 0.04 < behind_heels_m(keep_path=True)


def test_a_person_who_lies_is_laid_on_the_floor(save):
    over, rig = turn("y", -np.pi / 2), human()
    rig = replace(
        rig, pos_w=[x @ over.T + [2, 0, 0.1] for x in rig.pos_w], rot_w=[over @ x for x in rig.rot_w]
    )
    result = footwork.retarget(save(rig), end=0.5)
    assert {guess.subject: guess.text for guess in result.guesses}["up"] == "y"
    assert not warnings(result) and result.motion.root_pos_w[:, 2].max() < 0.2


WAVING = with_joint(squat(seconds=0.6), "right_elbow", np.linspace(0.9, 0.2, 19))
WAVING = with_joint(WAVING, "left_wrist_yaw", np.linspace(0.3, -0.4, 19))
OWN_RIGS = rigs.robot_rigs(G1, WAVING)


@pytest.mark.parametrize("name", OWN_RIGS)
def test_a_robots_clip_comes_back_from_bvh(save, name):
    motion = footwork.retarget(save(OWN_RIGS[name])).motion
    assert motion.fps == 30 and np.degrees(np.abs(motion.joint_pos - WAVING.joint_pos)).max() < 3
    assert motion.root_pos_w[:, 2] == pytest.approx(WAVING.root_pos_w[:, 2], abs=0.005)


@pytest.mark.parametrize(
    ("kind", "name", "angles"),
    [
        ("self-penetration", "left_shoulder_roll", np.linspace(0.2, -0.5, 19)),
        ("joint limit", "left_wrist_pitch", np.linspace(0, 2, 19)),
        ("jump", "right_elbow", np.repeat([0.9, 0], [9, 10])),
        ("under the floor", "left_ankle_pitch", np.linspace(-0.2, 0.4, 19)),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_what_the_robot_cannot_do_is_mended(save, kind, name, angles):
    faulty = with_joint(with_joint(WAVING, "left_shoulder_pitch", 0), name, angles)
    assert kind in [finding.kind for finding in footwork.review_motion(faulty).findings]
    result = footwork.retarget(save(rigs.link_rig(G1, faulty)))
    assert not warnings(result)
    others = [joint(f"right_{x}") for x in ("shoulder_pitch", "shoulder_roll", "wrist_roll", "hip_yaw")]
    assert result.motion.joint_pos[:, others] == pytest.approx(faulty.joint_pos[:, others], abs=0.1)


def test_no_joint_is_faster_than_its_motor(save):
    slow = replace(G1, joints={name: replace(x, velocity_limit=1.0) for name, x in G1.joints.items()})
    motion = footwork.retarget(save(human()), slow, end=1).motion
    assert 0.8 < np.abs(np.diff(motion.joint_pos, axis=0)).max() * FPS <= 1


@pytest.mark.parametrize("name", ["g1", "g1-23dof", "t1"])
def test_a_robots_knees_and_elbows_are_found(name):
    robot = robots.load(name)
    found = {
        f"{side} {kind.name}": robot.model.joint(x.joints[x.middle]).name
        for (side, kind), x in find_humanoid(robot, {}).limbs.items()
    }
    knee, elbow = (
        ("Left_Knee_Pitch", "Right_Elbow_Yaw") if name == "t1" else ("left_knee_joint", "right_elbow_joint")
    )
    assert (len(found), found["left leg"], found["right arm"]) == (4, knee, elbow)


def test_each_guess_can_be_corrected(save):
    path = save(human(extras=["twists"]), axes=Z_UP)

    def found(**options):
        result = footwork.retarget(path, start=0.5, end=0.9, **options)
        return {x.subject: x.text for x in result.guesses} | {
            "travel": np.ptp(result.motion.root_pos_w[:, 0])
        }

    assert "hip RightUpLeg" in found(forward="-x")["left leg"]
    given = found(bones={"left_knee": "RightLeg", "right_wrist": "LeftForeArmRoll", "head": "Neck"})
    assert "knee RightLeg," in given["left leg"] and "wrist LeftForeArmRoll" in given["right arm"]
    assert "head Neck" in given["trunk"]
    assert (
        "left_wrist_pitch_joint and"
        in found(robot_joints={"left_elbow": "left_wrist_pitch_joint"})["robot's arms"]
    )
    assert found(scale=0.012, keep_path=True)["travel"] > 1.3 * found(keep_path=True)["travel"]
    assert found(up="x")["up"] == "x"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"robot": "go2"}, "two feet, and go2 has 4"),
        ({"bones": {"left_kne": "LeftLeg"}}, "did you mean 'left_knee'"),
        ({"bones": {"left_knee": "LeftLag"}}, "did you mean 'LeftLeg'"),
        ({"bones": {"left_hip": "LeftFoot", "left_knee": "LeftUpLeg"}}, "does not fit"),
        ({"bones": {"left_knee": "LeftLeg", "right_knee": "LeftFoot"}}, "in one line"),
        ({"robot_joints": {"left_knee": "waist_yaw_joint"}}, "must be a hinge, and one of"),
        ({"forward": "-y"}, "forward is -y and up is y"),
        ({"up": "w"}, "unknown axis"),
        ({"scale": 1}, "far from the 0.007"),
        ({"start": 9}, "under 2 frames"),
        ({"floor": float("nan")}, "finite"),
        ({"out": "clip.bvh"}, "end in .npz or .csv"),
    ],
)
def test_a_wrong_option_gets_one_line(save, options, message):
    with pytest.raises(UserError, match=message):
        footwork.retarget(save(human()), **options)


def test_a_skeleton_without_limbs_is_refused(save):
    rig = human()
    snake = replace(rig, parents=list(range(-1, len(rig.names) - 1)))
    with pytest.raises(UserError, match="found no two legs and two arms"):
        footwork.retarget(save(snake))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dab", "jesse_dance", "jumping_jacks", "wave_hello"])
@pytest.mark.parametrize("robot", ["g1", "t1"])
def test_real_captures(name, robot):
    result = footwork.retarget(shared(f"motions/bvh/{name}.bvh"), robot)
    assert {x.kind for x in result.review.findings} <= {"sliding", "dragging"}
    assert max(result.limb_error_deg.values()) < 15
