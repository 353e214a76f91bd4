"""A user's task: stack the red cube on the blue one. It has no commands."""

from dataclasses import replace

import mujoco
import torch

from footwork import robots
from footwork.formats.settings import Settings
from footwork.tasks import observations
from footwork.tasks.controller import Actions
from footwork.tasks.end_effector import Kinematics
from footwork.tasks.end_effector_actions import end_effector_deltas
from footwork.tasks.manipulation import table
from footwork.tasks.objects import Objects
from footwork.tasks.task import Instructions, Reward, Task
from footwork.tasks.vision.renderer import Mount

SIDE_M, TEXT = 0.025, "stack the red cube on the blue one"
CUBES = Objects(("red", "blue"), symmetry=4)


class StackSettings(Settings):
    episode_s: float = 5.0


def scene(spec):
    table.add_table(spec)
    for name, y, rgba in (("red", -0.05, [0.9, 0.1, 0.1, 1]), ("blue", 0.05, [0.1, 0.2, 0.9, 1])):
        body = spec.worldbody.add_body(name=name, pos=[0.22, y, SIDE_M / 2])
        body.add_freejoint()
        shape = {"type": mujoco.mjtGeom.mjGEOM_BOX, "size": [SIDE_M / 2] * 3}
        body.add_geom(mass=0.015, rgba=rgba, **shape, **table.HARD_CONTACT)


def start(world, ids):
    qpos, qvel = table.near_default(world, ids)
    qpos[:, [6, 7, 13, 14]] += world.uniform(-0.02, 0.02, len(ids), 4)
    return qpos, qvel


def error_m(world):
    red, blue = CUBES.pos(world).unbind(1)
    return (red - blue - world.tensor([0, 0, SIDE_M])).norm(dim=1)


def expert(world, arm):
    """Waypoints by the clock, followed by inverse kinematics with the fingers pointing down."""
    (red, blue), tip = CUBES.pos(world).unbind(1), arm.end_effector(world.joint_pos)
    beside, over = red - 0.008 * tip.axes[..., 0], blue + tip.pos - red
    # From each step on: the goal, the height above it, and the gripper's angle.
    plan = [(0, beside, 0.05, 0.5), (7, beside, 0, 0.5), (14, tip.pos, 0, -0.1), (18, tip.pos, 0.02, -0.1)]
    plan += [
        (23, over, 0.05, -0.1),
        (32, over, SIDE_M, -0.1),
        (39, tip.pos, 0, 0.5),
        (43, tip.pos, 0.01, 0.5),
    ]
    _, goal, height, gripper = [row for row in plan if row[0] <= world.episode_steps[0]][-1]
    move = (0.5 * (goal + world.tensor([0, 0, height]) - tip.pos)).clamp(-0.015, 0.015)
    turn = torch.linalg.cross(tip.axes[..., 2], world.tensor([[0, 0, 1]]))
    turn[:, 2] = -tip.axes[:, 1, 0]
    weights = world.tensor([1] * 3 + [0.05] * 3)[:, None]
    wanted = weights * torch.cat([move, 0.5 * turn], 1)[..., None]
    target = torch.where(world.memory.begun > 0.5, world.memory.target, world.joint_pos)
    target[:, arm.joints] += ((weights * arm.jacobian(world.joint_pos)).pinverse() @ wanted)[..., 0]
    target[:, -1] += (gripper - target[:, -1]).clamp(-0.3, 0.3)
    return target


def make(settings=StackSettings()):  # noqa: B008
    robot = robots.load("so101")
    arm = Kinematics(robot, "grasp")
    return Task(
        name="stack",
        robot=robot,
        scene=scene,
        start=start,
        actor={"joint_pos": observations.joint_pos(robot), "cubes": CUBES.observation(arm)},
        rewards={"near": Reward(1.0, lambda world: 1 - (error_m(world) / 0.05).tanh())},
        success=lambda world: error_m(world) < 0.01,
        actions=end_effector_deltas(robot, "grasp", "gripper"),
        decimation=20,
        episode_s=settings.episode_s,
        end_effector="grasp",
        objects=CUBES,
        sensors=CUBES.sensors,
        cameras={"top": Mount("world", (0.4, 0, 0.3), (0.22, 0, 0), (0, 0, 1), 45)},
        instructions=Instructions(lambda world, ids: [TEXT] * len(ids), (TEXT,)),
        expert=lambda world: expert(world, arm),
    )


def bare():
    """The same with no objects, end effector or `success`, and episodes that a truncation ends."""
    task = make()
    return replace(
        task,
        actor={"joint_vel": observations.joint_vel(task.robot)},
        actions=Actions(relative=True),
        truncations={"early": lambda world: world.episode_steps >= 3 + torch.arange(world.num_envs) % 2},
        **dict.fromkeys(("objects", "end_effector", "success")),
        sensors={},
    )
