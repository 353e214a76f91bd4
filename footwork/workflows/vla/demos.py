"""Recording demonstrations in simulation, as a LeRobot dataset."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from footwork import robots
from footwork.errors import UserError
from footwork.formats.dataset.layout import COMMAND, QPOS, VERSION, Demonstration, Version
from footwork.formats.settings import overrides
from footwork.policies.algorithms.overlap import torch_threads
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.residual import require
from footwork.tasks.task import Task
from footwork.tasks.vision.cameras import render
from footwork.workflows.loading import arm_of, open_for_robot, task_for

log = logging.getLogger(__name__)

DEMONSTRATIONS = 150
BATCH = 25
REST_S = 0.8
"""An episode is cut this long after it was solved for good."""
LEAST_SUCCESS = 0.02
FAIR_TRIAL = 100


@dataclass
class Demonstrated:
    """The result of `demonstrate`."""

    folder: Path
    episodes: int = 0
    tries: int = 0
    steps: int = 0


def demonstrate(
    task: str | Task,
    out: Path | str,
    *,
    episodes: int = DEMONSTRATIONS,
    policy: Path | str | None = None,
    base: Path | str | None = None,
    seed: int = 0,
    image_size: int = 64,
    env: Mapping[str, Any] | None = None,
    robot: Path | str | None = None,
    dataset_version: Version = VERSION,
    base_settings: Mapping[str, Any] | None = None,
) -> Demonstrated:
    """Record the successful episodes of the task's scripted expert, or of `policy`, as a LeRobot dataset.

    With the same seed, a smaller dataset is the start of a larger one.
    """
    from footwork.formats.dataset import write_dataset

    if episodes < 1:
        raise UserError(f"episodes must be at least 1, not {episodes}")
    if isinstance(task, str) and registry.is_external(task):
        from footwork.workflows.vla.gym_demos import record  # Gymnasium is slow to import

        return record(task, Path(out), episodes, policy, base, seed, env or {})
    file = None if policy is None else open_for_robot(policy, task, robot, base_settings)
    if file is not None:
        chosen = task_for(file, task, env, seed, base, robot, None, base_settings)
    elif base is not None:
        raise UserError("--base goes with a residual; give that as --policy")
    else:
        chosen = task_to_record(task, env or {}, robot, seed)
    require(chosen, "demonstrations", "cameras", "instructions", *([] if file else ["expert"]))
    fps = frame_rate(chosen)
    result = Demonstrated(Path(out))
    with torch_threads(1):
        if file is None:
            simulated, expert = Env(chosen, BATCH, seed=seed, auto_reset=False), chosen.expert
            assert expert
            moves = simulated, lambda: simulated.drive(expert(simulated.world)), simulated.reset
        else:
            driven = SimulatedRobots(file, chosen, BATCH, backend=None, seed=seed)
            moves = driven.env, driven.step, driven.reset  # type: ignore[assignment]
        successes = _successes(*moves, (image_size, image_size), episodes, result)
        write_dataset(
            result.folder,
            successes,
            fps=fps,
            arm=arm_of(chosen.robot),
            task=chosen.name,
            version=dataset_version,
        )
    return result


def frame_rate(task: Task) -> int:
    """The task's control rate, which a dataset needs to be a whole number."""
    fps = round(1 / task.control_dt)
    if abs(fps * task.control_dt - 1) > 0.02:
        raise UserError(
            f"{task.name} runs at {1 / task.control_dt:.3g} Hz, and a dataset needs a whole number; "
            "change its `decimation`"
        )
    return fps


def task_to_record(task: str | Task, changes: Mapping[str, Any], robot: Path | str | None, seed: int) -> Task:
    """Build the task that is named, with these changes to its settings. A task object is taken as it is."""
    if isinstance(task, Task):
        if robot:
            raise UserError("a task object has its own robot; leave out `robot`")
        return task
    name, source = registry.named(task), None if robot is None else robots.located(robot)
    settings = overrides.apply(registry.default_settings(name, source), changes)
    return registry.make(name, settings, robot=source, seed=seed)


def _successes(
    env: Env,
    step: Callable[[], object],
    reset: Callable[[], object],
    size: tuple[int, int],
    wanted: int,
    tally: Demonstrated,
) -> Iterator[Demonstration]:
    while True:
        for episode in _one_round(env, step, size):
            tally.tries += 1
            if episode is not None:
                tally.episodes, tally.steps = tally.episodes + 1, tally.steps + len(episode.joint_pos)
                yield episode
            if tally.episodes == wanted:
                return
        if tally.tries >= FAIR_TRIAL and tally.episodes < LEAST_SUCCESS * tally.tries:
            raise UserError(
                f"only {tally.episodes} of {tally.tries} episodes succeeded; "
                "use a better policy or expert, or check the task's `success`"
            )
        log.info("%d of %d episodes", tally.episodes, wanted)
        reset()


def _one_round(env: Env, step: Callable[[], object], size: tuple[int, int]) -> list[Demonstration | None]:
    """An episode of each environment, or None where it failed."""
    task, world, ids = env.task, env.world, torch.arange(env.num_envs)
    assert task.instructions
    instructions, sizes = task.instructions.now(world, ids), dict.fromkeys(task.cameras, size)
    images, rows = [], []
    lengths, succeeded = np.zeros(len(ids), int), np.zeros(len(ids), bool)
    while not lengths.all():
        images.append(render(world, task.cameras, sizes, ids))
        before = env.sensors.joint_pos, env.sim.qpos.clone(), world.command.clone()
        step()
        rows.append((*before, env.joint_target, task.success(world) if task.success else ids < 0))
        if env.ended is not None:  # an environment runs on after its end, which alone counts
            ended = env.ended.ids.numpy(force=True)
            first = lengths[ended] == 0
            lengths[ended[first]] = len(rows)
            succeeded[ended[first]] = env.ended.succeeded.numpy(force=True)[first]
    joint_pos, qpos, command, target, solved = (torch.stack(x, 1).numpy(force=True) for x in zip(*rows))

    def episode(i: int) -> Demonstration:
        unsolved = np.flatnonzero(~solved[i, : lengths[i]]).max(initial=0) + 1
        end = min(unsolved + round(REST_S / task.control_dt), lengths[i])
        frames = {name: np.stack([x[name][i] for x in images[:end]]) for name in sizes}
        extras = {QPOS: qpos[i, :end], COMMAND: command[i, :end]}
        return Demonstration(instructions[i], joint_pos[i, :end], target[i, :end], frames, extras)

    return [episode(i) if succeeded[i] else None for i in range(len(ids))]
