"""The lane engine against `mujoco.batch`, on states from walking policies: python benchmarks/physics.py

Both sides step the task's own model, with its tolerance and its randomized parameters, for one control period
from the same states. Lanes is timed through its public `step`; MuJoCo as one call, with no Python between its
steps. That leaves out the motor model on both sides. Repeats are interleaved, and their medians compared.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import tyro
from mujoco.batch import Batch
from rich.console import Console
from rich.table import Table
from torch import Tensor

from footwork import physics
from footwork.formats.policy_file import PolicyFile
from footwork.physics import Parameter, Simulator
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks import registry
from footwork.tasks.task import Task

TARGETS = {"go2-walk": 8, "g1-walk": 6, "go2-rough": 6}
SETTLING_STEPS, STEPS_APART = 50, 7

Frame = dict[str, Tensor]
"""A snapshot, with the control that the policy gave next."""


@dataclass(frozen=True)
class Settings:
    tasks: tuple[str, ...] = tuple(TARGETS)
    policies: Path = Path(physics.__file__).parents[1] / "assets" / "policies"
    """The folder of <task>.onnx."""
    envs: int = 1024
    threads: tuple[int, ...] = (1, 2)
    sizes: tuple[int, ...] = (1024, 2048, 4096, 10240)
    """The batch sizes at which to time lanes alone."""
    repeats: int = 15
    """Each is from another moment of the walk."""


def record(task: Task, policy: Path, settings: Settings) -> list[Frame]:
    robots = SimulatedRobots(PolicyFile(policy), task, settings.envs, backend="lanes", seed=0)
    sim, frames = robots.env.sim, []
    for step in range(SETTLING_STEPS + STEPS_APART * settings.repeats):
        before = sim.snapshot()
        robots.step()
        if step >= SETTLING_STEPS and (step - SETTLING_STEPS) % STEPS_APART == 0:
            plain = {"past_ctrl": before["past_ctrl"][:, :0], Parameter.DELAY: torch.zeros(settings.envs)}
            frames.append(before | plain | {"ctrl": sim.snapshot()["ctrl"]})
        if robots.env.ended is not None:
            robots.reset(robots.env.ended.ids)
    return frames


def seconds(work: Callable[..., None], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def time_lanes(sim: Simulator, frame: Frame, substeps: int) -> float:
    sim.restore(frame)
    sim.step(frame["ctrl"], substeps)  # brings derived constants up to date
    sim.set_state(frame["qpos"], frame["qvel"])
    return seconds(sim.step, frame["ctrl"], substeps)


def time_mujoco(task: Task, frame: Frame, threads: int) -> tuple[float, np.ndarray]:
    """Also returns qvel. The batch has no outputs bound, and starts warm, as it would in a rollout."""
    values, model = {name: x.numpy() for name, x in frame.items()}, task.model
    batch, strength = Batch(model, len(values["qpos"]), threads), values[Parameter.STRENGTH]
    for name in ("body_mass", "body_ipos", "body_inertia", "dof_armature", "dof_damping", "dof_frictionloss"):
        batch.expand(name)[:] = values[name]
    batch.expand("geom_friction")[..., 0] = values[Parameter.FRICTION]
    batch.expand("actuator_gainprm")[..., 0] = strength * values[Parameter.KP]
    batch.expand("actuator_biasprm")[..., 1] = -strength * values[Parameter.KP]
    batch.expand("actuator_biasprm")[..., 2] = -strength * values[Parameter.KD]
    batch.expand("actuator_forcerange")[:] = strength[..., None] * model.actuator_forcerange
    batch.set_const()
    for _ in range(2):  # the first is not counted, as for lanes
        for name in ("qpos", "qvel", "qacc_warmstart", "ctrl", "xfrc_applied"):
            batch.bind(name)[:] = values[name]
        taken = seconds(batch.step, None, task.substeps)
    return taken, batch.bind("qvel").copy()


def compare(task: Task, frames: list[Frame], threads: int) -> list[str]:
    count = len(frames[0]["qpos"])
    lanes, times, errors = physics.create("lanes", task.model, count, threads), [], []
    for frame in frames:
        ours, (theirs, qvel) = time_lanes(lanes, frame, task.substeps), time_mujoco(task, frame, threads)
        times.append((ours, theirs))
        errors.append(np.abs(lanes.qvel.numpy() - qvel).max(1))
    ours, theirs = np.median(times, axis=0) * 1e6 / count / task.substeps
    return [
        *(
            task.name,
            str(threads),
            f"{ours:.2f}",
            f"{theirs:.2f}",
            f"{theirs / ours:.1f}",
            str(TARGETS.get(task.name, "")),
        ),
        *(f"{error:.0e}" for error in np.quantile(errors, [0.5, 0.99])),
    ]


def scaling(task: Task, frames: list[Frame], sizes: tuple[int, ...], threads: int) -> list[str]:
    sims, times = [physics.create("lanes", task.model, size, threads) for size in sizes], []
    for frame in frames:
        for sim in sims:
            rows = torch.arange(sim.num_envs) % len(frame["qpos"])
            times.append(time_lanes(sim, {name: x[rows] for name, x in frame.items()}, task.substeps))
    costs = np.median(np.reshape(times, (-1, len(sizes))), axis=0) * 1e6 / sizes / task.substeps
    return [task.name, str(threads), *(f"{cost:.2f}" for cost in costs), f"{costs[-1] / costs[0]:.2f}"]


def main(settings: Settings) -> None:
    torch.set_num_threads(1)
    console = Console()
    ratios = Table(
        *("task", "threads", "lanes", "mujoco", "ratio", "target", "median error", "99th"),
        title=f"Microseconds for a physics step of one of {settings.envs:,} environments; qvel error",
    )
    costs = Table(
        *("task", "threads", *(f"{size:,}" for size in settings.sizes), "last / first"),
        title="The same for lanes, by the number of environments",
    )
    for name in settings.tasks:
        policy = settings.policies / f"{name}.onnx"
        if name not in registry.TASKS or not policy.is_file():
            console.print(f"skipped {name}: no such task, or no policy for it")
            continue
        task = registry.make(name)
        frames = record(task, policy, settings)
        for threads in settings.threads:
            ratios.add_row(*compare(task, frames, threads))
            costs.add_row(*scaling(task, frames, settings.sizes, threads))
    console.print(ratios, costs)


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
