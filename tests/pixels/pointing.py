"""A user's task with cameras: an arm turns its shoulder towards a ball, which a sensor of its own reports."""

from pathlib import Path

import torch

from footwork.robots import Joint, Robot
from footwork.tasks import observations
from footwork.tasks.controller import Actions
from footwork.tasks.objects import Objects
from footwork.tasks.randomization import SensorError
from footwork.tasks.sensing import Sensor
from footwork.tasks.task import Reward, Task
from footwork.tasks.vision.renderer import Mount

JOINTS = {"shoulder": Joint(0.0, 20.0, 0.15), "elbow": Joint(0.0, 20.0, 0.1)}
BALL = Objects(("ball",))


def scene(spec):
    spec.option.gravity = [0, 0, 0]
    ball = spec.worldbody.add_body(name="ball", pos=[0.55, 0, 0])
    ball.add_freejoint()
    ball.add_geom(fromto=[0, 0, -0.01, 0, 0, 0.01], size=[0.05, 0, 0], rgba=[1, 0, 0, 1])


def start(world, ids):
    qpos = world.tensor(world.sim.model.qpos0).repeat(len(ids), 1)
    qpos[:, 3] = world.uniform(-0.3, 0.3, len(ids))
    return qpos, torch.zeros(len(ids), 8)


def bearing(world):
    x, y, _ = BALL.pos(world)[:, 0].unbind(1)
    return torch.atan2(y, x - 0.1)[:, None]


def make():
    robot = Robot("arm", "test", Path(__file__).with_name("arm.xml"), "base", JOINTS)
    return Task(
        name="point",
        robot=robot,
        actions=Actions(relative=True),
        episode_s=0.2,
        scene=scene,
        start=start,
        actor={"target": observations.last_target(robot), "ball": observations.reading("bearing")},
        sensors={"bearing": Sensor(bearing, "The ball's bearing from the shoulder, in radians")},
        randomizers={"bearing_error": SensorError("bearing", 0.01)},
        rewards={"near": Reward(1.0, lambda world: 1 - (bearing(world)[:, 0] - world.joint_pos[:, 0]).abs())},
        objects=BALL,
        backend="mujoco",
        cameras={
            "top": Mount("world", (0.4, 0, 1), (0.4, 0, 0), (1, 0, 0), 50),
            "side": Mount("world", (0.5, -1, 0.2), (0.5, 0, 0), (0, 0, 1), 50),
        },
    )


def guide(joint_pos, bearing):
    """Joint targets that turn the shoulder to the ball."""
    joint_pos[:, :1] = bearing
    return joint_pos
