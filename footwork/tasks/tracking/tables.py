"""Lookup tables of the reference motion, computed once for each frame.

Suffixes name frames: _c the clip's own world, _h the reference's heading, _b its base.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.special import softmax

from footwork.formats.motion.clip import ROOT, Clip
from footwork.robots import Robot
from footwork.robots.reference import posed
from footwork.tasks import mirrors
from footwork.tasks.interface import Mirror
from footwork.tasks.tracking.posing import heading_of

PREVIEW_S = (0.1, 0.24, 0.5)
PLANTED_M = 0.04
PLANTED_SPEED = 0.35
"""A foot bears no weight once it is this high, or this fast in m/s. Captured feet often skim the floor."""
SUPPORT_S = 0.15
"""A foot's support counts for less by a factor of e for each such time that it lies ahead."""
STAYING_S = 0.3
FLIGHT_M = 0.01
FALLING_G = 0.3
"""Captures have flights that no body could make. One in which the body falls slower than this is none."""
LEG_GAP_M = 0.02
FLOOR_GAP_M = 0.06
RESTING_M = 0.01
"""A collider that a clip brings this near to the floor is meant to touch it, within `_RESTING_FRAMES`."""
_RESTING_FRAMES = 25
_KEPT = 0.9
"""The fraction of a correction that lasts into the next frame, so that an arm stays on one side of a leg."""
_LIMB_FRACTION = 0.2
"""A joint that carries more of the robot's mass than this is the waist's."""
_SMOOTH_FRAMES = 3.0
_SMOOTH_S = 0.03


def _empty() -> np.ndarray:
    return np.zeros(0)


@dataclass(frozen=True)
class Tables:
    """The reference motion by frame. Row 0 is standing still; the clips follow one after another."""

    clip_qpos: np.ndarray
    qpos: np.ndarray
    """The same with the arms clear of the legs. All else follows from this."""
    qvel: np.ndarray
    bodies_h: np.ndarray
    """(T, 3, bodies), from the root. The feet are the last."""
    clearance: np.ndarray
    """(T, feet), of each sole's lowest point."""
    on_floor: np.ndarray
    """(T, nbody): which bodies may touch the floor."""
    swinging: np.ndarray
    """(T, feet), from 0 to 1."""
    joint_target: np.ndarray
    """Feed-forward targets, which hold the pose against gravity and damping. Actions add to this."""
    sway: np.ndarray
    """(T, 3, 3 + moved joints): how a turn of the base and of each joint moves the centre of mass over the
    supporting feet, forwards and leftwards, and turns the heading."""
    preview: np.ndarray
    """What an actor without leg odometry sees of the reference motion, now and ahead."""
    outlook: np.ndarray = field(default_factory=_empty)
    """What an actor with it sees. `outlook_mirror` lists the columns."""
    com_h: np.ndarray = field(default_factory=_empty)
    """(T, 2, 2): the centre of mass's x and y from the root, and its velocity."""
    support: np.ndarray = field(default_factory=_empty)
    """(T, feet): each foot's share in carrying the robot from now on, which adds up to 1."""
    flying: np.ndarray = field(default_factory=_empty)
    """(T,), from 0 to 1: whether both feet are off the floor, and the centre of mass falls as in a flight."""
    staying: np.ndarray = field(default_factory=_empty)
    """(T, feet), from 0 to 1: whether a foot stays planted, with no other one landing, for `STAYING_S`."""


def tabulate(
    robot: Robot, clips: Sequence[Clip], bodies: Sequence[str], dt: float, *, inertial: bool = False
) -> Tables:
    """Compute the tables of these clips. `inertial` targets come from inverse dynamics."""
    parts = [_tabulate(robot, robot.default_qpos[None], bodies, dt, inertial)]
    for clip in clips:
        rows, qpos = clip.rows, np.tile(robot.default_qpos, (clip.steps, 1))
        qpos[:, :ROOT], qpos[:, robot.model.jnt_qposadr[robot.joint_ids]] = rows[:, :ROOT], rows[:, ROOT:]
        parts.append(_tabulate(robot, qpos, bodies, dt, inertial))
    return Tables(*(np.concatenate([getattr(part, x.name) for part in parts]) for x in fields(Tables)))


def _tabulate(
    robot: Robot, clip_qpos: np.ndarray, bodies: Sequence[str], dt: float, inertial: bool
) -> Tables:
    model, data, on_floor = robot.model, mujoco.MjData(robot.model), resting(robot.model, clip_qpos)
    qpos = cleared(robot, clip_qpos, on_floor)
    base, ids = model.body(robot.base).id, [model.body(name).id for name in (*bodies, *robot.feet)]
    feet, dofs = ids[len(bodies) :], model.jnt_dofadr[robot.joint_ids]
    soles = [np.flatnonzero((model.geom_bodyid == foot) & (model.geom_contype > 0)) for foot in feet]
    count, weight_n = len(qpos), 9.81 * model.body_mass.sum()
    qvel = np.zeros((count, model.nv))
    pos_c, com_c, axes = np.zeros((count, len(ids), 3)), np.zeros((count, 3)), np.zeros((count, 3, 3))
    clearance, jacobians = np.zeros((count, len(feet))), np.zeros((count, len(feet) + 1, 3, model.nv))
    for t in range(count):
        mujoco.mj_differentiatePos(model, qvel[t], 2 * dt, qpos[max(t - 1, 0)], qpos[min(t + 1, count - 1)])
        data.qpos = qpos[t]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        pos_c[t], com_c[t], axes[t] = data.xpos[ids], data.subtree_com[base], data.xmat[base].reshape(3, 3)
        heights_m = heights(model, data)
        for i, (foot, sole) in enumerate(zip(feet, soles)):
            clearance[t, i] = heights_m[sole].min()
            mujoco.mj_jacBody(model, data, jacobians[t, i], None, foot)
        mujoco.mj_jacSubtreeCom(model, data, jacobians[t, -1], base)
    qvel, feet_c = gaussian_filter1d(qvel, 1.0, axis=0), pos_c[:, len(bodies) :]

    speed = np.linalg.norm(_ahead(feet_c, 1) - _ahead(feet_c, -1), axis=2) / (2 * dt)
    planted = np.exp(-((speed / PLANTED_SPEED) ** 2) - (clearance.clip(min=0) / PLANTED_M) ** 2)
    nearness = planted / (np.linalg.norm((feet_c - com_c[:, None])[..., :2], axis=2) + 0.05)
    load = gaussian_filter1d(nearness / (nearness.sum(1, keepdims=True) + 0.01), 2.0, axis=0)
    over_feet = jacobians[:, -1] - np.einsum("tf,tfxv->txv", load, jacobians[:, :-1])
    bend_c = _ahead(com_c, 1) - 2 * com_c + _ahead(com_c, -1)
    acceleration_g = gaussian_filter1d(bend_c / (9.81 * dt**2), _SMOOTH_S / dt, axis=0).clip(-1, 2)
    torque = weight_n * over_feet[:, 2, dofs]
    if inertial:
        forces = _inverse_dynamics(model, qpos, qvel, dt)
        # A captured flight is seldom ballistic. The lower foot reaches for the force that is missing then.
        bearing = load + (1 - load.sum(1, keepdims=True)) * softmax(-2 * clearance / PLANTED_M, axis=1)
        borne = np.einsum("tf,tx,tfxv->tv", bearing, forces[:, :3], jacobians[:, :-1])
        torque = (forces - borne)[:, dofs].clip(-robot.effort_limit, robot.effort_limit)
    torque += robot.kd * qvel[:, dofs]
    joint_pos = qpos[:, model.jnt_qposadr[robot.joint_ids]]

    yaw = np.array([heading_of(pose) for pose in qpos])
    to_h = np.stack([np.cos(yaw), np.sin(yaw), -np.sin(yaw), np.cos(yaw)], 1).reshape(-1, 2, 2)
    moved = robot.action_scale > 0
    turning = np.concatenate([axes[:, 2], np.zeros((count, moved.sum()))], 1)
    sway = np.concatenate([to_h @ over_feet[:, :2, [3, 4, 5, *dofs[moved]]], turning[:, None]], 1)

    def in_heading(vectors_c: np.ndarray) -> np.ndarray:
        return np.asarray((to_h @ vectors_c[:, :2, None])[..., 0])

    preview = [joint_pos[:, moved], qvel[:, dofs[moved]], axes[:, 2, :2], qpos[:, 2:3], qvel[:, 2:6]]
    preview += [in_heading(qvel), planted, in_heading(com_c - qpos[:, :3])]
    for steps in (round(seconds / dt) for seconds in PREVIEW_S):
        way_c = _ahead(com_c, steps) - com_c
        preview += [_ahead(load, steps), in_heading(way_c), way_c[:, 2:]]

    def level(*vectors_c: np.ndarray) -> list[np.ndarray]:
        return [np.concatenate([in_heading(x), x[:, 2:3]], 1) for x in vectors_c]

    legs = [robot.joint_names.index(name) for name in leg_joints(robot)]
    outlook = [joint_pos[:, legs], qvel[:, dofs[legs]], axes[:, 2], qvel[:, 3:6], qpos[:, 2:3], planted]
    outlook += level(qvel, acceleration_g, *(feet_c - com_c[:, None]).swapaxes(0, 1))
    outlook += level(*(_ahead(feet_c, round(PREVIEW_S[1] / dt)) - feet_c).swapaxes(0, 1))
    for steps in (round(seconds / dt) for seconds in PREVIEW_S):
        outlook += [_ahead(load, steps), *level(_ahead(com_c, steps) - com_c)]
    bodies_c = (pos_c - qpos[:, None, :3]).transpose(0, 2, 1)
    support, staying = _stances(planted, dt)
    falling = (-acceleration_g[:, 2] / FALLING_G - 1).clip(0, 1)
    com_vel_c = np.einsum("txv,tv->tx", jacobians[:, -1], qvel)
    return Tables(
        clip_qpos=clip_qpos,
        qpos=qpos,
        qvel=qvel,
        bodies_h=np.concatenate([to_h @ bodies_c[:, :2], bodies_c[:, 2:]], 1),
        clearance=clearance,
        on_floor=on_floor,
        swinging=(1 - 3 * planted).clip(min=0),
        # A target acts over the step that follows, and arrives late.
        joint_target=_ahead(joint_pos + torque / robot.kp, 1),
        sway=sway,
        preview=np.concatenate(preview, 1),
        outlook=np.concatenate(outlook, 1),
        com_h=np.stack([in_heading(com_c - qpos[:, :3]), in_heading(com_vel_c)], 1),
        support=support,
        flying=falling * (clearance.min(1) / FLIGHT_M - 1).clip(0, 1),
        staying=staying,
    )


def _stances(planted: np.ndarray, dt: float) -> tuple[np.ndarray, np.ndarray]:
    """`Tables.support` and `Tables.staying`, from how firmly each foot is planted in each frame."""
    coming = np.array([_ahead(planted, steps) for steps in range(round(4 * SUPPORT_S / dt))])
    support = np.tensordot(np.exp(-np.arange(len(coming)) * dt / SUPPORT_S), coming, 1) + 1e-3
    soon = (3 * coming[: round(STAYING_S / dt)]).clip(max=1)
    changing = np.ptp(soon, axis=0).max(1, keepdims=True)
    return support / support.sum(1, keepdims=True), soon.min(0) * (1 - changing)


def outlook_mirror(robot: Robot) -> Mirror | None:
    """The mirror of `Tables.outlook`, or None for a robot that has none."""
    if not (legs := mirrors.joints(robot, leg_joints(robot))):
        return None
    vector, loads, feet = mirrors.VECTOR, mirrors.feet(robot), mirrors.feet(robot, mirrors.VECTOR)
    now = [legs, legs, vector, mirrors.ROTATION, mirrors.SCALAR, loads, vector, vector, feet]
    return Mirror.join([*now, feet, *[loads, vector] * len(PREVIEW_S)])


def feet_travel_m(tables: Tables) -> float:
    """How far the feet move around the root in all, which measures how much there is to learn."""
    feet = tables.bodies_h[..., -tables.clearance.shape[1] :]
    return float(np.linalg.norm(np.diff(feet, axis=0), axis=1).sum())


def leg_joints(robot: Robot) -> list[str]:
    """The names of the joints between the base and the feet."""
    model, legs = robot.model, _leg_dofs(robot)
    return [name for name in robot.joints if legs[model.joint(name).dofadr[0]]]


def _inverse_dynamics(model: mujoco.MjModel, qpos: np.ndarray, qvel: np.ndarray, dt: float) -> np.ndarray:
    """The generalized forces that the motion takes. The first three are the floor's on the robot."""
    qacc = gaussian_filter1d((_ahead(qvel, 1) - _ahead(qvel, -1)) / (2 * dt), _SMOOTH_S / dt, axis=0)
    forces = np.zeros_like(qvel)
    for t, data in enumerate(posed(model, qpos)):
        data.qvel, data.qacc = qvel[t], qacc[t]
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        mujoco.mj_rne(model, data, 1, forces[t])
    return np.asarray(forces + model.dof_armature * qacc)


def _ahead(values: np.ndarray, steps: int) -> np.ndarray:
    return np.asarray(values[(np.arange(len(values)) + steps).clip(0, len(values) - 1)])


def heights(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """Each geom's height above the floor: exact for spheres, and for a box or a capsule that lies level."""
    return np.asarray(data.geom_xpos[:, 2] - np.where(model.geom_size > 0, model.geom_size, np.inf).min(1))


def resting(model: mujoco.MjModel, qpos: np.ndarray) -> np.ndarray:
    """Which bodies the clip has on the floor in or near each frame, (frames, nbody)."""
    down = np.array([heights(model, data) < RESTING_M for data in posed(model, qpos)])
    down &= model.geom_contype > 0
    bodies = down @ (model.geom_bodyid[:, None] == np.arange(model.nbody))
    return np.asarray(maximum_filter1d(bodies, 2 * _RESTING_FRAMES + 1, axis=0))


def cleared(robot: Robot, qpos: np.ndarray, on_floor: np.ndarray) -> np.ndarray:
    """Move the arms just clear of the legs, and of the floor unless `on_floor` has them rest on it.

    Retargeted motion often has them overlap. A policy would lean on that contact, which models get wrong.
    """
    arms, model, data = _Arms(robot), robot.model, mujoco.MjData(robot.model)
    shifts, jacobian = np.zeros((len(qpos), model.nv - 6)), np.zeros((3, model.nv))
    shift = np.zeros(model.nv - 6)
    for t, pose in enumerate(qpos):
        shift *= _KEPT
        for _ in range(6):
            data.qpos = pose
            data.qpos[7:] += shift
            mujoco.mj_kinematics(model, data)
            if not (shortfalls := [x for x in arms.shortfalls(data, on_floor[t]) if x[0] > 0.002]):
                break
            shortfall_m, geom, point, outwards = max(shortfalls, key=lambda x: x[0])
            mujoco.mj_comPos(model, data)
            mujoco.mj_jac(model, data, jacobian, None, point, model.geom_bodyid[geom])
            slope = (outwards @ jacobian * arms.dofs)[6:]
            shift += slope * shortfall_m / (slope @ slope + 1e-3)
        shifts[t] = shift
    return np.concatenate([qpos[:, :7], qpos[:, 7:] + gaussian_filter1d(shifts, _SMOOTH_FRAMES, axis=0)], 1)


class _Arms:
    def __init__(self, robot: Robot) -> None:
        self._model = model = robot.model
        legs = _leg_dofs(robot)
        self.dofs = ~legs & (
            model.body_subtreemass[model.dof_bodyid] < _LIMB_FRACTION * model.body_mass.sum()
        )
        on_arm = np.array([(_moving(model, body) & self.dofs).any() for body in model.geom_bodyid])
        self._hands = np.flatnonzero(on_arm & (model.geom_contype > 0)).tolist()
        pairs = [*zip(model.pair_geom1, model.pair_geom2), *zip(model.pair_geom2, model.pair_geom1)]
        self._pairs = [pair for pair in pairs if on_arm[pair[0]]]

    def shortfalls(
        self, data: mujoco.MjData, on_floor: np.ndarray
    ) -> Iterator[tuple[float, int, np.ndarray, np.ndarray]]:
        """For each gap: by how much it is too small, the arm's geom, its nearest point, and the way out."""
        model = self._model
        for geom, other in self._pairs:
            ends = np.zeros(6)
            gap_m = mujoco.mj_geomDistance(model, data, geom, other, LEG_GAP_M, ends)
            if gap_m < LEG_GAP_M:
                yield LEG_GAP_M - gap_m, geom, ends[:3], (ends[:3] - ends[3:]) / (gap_m or 1.0)
        for geom, height_m in zip(self._hands, heights(model, data)[self._hands]):
            if height_m < FLOOR_GAP_M and not on_floor[model.geom_bodyid[geom]]:
                yield FLOOR_GAP_M - height_m, geom, data.geom_xpos[geom], np.array([0.0, 0.0, 1.0])


def _leg_dofs(robot: Robot) -> np.ndarray:
    """Which degrees of freedom move a foot."""
    model = robot.model
    return np.asarray(np.any([_moving(model, model.body(foot).id) for foot in robot.feet], axis=0))


def _moving(model: mujoco.MjModel, body: int) -> np.ndarray:
    """Which degrees of freedom move it."""
    chain = [body]
    while chain[-1]:
        chain.append(model.body_parentid[chain[-1]])
    return np.isin(model.dof_bodyid, chain)
