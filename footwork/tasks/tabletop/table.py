"""The table, and how an arm starts on it."""

import mujoco
from torch import Tensor

from footwork.robots import Robot
from footwork.tasks.world import World

CONTROL_DT = 0.1
FRICTION = 0.8
HARD_CONTACT = {"solref": [0.01, 1], "solimp": [0.98, 0.995, 0.001, 0.5, 2]}
"""MuJoCo's contacts give way in proportion to acceleration, so fingers would sink into a light cube."""


def add_table(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Add the table, which is the plane z = 0."""
    plane = {"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": [0, 0, 1]}
    table = spec.worldbody.add_geom(name="table", contype=0, conaffinity=1, **plane, **HARD_CONTACT)
    table.friction[0], table.rgba = FRICTION, [0.42, 0.39, 0.35, 1]
    return spec


def scene(spec: mujoco.MjSpec) -> None:
    """The scene of an arm on an empty table."""
    add_table(spec)


def decimation(robot: Robot) -> int:
    """The physics steps in a control step."""
    return round(CONTROL_DT / float(robot.model.opt.timestep))


def near_default(world: World, ids: Tensor, spread_rad: float = 0.1) -> tuple[Tensor, Tensor]:
    """The initial state: each hinge within `spread_rad` of the default pose. The arm comes first in qpos."""
    robot, model, count = world.robot, world.sim.model, len(ids)
    qpos = world.tensor([*robot.default_qpos, *model.qpos0[robot.model.nq :]]).repeat(count, 1)
    turned = robot.joint_ids[robot.model.jnt_type[robot.joint_ids] == mujoco.mjtJoint.mjJNT_HINGE]
    for offset, at in zip(world.uniform(-spread_rad, spread_rad, count, len(turned)).unbind(1), turned):
        qpos[:, model.jnt_qposadr[at]] += offset
    place_followers(model, qpos)
    return qpos, qpos.new_zeros(count, model.nv)


def place_followers(model: mujoco.MjModel, qpos: Tensor) -> None:
    """Set the joints that mimic others, such as a second finger, in (N, nq)."""
    for i in range(model.neq):
        if model.eq_type[i] == mujoco.mjtEq.mjEQ_JOINT and model.eq_obj2id[i] >= 0:
            follower, leader = model.jnt_qposadr[[model.eq_obj1id[i], model.eq_obj2id[i]]]
            moved, total = qpos[:, leader] - float(model.qpos0[leader]), 0 * qpos[:, leader]
            for factor in model.eq_data[i, 4::-1].tolist():
                total = total * moved + factor
            qpos[:, follower] = total + float(model.qpos0[follower])
