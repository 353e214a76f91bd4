"""Walking with the whole body: a humanoid's waist and arms."""

from dataclasses import replace

from torch import Tensor

from footwork.errors import UserError
from footwork.robots import Robot
from footwork.tasks.locomotion.gait import bodies_b, feet_b
from footwork.tasks.task import Term
from footwork.tasks.world import World

MAX_SCALE_RAD = 0.7
SWING = 0.6
"""How far the hands part, forward and back, for each metre that the feet do."""


def unlocked(robot: Robot) -> Robot:
    """Return the robot with actions on the joints that it holds still, but for its wrists.

    A full action asks for a joint's whole torque, so that a stiff waist moves little and an arm far.
    """
    scales = (robot.effort_limit / robot.kp.clip(min=1e-9)).clip(max=MAX_SCALE_RAD).round(2)
    joints = {
        name: joint
        if joint.action_scale or "wrist" in name.lower()
        else replace(joint, action_scale=float(x))
        for (name, joint), x in zip(robot.joints.items(), scales)
    }
    return replace(robot, joints=joints)


def hands(robot: Robot) -> list[str]:
    """Name the last link of each arm, in the order of the feet on their sides."""
    model, legs = robot.model, set()
    for body in (model.body(foot).id for foot in robot.feet):
        while body:
            legs.add(body)
            body = model.body_parentid[body]
    arms = [model.body(i).name for i in model.jnt_bodyid[robot.joint_ids] if i not in legs]
    sideways_m = bodies_b(robot, arms)[:, 1]
    sides = [[x for x, y in zip(arms, sideways_m) if y / foot_y > 0.5] for foot_y in feet_b(robot)[:, 1]]
    if len(sides) != 2 or not all(sides):
        raise UserError(f"{robot.name} has no two arms and two feet; set rewards.arm_swing to 0")
    return [side[-1] for side in sides]


def arm_swing(robot: Robot) -> Term:
    """Metres by which the hands miss swinging against the legs, which cancels the legs' twist."""
    names = hands(robot)

    def term(world: World) -> Tensor:
        first, second = (world.sim.body_pos_w[:, world.sim.model.body(name).id] for name in names)
        (cos, sin), feet = world.heading, world.foot_pos_w
        miss_w = first - second + SWING * (feet[:, 0] - feet[:, 1])
        return (cos * miss_w[:, 0] + sin * miss_w[:, 1]).abs()

    return term
