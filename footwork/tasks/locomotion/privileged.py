"""What a walking task's critic sees beyond the actor."""

from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.tasks import mirrors
from footwork.tasks.interface import Mirror
from footwork.tasks.locomotion import commands, rewards
from footwork.tasks.task import Privileged


def walking_terms(robot: Robot) -> dict[str, Privileged]:
    return {
        "twist": Privileged(lambda world: world.base_twist_h, commands.MIRROR),
        "climb": Privileged(lambda world: world.sim.body_lin_vel_w[:, world.base, 2:], mirrors.SCALAR),
        "height": Privileged(lambda world: world.base_height[:, None], mirrors.SCALAR),
        "gravity": Privileged(lambda world: world.gravity_b[:, :2], Mirror.signs(1, -1)),
        "clearance": Privileged(lambda world: world.foot_clearance, mirrors.feet(robot)),
        "contact": Privileged(lambda world: world.foot_contact, mirrors.feet(robot)),
        "action_change": Privileged(
            rewards.action_change, mirrors.joints(robot, mirrors.moved_joints(robot))
        ),
        "friction": Privileged(lambda world: world.sim.parameter(Parameter.FRICTION)[:, :1], mirrors.SCALAR),
        "delay": Privileged(lambda world: world.sim.parameter(Parameter.DELAY)[:, None], mirrors.SCALAR),
        "mass": Privileged(
            lambda world: world.sim.parameter(Parameter.BODY_MASS)[:, world.base, None], mirrors.SCALAR
        ),
    }
