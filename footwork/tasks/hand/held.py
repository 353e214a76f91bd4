"""An object in the hand: its scene, its initial state, and its true state for rewards and the critic."""

import math
from typing import NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.tasks import rotations
from footwork.tasks.task import Privileged, Scene
from footwork.tasks.world import World, selection

OBJECT = "object"
CRADLE_SITE = "cradle"
SHAPES = {"ball": (mujoco.mjtGeom.mjGEOM_SPHERE, 0.037), "cube": (mujoco.mjtGeom.mjGEOM_BOX, 0.03)}
"""Each shape's geom type, and its radius or half its side in metres."""
MASS_KG = 0.08
FRICTION = 0.3
DROPPED_M = 0.075
"""This far from the middle of the cradle, the object has left the hand."""
_CONTACT = {"solref": [0.02, 1], "solimp": [0.95, 0.99, 0.001, 0.5, 2]}
_STRIPES = (([1, 1, 0, 0], [0.1, 0.3, 0.8, 1]), ([1, 0, 1, 0], [0.97, 0.97, 0.95, 1]))
"""Orientations and colours. Without them, a turning ball would look still."""


def object_scene(robot: Robot, shape: str) -> Scene:
    """A scene with a ball or a cube that lies on the robot's site `cradle`, and a bench to look at."""
    if mujoco.mj_name2id(robot.model, mujoco.mjtObj.mjOBJ_SITE, CRADLE_SITE) < 0:
        raise UserError(f"{robot.name} is not a hand: it has no site {CRADLE_SITE!r} on its palm")
    return lambda spec: _add_object(spec, robot, shape)


def _add_object(spec: mujoco.MjSpec, robot: Robot, shape: str) -> None:
    """The object is the last body, which the terms rely on."""
    data, flat, (kind, half_m) = mujoco.MjData(robot.model), np.zeros(4), SHAPES[shape]
    mujoco.mj_kinematics(robot.model, data)
    cradle_w, up_w = data.site(CRADLE_SITE).xpos, data.site(CRADLE_SITE).xmat[2::3]
    mujoco.mju_quatZ2Vec(flat, up_w)
    visual_only = {"contype": 0, "conaffinity": 0, "density": 0}
    bench = {"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": [0, 0, 1], "pos": [0, 0, cradle_w[2] - 0.15]}
    spec.worldbody.add_geom(name="bench", rgba=[0.42, 0.39, 0.35, 1], **bench, **visual_only)

    body = spec.worldbody.add_body(name=OBJECT, pos=cradle_w + half_m * up_w, quat=flat)
    body.add_freejoint()
    body.simple = False  # or its centre of mass could not be moved
    solid = {"type": kind, "size": [half_m] * 3, "mass": MASS_KG}
    body.add_geom(name=OBJECT, rgba=[0.95, 0.55, 0.1, 1], **solid, **_CONTACT).friction[0] = FRICTION
    wide, thin = 1.012 * half_m, 0.1 * half_m
    for quat, rgba in _STRIPES:
        stripe = {"type": kind, "size": [wide, wide, thin]}
        if shape == "ball":
            stripe = {"type": mujoco.mjtGeom.mjGEOM_CYLINDER, "size": [wide, thin, 0]}
        body.add_geom(quat=quat, rgba=rgba, **stripe, **visual_only)


def half_size_m(world: World) -> Tensor:
    """The ball's radius or half the cube's side, (N,)."""
    return world.sim.parameter(Parameter.GEOM_SIZE)[:, world.sim.model.geom(OBJECT).id, 0]


def _resting_w(world: World) -> Tensor:
    """The centre of an object of this size that lies in the cradle, (N, 3)."""

    def line() -> tuple[Tensor, Tensor]:
        body, up_w = world.sim.model.body(OBJECT), np.zeros(3)
        mujoco.mju_rotVecQuat(up_w, np.array([0.0, 0.0, 1.0]), body.quat)
        return world.tensor(body.pos - world.sim.model.geom(OBJECT).size[0] * up_w), world.tensor(up_w)

    cradle_w, up_w = world.constant("cradle", line)
    return cradle_w + half_size_m(world)[:, None] * up_w


def on_the_palm(world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
    """An initial state with the object on the palm, a few millimetres off and at any yaw."""
    model, robot, count = world.sim.model, world.robot, len(ids)
    qpos = world.tensor(model.qpos0).repeat(count, 1)
    pose = world.tensor(robot.default_joint_pos) + world.uniform(-0.08, 0.08, count, len(robot.joints))
    joints = world.constant("joint_qpos", lambda: selection(model.jnt_qposadr[world.joint_ids], world.device))
    qpos[:, joints] = pose
    qpos[:, -7:-4] = _resting_w(world)[ids] + world.uniform(-0.005, 0.005, count, 3) * world.tensor([1, 1, 0])
    qpos[:, -5] += 0.005
    half_turn, (w, x, y, z) = world.uniform(0, math.pi, count, 1), model.qpos0[-4:].tolist()
    flat, reversed_ = world.tensor([[w, x, y, z], [-z, y, -x, w]])
    qpos[:, -4:] = half_turn.cos() * flat + half_turn.sin() * reversed_
    return qpos, qpos.new_zeros(count, model.nv)


def offset_w(world: World) -> Tensor:
    """The object's position relative to its place in the cradle, (N, 3)."""
    return world.derived("object_offset", lambda: world.sim.body_pos_w[:, -1] - _resting_w(world))


def dropped(world: World) -> Tensor:
    """Termination for an object that has left the hand."""
    return world.derived("dropped", lambda: offset_w(world).norm(dim=1) > DROPPED_M)


class Turning(NamedTuple):
    """The object's angular velocity, and how far it has turned."""

    rate_w: Tensor
    """(N, 3), in rad/s, over the last control step."""
    total_rad: Tensor
    """(N,), about the vertical, since the episode began."""


def turning(world: World) -> Turning:
    """The object's rotation by finite differences, since a sampled velocity would reward shaking."""

    def work_out() -> Turning:
        now, before = world.sim.qpos[:, -4:], world.buffer("object_quat", 4, episodic=True)
        (w, v), (w0, v0) = now.split([1, 3], 1), before.split([1, 3], 1)
        # Twice the vector part of now / before. It is 0 in the first step, which has no `before`.
        turn = 2 * (w0 * v - w * v0 + torch.linalg.cross(v0, v)) * (now * before).sum(1, keepdim=True).sign()
        before.copy_(now)
        return Turning(turn / world.control_dt, world.buffer("turned", episodic=True).add_(turn[:, 2]))

    return world.derived("turning", work_out)


def privileged_terms(shape: str) -> dict[str, Privileged]:
    """The critic's privileged observations of the object."""
    terms = {"motion": Privileged(_motion), "build": Privileged(_properties)}
    return terms | {"faces": Privileged(_faces)} if shape == "cube" else terms


def _motion(world: World) -> Tensor:
    sim = world.sim
    speeds = [sim.body_lin_vel_w[:, -1].clamp(-0.2, 0.2), sim.body_ang_vel_w[:, -1].clamp(-4, 4)]
    return torch.cat([offset_w(world), *speeds], 1)


def _properties(world: World) -> Tensor:
    mass = world.sim.parameter(Parameter.BODY_MASS)[:, -1]
    friction = world.sim.parameter(Parameter.FRICTION)[:, world.sim.model.geom(OBJECT).id]
    return torch.stack([half_size_m(world), mass, friction], 1)


def _faces(world: World) -> Tensor:
    """A cube's orientation, the same for each of its 24 symmetric poses: fourth powers of its axes."""
    quat = world.sim.body_quat_w[:, -1, None].expand(-1, 3, -1)
    x, y, z = rotations.to_body(quat, torch.eye(3, device=world.device).expand(len(quat), 3, 3)).unbind(1)
    xx, yy, zz = x * x, y * y, z * z
    return torch.stack([xx * yy, x * y * (xx - yy), zz * x * z, zz * y * z, zz * zz], 1).sum(2)
