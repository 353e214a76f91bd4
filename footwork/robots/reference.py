"""A motion clip as one robot's reference trajectory: matching its joints, resampling, forward kinematics."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from footwork import robots
from footwork.errors import UserError
from footwork.formats.motion import Motion
from footwork.formats.motion.header import numbering
from footwork.robots.robot import Robot

SAMPLED_FRAMES = 40
BODY_TOLERANCE_M = 0.03  # revisions of one robot differ by a centimetre or two
_FILLERS = {"joint", "dof", "pos", "position", "angle", "rad", "q"}


@dataclass(frozen=True, eq=False)
class Reference:
    """A reference trajectory, one row a step. Joints are in the robot's order, and bodies in its model's."""

    name: str
    dt: float
    body_names: tuple[str, ...]
    qpos: np.ndarray  # (steps, nq)
    qvel: np.ndarray  # (steps, nv); as in MuJoCo, the root's angular velocity is in its own frame
    joint_pos: np.ndarray  # (steps, joints)
    joint_vel: np.ndarray
    body_pos_w: np.ndarray  # (steps, bodies, 3)
    body_quat_w: np.ndarray  # (steps, bodies, 4), wxyz
    body_lin_vel_w: np.ndarray  # (steps, bodies, 3), of the body's origin
    body_ang_vel_w: np.ndarray

    @property
    def steps(self) -> int:
        """The number of steps."""
        return len(self.qpos)

    @property
    def duration_s(self) -> float:
        """The time from the first step to the last."""
        return (self.steps - 1) * self.dt


def reference(motion: Motion, robot: Robot, dt: float) -> Reference:
    """Resample a clip every `dt` seconds. Bodies are placed by the robot's kinematics, never by the file."""
    motion, model = matched(motion, robot), robot.model
    frames = np.arange(motion.frames)
    steps = max(2, int(motion.duration_s / dt + 1e-6) + 1)
    at = np.minimum(np.arange(steps) * dt * motion.fps, frames[-1])
    pos_w, joint_pos = (
        np.stack([np.interp(at, frames, column) for column in x.T], axis=1)
        for x in (motion.root_pos_w, motion.joint_pos)
    )
    turn = Slerp(frames, Rotation.from_quat(np.roll(motion.root_quat_w, -1, axis=1)))(at)
    qpos = qpos_of(robot, pos_w, np.roll(turn.as_quat(), 1, axis=1), joint_pos)

    forward = np.zeros((steps - 1, model.nv))
    for step in range(steps - 1):
        mujoco.mj_differentiatePos(model, forward[step], dt, qpos[step], qpos[step + 1])
    qvel = np.concatenate([forward[:1], (forward[:-1] + forward[1:]) / 2, forward[-1:]])
    joint_vel = qvel[:, model.jnt_dofadr[robot.joint_ids]]
    names = tuple(model.body(i).name for i in range(model.nbody))
    return Reference(motion.name, dt, names, qpos, qvel, joint_pos, joint_vel, *_bodies(model, qpos, qvel))


def _bodies(model: mujoco.MjModel, qpos: np.ndarray, qvel: np.ndarray) -> tuple[np.ndarray, ...]:
    pos_w, quat_w, com_w, twist = (np.empty((len(qpos), model.nbody, n)) for n in (3, 4, 3, 6))
    for step, data in enumerate(posed(model, qpos)):
        data.qvel = qvel[step]
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        pos_w[step], quat_w[step] = data.xpos, data.xquat
        com_w[step], twist[step] = data.subtree_com, data.cvel
    # MuJoCo gives each body's velocity at the centre of mass of its whole tree.
    ang_vel_w = twist[..., :3].copy()
    return pos_w, quat_w, twist[..., 3:] + np.cross(ang_vel_w, pos_w - com_w[:, model.body_rootid]), ang_vel_w


def qpos_of(robot: Robot, pos_w: np.ndarray, quat_w: np.ndarray, joint_pos: np.ndarray) -> np.ndarray:
    """Assemble qpos, (frames, nq), from root poses and from joint positions in the robot's order."""
    model = robot.model
    if model.jnt_type[0] != mujoco.mjtJoint.mjJNT_FREE:
        raise UserError(f"a clip moves the whole robot, but {robot.name} is fixed in place; choose another")
    qpos = np.tile(robot.default_qpos, (len(pos_w), 1))
    qpos[:, :3], qpos[:, 3:7] = pos_w, quat_w
    qpos[:, model.jnt_qposadr[robot.joint_ids]] = joint_pos
    robot.place_followers(qpos.T)
    return qpos


def posed(model: mujoco.MjModel, qpos: np.ndarray) -> Iterator[mujoco.MjData]:
    """Run forward kinematics for each row of `qpos`, yielding the same mjData each time."""
    data = mujoco.MjData(model)
    for row in qpos:
        data.qpos = row
        mujoco.mj_kinematics(model, data)
        yield data


def matched(motion: Motion, robot: Robot) -> Motion:
    """Return the clip with exactly the robot's joints, in its order. A missing joint holds its default."""
    joint_pos = _in_order(motion, robot, column_names(motion, robot))
    return replace(motion, joint_names=tuple(robot.joint_names), joint_pos=joint_pos, body_pos_w=None)


def column_names(motion: Motion, robot: Robot) -> list[str]:
    """Return the robot's name for each column, or the clip's own for a joint that the robot lacks."""
    try:
        if motion.joint_names is not None and not _merely_counted(motion.joint_names, robot):
            return _by_name(motion.joint_names, robot)
        return _by_place(motion, _variant_with(motion.joint_pos.shape[1], robot))
    except UserError as error:
        raise UserError(f"{motion.name}: {error}") from error


def body_mismatch_m(motion: Motion, robot: Robot, names: list[str]) -> float:
    """Measure how far the robot's links are from the file's nearest bodies, given these column names.

    It is the mean over frames for the worst link. The order of the file's bodies plays no part.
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
    """Return the joints' names in breadth-first order, as PhysX and Isaac Lab list them."""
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
    extra = [name for name in names if name not in robot.joints]
    if missing and extra:  # more likely a slip of the pen than another variant of the robot
        close = difflib.get_close_matches(missing[0], extra, n=1, cutoff=0)[0]
        fault = f"it lacks {robot.name}'s {missing[0]}, and has {close[:60]!r}, which {robot.name} lacks"
        raise UserError(f"{fault}; name the joints as the robot does, or choose the clip's robot")
    legs = {joint for foot in robot.feet for joint in _joints_above(robot, robot.model.body(foot).id)}
    if needed := [name for name in missing if robot.model.joint(name).id in legs]:
        raise UserError(f"it lacks {', '.join(needed)}; a clip needs every joint of the legs")
    return names


def _variant_with(joints: int, robot: Robot) -> Robot:
    """The robot, unless only another of its built-in variants has this many joints."""
    if joints == len(robot.joints):
        return robot
    variants = (make() for key, make in robots.ROBOTS.items() if key.partition("-")[0] == robot.name)
    return next((other for other in variants if len(other.joints) == joints), robot)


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
