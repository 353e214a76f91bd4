"""What the arm's tasks share: the table, the arm's start, and its randomizers."""

import mujoco
import torch
from torch import Tensor

from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.tasks import randomization as terms
from footwork.tasks.controller import Observation
from footwork.tasks.manipulation.arm import GRASP_SITE
from footwork.tasks.manipulation.settings import ArmRandomization
from footwork.tasks.world import World

DECIMATION = 20
FRICTION = 0.8
HARD_CONTACT = {"solref": [0.01, 1], "solimp": [0.98, 0.995, 0.001, 0.5, 2]}
"""MuJoCo's contacts give way in proportion to acceleration, so fingers would sink into a light cube."""


def on_table(robot: Robot) -> mujoco.MjSpec:
    return add_table(robot.spec())


def add_table(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """The table is the plane z = 0, and the base's frame is the world's."""
    table = spec.worldbody.add_geom(
        name="table",
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=[0, 0, 1],
        contype=0,
        conaffinity=1,
        **HARD_CONTACT,
    )
    table.friction[0], table.rgba = FRICTION, [0.42, 0.39, 0.35, 1]
    return spec


def near_default(world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
    """The arm's joints come first in qpos."""
    model, count, joints = world.sim.model, len(ids), len(world.robot.joints)
    qpos = world.tensor(model.qpos0).repeat(count, 1)
    qpos[:, :joints] = torch.tensor(world.robot.default_qpos, device=world.device) + world.uniform(
        -0.1, 0.1, count, joints
    )
    return qpos, qpos.new_zeros(count, model.nv)


def pull() -> Observation:
    """How far each target is from its joint, which is what the servo's torque follows."""
    return Observation(lambda sensors, memory: memory.target - sensors.joint_pos)


def arm_randomizers(robot: Robot, r: ArmRandomization) -> dict[str, terms.Randomizer]:
    hand = robot.model.body(robot.model.site(GRASP_SITE).bodyid[0]).name
    return {
        "link_mass": terms.Scale(Parameter.BODY_MASS, r.link_mass),
        "payload": terms.Shift(Parameter.BODY_MASS, r.payload_kg, hand),
        "kp": terms.Scale(Parameter.KP, r.kp, shared=True),
        "kd": terms.Scale(Parameter.KD, r.kd),
        "strength": terms.Scale(Parameter.STRENGTH, r.strength, shared=True),
        "armature": terms.Scale(Parameter.ARMATURE, r.armature),
        "damping": terms.Scale(Parameter.DAMPING, r.damping),
        "joint_friction": terms.Scale(Parameter.JOINT_FRICTION, r.joint_friction),
        "action_delay": terms.ActionDelay(r.action_delay_s),
        "encoder_offset": terms.EncoderOffset(r.encoder_offset_rad),
        "joint_pos_error": terms.SensorError("joint_pos", r.joint_pos_noise),
    }
