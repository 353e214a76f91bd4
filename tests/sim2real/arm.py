"""A small task outside the registry: an arm turns its shoulder to a commanded angle."""

from dataclasses import replace
from pathlib import Path

import torch

from footwork.policies import LEARNERS
from footwork.policies.networks.symmetry import Layout
from footwork.robots import Joint, Robot
from footwork.tasks import observations
from footwork.tasks.controller import Actions
from footwork.tasks.env import Env
from footwork.tasks.task import Reward, Task

MJCF = Path(__file__).with_name("arm.xml")
JOINTS = {"shoulder": Joint(0.1, 20.0, 0.15), "elbow": Joint(-0.2, 21.0, 0.1), "wrist": Joint(0.3, 22.0, 0.0)}
SMALL = {
    "ppo": {"horizon": 4, "critic_hidden_sizes": [8]},
    "sac": {"warmup": 4, "sequence": 2, "n_step": 1, "batch": 16, "reuse": 2, "critic_hidden_sizes": [8]},
    "td3": {"warmup": 4, "sequence": 2, "n_step": 1, "batch": 16, "reuse": 2, "critic_hidden_sizes": [8]},
    "distill": {"horizon": 4, "teacher_share": 0.3, "teacher": {"horizon": 4, "critic_hidden_sizes": [8]}},
}
SMALL["sac"]["buffer_size"] = SMALL["td3"]["buffer_size"] = 128


class Angle:
    @property
    def ranges(self):
        return {"angle": (-1.0, 1.0)}

    def reset(self, world, ids):
        world.command[ids] = world.uniform(-1, 1, len(ids), 1)

    def step(self, world):
        pass

    def achieved(self, world):
        return world.joint_pos[:, :1]


def error(world):
    return (world.joint_pos[:, 0] - world.command[:, 0]).abs()


def reach(joints=JOINTS, **changes):
    robot = Robot("arm", "test", MJCF, "base", joints)
    task = Task(
        name="reach",
        robot=robot,
        model=robot.model,
        start=lambda world, ids: (world.uniform(-0.5, 0.5, len(ids), 3), torch.zeros(len(ids), 3)),
        actor={
            "joint_pos": observations.joint_pos(robot),
            "last_target": observations.last_target(robot),
            "command": observations.command(),
        },
        rewards={"near": Reward(1.0, lambda world: 1 - error(world))},
        metrics={"error": error},
        commands=Angle(),
        actions=Actions(relative=True),
        episode_s=0.2,
    )
    return replace(task, **changes)


def small_env(task, count=4):
    return Env(task, count, backend="mujoco", threads=1)


def lively_actor(task, algo="ppo", kind="mlp", gain=30.0):
    """An untrained actor whose actions are large enough to tell apart."""
    learner, env = LEARNERS[algo], small_env(task, 32)
    settings = learner.Settings(network={"kind": kind, "hidden_sizes": (16,), "memory": 8})
    layout = Layout.of(env.spaces, settings.symmetry)
    actor = learner.build_actor(settings, layout, torch.Generator().manual_seed(0)).requires_grad_(False)
    actor.normalizer.update(env.observations.actor)
    actor.gain = gain
    return actor.eval()
