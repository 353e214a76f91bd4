"""How well and how fast human motion is retargeted.

    python benchmarks/retargeting.py dance.bvh jump.bvh [--robot t1]
    python benchmarks/retargeting.py g1_clip.npz    # a robot's clip: written out as BVH, and retargeted back

Each file goes through `footwork retarget` in a process of its own. The written clip is then measured by plain
MuJoCo kinematics, against joints that are picked by their names. Nothing is taken from the solver.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np
from scipy.ndimage import minimum_filter1d

from footwork import robots
from footwork.formats.motion import is_human, read_human, read_motion
from footwork.robots.reference import matched

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.motions import rigs

PLANTED_M, PLANTED_M_S, PLANTED_S = 0.03, 0.2, 0.1
AIRBORNE_M = 0.01
# The first name that a skeleton has is taken.
HUMAN = {
    "hip": "upleg upperleg thigh femur hip",
    "knee": "knee lowerleg shin calf tibia leg",
    "ankle": "ankle foot",
    "toe": "toebase toe toes toe0 ball foot",
    "shoulder": "upperarm arm humerus shoulder",
    "elbow": "elbow forearm lowerarm radius",
    "wrist": "wrist hand",
}
ROBOT = {
    "g1": "{s}_hip_roll_link {s}_knee_link {s}_ankle_pitch_link "
    "{s}_shoulder_roll_link {s}_elbow_link {s}_wrist_pitch_link",
    "t1": "Hip_Roll_{S} Shank_{S} Ankle_Cross_{S} A{L}2 {s}_hand_link {s}_hand",
}
SIDES = ("left", "right")


def runs(flags):
    return np.flatnonzero(np.diff(np.r_[False, flags, False])).reshape(-1, 2)


def human_points(skeleton, frames, up):
    """Each named joint's positions, turned so that z is up, in metres for legs of 0.85 m."""
    pos = skeleton.posed(frames)[0]
    words = [re.sub(r"bip\d*|[\W_]", "", x.rpartition(":")[2].lower()) for x in skeleton.joint_names]
    points = {}
    for side in SIDES:
        for place, names in HUMAN.items():
            spellings = (x for name in names.split() for x in (side + name, side[0] + name, name + side[0]))
            points[side, place] = pos[words.index(next(x for x in spellings if x in words))]
    leg = sum(
        np.linalg.norm(points["left", a][0] - points["left", b][0])
        for a, b in (("hip", "knee"), ("knee", "ankle"))
    )
    turn = {"z": np.eye(3), "y": np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])}[up]
    return {key: x @ turn.T * 0.85 / leg for key, x in points.items()}


def robot_points(robot, motion):
    """The same joints of the robot, and the bottoms of the spheres of each sole."""
    model, points, soles = robot.model, [], []
    data, names = mujoco.MjData(model), ROBOT[robot.name].split()
    names = [x.format(s=side, S=side.title(), L=side[0].upper()) for side in SIDES for x in names]
    spheres = np.array([np.flatnonzero(model.geom_bodyid == model.body(foot).id) for foot in robot.feet])
    for pos, quat, joints in zip(motion.root_pos_w, motion.root_quat_w, motion.joint_pos):
        data.qpos[:3], data.qpos[3:7], data.qpos[model.jnt_qposadr[robot.joint_ids]] = pos, quat, joints
        mujoco.mj_kinematics(model, data)
        points.append([(data.geom(x) if x.endswith("_hand") else data.body(x)).xpos.copy() for x in names])
        soles.append(data.geom_xpos[spheres] - model.geom_size[spheres, :1] * [0, 0, 1])
    keys = [(side, place) for side in SIDES for place in HUMAN if place != "toe"]
    return dict(zip(keys, np.array(points).transpose(1, 0, 2))), np.array(soles)


def limb_errors_deg(human, robot):
    errors = []
    for side in SIDES:
        for a, b in (("hip", "knee"), ("knee", "ankle"), ("shoulder", "elbow"), ("elbow", "wrist")):
            x, y = (points[side, b] - points[side, a] for points in (human, robot))
            errors.append(
                np.degrees(np.arctan2(np.linalg.norm(np.cross(x, y), axis=1), (x * y).sum(1))).mean()
            )
    return np.array(errors)


def slides_m(human, soles, fps):
    """How far the robot's sole moves along the floor, for each time that the human's foot is planted.

    While the toe alone is still, the foot may roll and pivot, so the slip from frame to frame is that of the
    slowest point within 5 mm of the lowest. While the ankle is still too, it is that of the sole's centre.
    """
    on_toe, whole = [], []
    floor = minimum_filter1d(np.minimum(*(human[side, "toe"][:, 2] for side in SIDES)), round(fps))
    for foot, side in enumerate(SIDES):
        sole, is_low = soles[:, foot], human[side, "toe"][:, 2] < floor + PLANTED_M
        toe, ankle = (
            np.linalg.norm(np.gradient(human[side, x], axis=0), axis=1) * fps for x in ("toe", "ankle")
        )
        moves = np.diff(sole[..., :2], axis=0)
        bears = sole[1:, :, 2] < sole[1:, :, 2].min(1, keepdims=True) + 0.005
        slowest = moves[
            np.arange(len(moves)), np.where(bears, np.linalg.norm(moves, axis=2), np.inf).argmin(1)
        ]
        for slides, speed, slips in ((on_toe, toe, slowest), (whole, np.maximum(toe, ankle), moves.mean(1))):
            spans = [(a, b) for a, b in runs(is_low & (speed < PLANTED_M_S)) if b - a > PLANTED_S * fps]
            slides += [np.linalg.norm(slips[a : b - 1].cumsum(0), axis=1).max() for a, b in spans]
    return on_toe, whole


def retargeted(file, robot, out):
    """Run the command. Returns its report, and the seconds of CPU and of the clock that it took."""
    line = [sys.executable, "-m", "footwork", "retarget", file, "--robot", robot, "--out", out, "--json"]
    start, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    report = json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
    return report, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, time.perf_counter() - start


def from_human(file, name, folder):
    report, cpu_s, wall_s = retargeted(file, name, folder / "clip.npz")
    robot, motion, skeleton = robots.load(name), read_motion(folder / "clip.npz"), read_human(file)
    found = {guess["subject"]: guess["text"] for guess in report["guesses"]}
    frames = int(found["frames"].split()[0]) + np.arange(motion.frames) * round(skeleton.fps / motion.fps)
    human = human_points(skeleton, frames, found["up"])
    points, soles = robot_points(robot, motion)
    errors, slides = limb_errors_deg(human, points), slides_m(human, soles, motion.fps)
    on_toe, whole = (f"{100 * max(x, default=0):.1f} cm in {len(x)} stances" for x in slides)
    flights = runs(soles[..., 2].min((1, 2)) > AIRBORNE_M)
    warnings = sorted({x["kind"] for x in report["findings"] if x["level"] != "note"})
    print(
        f"{file.name} on {name}: {motion.duration_s:.1f} s in {cpu_s:.1f} s of CPU ({wall_s:.1f} s); "
        f"limbs {errors.mean():.1f} degrees, the worst {errors.max():.1f}; "
        f"slide at most {on_toe} on the toe, {whole} on the whole foot; "
        f"{len(flights)} flights, up to {100 * soles[..., 2].min((1, 2)).max():.0f} cm; "
        f"warnings: {', '.join(warnings) or 'none'}"
    )


def round_trip(file, name, folder):
    robot = robots.load(name)
    motion = matched(read_motion(file), robot)
    for label, text in rigs.robot_rigs(robot, motion).items():
        (folder / "rig.bvh").write_bytes(text)
        retargeted(folder / "rig.bvh", name, folder / "clip.npz")
        errors = np.degrees(np.abs(read_motion(folder / "clip.npz").joint_pos - motion.joint_pos))
        print(
            f"{file.name} as BVH, {label}: joints come back within a mean of {errors.mean():.2f} degrees; "
            f"the worst joint {errors.mean(0).max():.2f}, and in its worst frame {errors.max():.1f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+", help="human motion, or clips of the robot")
    parser.add_argument("--robot", default="g1", choices=ROBOT)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for file in args.files:
            (from_human if is_human(file) else round_trip)(file, args.robot, Path(folder))


if __name__ == "__main__":
    main()
