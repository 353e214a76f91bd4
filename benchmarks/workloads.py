"""States to time the physics on: robots at work under their shipped policies, and Gymnasium's models."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gymnasium
import mujoco
import torch
from torch import Tensor

from footwork import physics
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile
from footwork.physics import Parameter, Simulator
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks import registry
from footwork.tasks.env import Env

GYMNASIUM = {"ant": 5, "half_cheetah": 5}
"""With the physics steps in a control period."""
SETTLING_STEPS, STEPS_APART = 20, 7

Frame = dict[str, Tensor]
"""A snapshot, with the control that came next."""


class Workload(NamedTuple):
    model: mujoco.MjModel
    substeps: int
    frames: list[Frame]


def record(name: str, envs: int, count: int) -> Workload:
    if name in GYMNASIUM:
        return _flailing(name, envs, count)
    task = registry.make(name)
    if expert := task.expert:
        env = Env(task, envs, backend="lanes", seed=0)
        frames = _frames(env.sim, lambda: env.drive(expert(env.world)), count)
        return Workload(task.model, task.decimation, frames)
    robots = SimulatedRobots(PolicyFile(find_policy(name)), task, envs, backend="lanes", seed=0)

    def step() -> None:
        robots.step()
        if robots.env.ended is not None:
            robots.reset(robots.env.ended.ids)

    return Workload(task.model, task.decimation, _frames(robots.env.sim, step, count))


def _flailing(name: str, envs: int, count: int) -> Workload:
    """Under random controls, as at the start of training."""
    model = mujoco.MjModel.from_xml_path(
        str(Path(gymnasium.__file__).parent / f"envs/mujoco/assets/{name}.xml")
    )
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    sim, generator = physics.create("lanes", model, envs), torch.Generator().manual_seed(0)

    def step() -> None:
        sim.step(2 * torch.rand(envs, model.nu, generator=generator) - 1, GYMNASIUM[name])

    return Workload(model, GYMNASIUM[name], _frames(sim, step, count))


def _frames(sim: Simulator, step: Callable[[], object], count: int) -> list[Frame]:
    """Without delays, since MuJoCo is timed without the motor model."""
    frames = []
    for i in range(SETTLING_STEPS + STEPS_APART * (count - 1) + 1):
        kept = i >= SETTLING_STEPS and (i - SETTLING_STEPS) % STEPS_APART == 0
        before = sim.snapshot() if kept else None
        step()
        if before:
            plain = {"past_ctrl": before["past_ctrl"][:, :0], Parameter.DELAY: torch.zeros(sim.num_envs)}
            frames.append(before | plain | {"ctrl": sim.snapshot()["ctrl"]})
    return frames
