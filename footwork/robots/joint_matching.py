"""Which of a clip's columns is which of a robot's joints."""

import difflib
import re
from collections import Counter
from dataclasses import replace

import numpy as np

from footwork.errors import UserError
from footwork.formats.motion import Motion
from footwork.formats.motion.header import numbering
from footwork.robots.posing import posed, qpos_of
from footwork.robots.robot import Robot

SAMPLED_FRAMES = 40
BODY_TOLERANCE_M = 0.03  # revisions of one robot differ by a centimetre or two
_FILLERS = {"joint", "dof", "pos", "position", "angle", "rad", "q"}


def matched(motion: Motion, robot: Robot) -> Motion:
    """The clip with exactly the robot's joints, in its order. One that the clip lacks holds its default."""
    joint_pos = _in_order(motion, robot, column_names(motion, robot))
    return replace(motion, joint_names=tuple(robot.joint_names), joint_pos=joint_pos, body_pos_w=None)


def column_names(motion: Motion, robot: Robot) -> list[str]:
    """The robot's name for each column, or the clip's own for a joint that the robot lacks."""
    try:
        if motion.joint_names is not None and not _merely_counted(motion.joint_names, robot):
            return _by_name(motion.joint_names, robot)
        return _by_place(motion, robot)
    except UserError as error:
        raise UserError(f"{motion.name}: {error}") from error


def body_mismatch_m(motion: Motion, robot: Robot, names: list[str]) -> float:
    """How far our links are from the nearest of the file's bodies, when the columns have these names.

    The mean over frames for the worst link. The order of the file's bodies plays no part.
    """
    assert motion.body_pos_w is not None
    frames = np.unique(np.linspace(0, motion.frames - 1, SAMPLED_FRAMES).astype(int))
    joint_pos = _in_order(motion, robot, names)[frames]
    qpos = qpos_of(robot, motion.root_pos_w[frames], motion.root_quat_w[frames], joint_pos)
    links = robot.model.jnt_bodyid[robot.joint_ids[np.isin(robot.joint_names, names)]]
    ours_w = np.array([data.xpos[links] for data in posed(robot.model, qpos)])
    apart = np.linalg.norm(ours_w[:, :, None] - motion.body_pos_w[frames, None], axis=3).mean(0)
    # A file may keep only some of the links, and then it is each of those that must have a partner.
    return float(apart.min(1 if apart.shape[1] >= len(links) else 0).max())


def breadth_first(robot: Robot) -> list[str]:
    """The joints as PhysX, and so Isaac Lab, lists them: level by level from the root."""
    depth = {name: len(_joints_above(robot, robot.model.joint(name).bodyid[0])) for name in robot.joints}
    return sorted(robot.joint_names, key=depth.__getitem__)


def _in_order(motion: Motion, robot: Robot, names: list[str]) -> np.ndarray:
    joint_pos = np.tile(robot.default_joint_pos, (motion.frames, 1))
    for joint, name in enumerate(robot.joint_names):
        if name in names:
            joint_pos[:, joint] = motion.joint_pos[:, names.index(name)]
    return joint_pos


def _merely_counted(names: tuple[str, ...], robot: Robot) -> bool:
    """As q1, q2, ... are, unless the robot's own joints are so named: its order may be another."""
    numbers = numbering(names)
    return numbers is not None and numbers == sorted(numbers) and not set(names) <= set(robot.joints)


def _by_name(given: tuple[str, ...], robot: Robot) -> list[str]:
    spellings = {_plain(name): name for name in robot.joints}
    names = [name if name in robot.joints else spellings.get(_plain(name), name) for name in given]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"two columns are named for {twice[0]}; keep one")
    missing = [name for name in robot.joints if name not in names]
    foreign = [name for name in names if name not in robot.joints]
    if missing and foreign:  # more likely a slip of the pen than another variant of the robot
        close = difflib.get_close_matches(missing[0], foreign, n=1, cutoff=0)[0]
        fault = f"it lacks {robot.name}'s {missing[0]}, and has {close[:60]!r}, which {robot.name} lacks"
        raise UserError(f"{fault}; name the joints as the robot does, or choose the clip's robot")
    legs = {joint for foot in robot.feet for joint in _joints_above(robot, robot.model.body(foot).id)}
    if needed := [name for name in missing if robot.model.joint(name).id in legs]:
        raise UserError(f"it lacks {', '.join(needed)}; a clip needs every joint of the legs")
    return names


def _by_place(motion: Motion, robot: Robot) -> list[str]:
    if (count := motion.joint_pos.shape[1]) != len(robot.joints):
        fault = f"it has {count} unnamed joints after the root's 7 values, but {robot.name} has"
        raise UserError(f"{fault} {len(robot.joints)}; name the columns, or choose the clip's robot")
    if motion.body_pos_w is None:
        return robot.joint_names
    orders = (robot.joint_names, breadth_first(robot))
    mismatch_m, names = min(((body_mismatch_m(motion, robot, x), x) for x in orders), key=lambda fit: fit[0])
    if mismatch_m > BODY_TOLERANCE_M:
        raise UserError(
            f"its joints have no names, and in both MuJoCo's and Isaac Lab's order they put a link of "
            f"{robot.name} {100 * mismatch_m:.0f} cm or more from the file's own bodies; "
            "add joint_names, and check that it is in metres, radians and wxyz"
        )
    return names


def _plain(name: str) -> str:
    """Without a scene's prefix, case, punctuation, and words such as 'joint'."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.rpartition("/")[2])
    return "".join(word for word in re.split(r"[\W_]+", spaced.casefold()) if word not in _FILLERS)


def _joints_above(robot: Robot, body: int) -> list[int]:
    """Those between the world and a body, its own included."""
    model, joints = robot.model, []
    while body:
        joints += np.flatnonzero(model.jnt_bodyid == body).tolist()
        body = model.body_parentid[body]
    return joints
