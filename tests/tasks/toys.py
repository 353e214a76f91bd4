"""A small robot and task, whose terms each test swaps for its own."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch

from footwork.errors import UserError
from footwork.robots import Joint, Robot
from footwork.tasks import observations, registry
from footwork.tasks.env import Env
from footwork.tasks.locomotion.walk import rough, walk
from footwork.tasks.task import Privileged, Reward, Task
from footwork.tasks.vision import opengl

BACKENDS = ("mujoco", "lanes")
DT = 0.02
CRAWLER = Robot(
    name="crawler",
    variant="test",
    mjcf=Path(__file__).with_name("crawler.xml"),
    base="trunk",
    joints={"wag": Joint(0.0, 30, 0.3), "right_hip": Joint(0.1, 30, 0.5), "left_hip": Joint(0.1, 30, 0.5)},
    feet=("left_foot", "right_foot"),
    foot_height_m=0.04,
    sides=(("left", "right"),),
)


def scene(robot=CRAWLER):
    spec = robot.spec()
    plane = mujoco.mjtGeom.mjGEOM_PLANE
    spec.worldbody.add_geom(name="ground", type=plane, size=[0, 0, 1], contype=0, conaffinity=1)
    return spec


def standing(world, ids):
    qpos = torch.tensor(world.robot.default_qpos).float().repeat(len(ids), 1)
    return qpos, torch.zeros(len(ids), world.sim.model.nv)


def stirred(world, ids):
    qpos, qvel = standing(world, ids)
    return qpos, world.uniform(-0.3, 0.3, *qvel.shape)


def crawl(robot=CRAWLER, **changes):
    task = Task(
        name="crawl",
        robot=robot,
        model=scene(robot).compile(),
        start=stirred,
        actor={
            "joint_pos": observations.joint_pos(robot),
            "joint_vel": observations.joint_vel(robot),
            "gravity": observations.gravity(),
            "gyro": observations.gyro(),
            "last_action": observations.last_action(robot),
        },
        critic={"age": Privileged(lambda world: world.episode_steps[:, None])},
        rewards={"height": Reward(1.0, lambda world: world.base_height)},
    )
    return replace(task, **changes)


@cache
def built_in(name):
    return registry.make(name)


def make_env(task, count=3, backend="mujoco", threads=1, **options):
    return Env(task, count, backend=backend, threads=threads, **options)


WALKS = [name for name, entry in registry.TASKS.items() if entry.build in (walk, rough)]


def actions(env, steps, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(steps, env.num_envs, env.spaces.action, generator=generator) * 2 - 1


def flat(step):
    """All that a step returned, a row for each environment."""
    flags = torch.stack([step.reward, step.terminated, step.truncated], 1)
    return torch.cat([*step.observations, *step.final, flags], 1)


def rollout(env, steps, seed=0):
    return torch.stack([flat(env.step(action)) for action in actions(env, steps, seed)])


def has_gl():
    try:
        opengl.create_context(8, 8).free()
    except UserError:
        return False
    return True


def need_gl():
    if not has_gl():
        pytest.skip("no OpenGL here: install EGL or OSMesa")


def twitchy():
    """Draws nothing, so that any batch gives the same episodes. Some end in a fall, some in a time-out."""
    return crawl(
        start=standing,
        history=2,
        episode_s=4 * DT,
        terminations={"twitched": lambda world: world.memory.action[:, 0] > 0.7},
        metrics={"height": lambda world: world.base_height},
    )


def twitchy_actions(steps, count):
    return np.random.default_rng(0).uniform(-1, 1, (steps, count, 3)).astype(np.float32)
