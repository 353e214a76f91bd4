"""What the arm's tasks share: the table, the arm, its initial state and its domain randomization."""

import mujoco
from torch import Tensor

from footwork.errors import UserError
from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.tasks import randomization as terms
from footwork.tasks.end_effector import Kinematics
from footwork.tasks.manipulation.settings import ArmRandomization
from footwork.tasks.world import World

GRASP_SITE = "grasp"
"""The end effector, between the fingertips. The fingers point along its -z, and open along its x."""
DECIMATION = 20
FRICTION = 0.8
HARD_CONTACT = {"solref": [0.01, 1], "solimp": [0.98, 0.995, 0.001, 0.5, 2]}
"""MuJoCo's contacts give way in proportion to acceleration, so fingers would sink into a light cube."""


class Arm(Kinematics):
    """The kinematics of an arm whose end effector is the site `grasp`. Its last joint is its gripper."""

    def __init__(self, robot: Robot) -> None:
        if mujoco.mj_name2id(robot.model, mujoco.mjtObj.mjOBJ_SITE, GRASP_SITE) < 0:
            raise UserError(f"{robot.name} is not an arm: it has no site {GRASP_SITE!r} between its fingers")
        super().__init__(robot, GRASP_SITE)


def scene(spec: mujoco.MjSpec) -> None:
    """The scene of an arm on an empty table."""
    add_table(spec)


def add_table(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Add the table, which is the plane z = 0."""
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
    """The initial state: within 0.1 rad of the default pose. The arm's joints come first in qpos."""
    model, count, joints = world.sim.model, len(ids), len(world.robot.joints)
    qpos = world.tensor(model.qpos0).repeat(count, 1)
    qpos[:, :joints] = world.tensor(world.robot.default_qpos) + world.uniform(-0.1, 0.1, count, joints)
    return qpos, qpos.new_zeros(count, model.nv)


def arm_randomizers(robot: Robot, r: ArmRandomization) -> dict[str, terms.Randomizer]:
    """The domain randomization of an arm's links, servos and encoders."""
    gripper = robot.model.body(robot.model.site(GRASP_SITE).bodyid[0]).name
    return {
        "link_mass": terms.Scale(Parameter.BODY_MASS, r.link_mass),
        "payload": terms.Shift(Parameter.BODY_MASS, r.payload_kg, gripper),
        **terms.motor_randomizers(r, shared_kp=True),
    }
