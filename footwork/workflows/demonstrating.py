"""Recording demonstrations in simulation."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from footwork.errors import UserError
from footwork.formats import overrides
from footwork.formats.demonstration import COMMAND, QPOS, Demonstration
from footwork.policies.threads import torch_threads
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.task import Task
from footwork.tasks.vision.cameras import photograph
from footwork.workflows.policy_source import open_file, task_for
from footwork.workflows.recipes import DEMONSTRATIONS
from footwork.workflows.residuals import arm_of

log = logging.getLogger(__name__)

BATCH = 25
REST_S = 0.8
"""An episode is cut this long after it was solved for good."""
LEAST_SUCCESS = 0.02
FAIR_TRIAL = 100


@dataclass
class Demonstrated:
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
) -> Demonstrated:
    """Write the successes of the task's scripted expert, or of `policy`, as a LeRobot dataset.

    With the same seed, a smaller dataset is the start of a larger one.
    """
    from footwork.formats.dataset import write_dataset

    if episodes < 1:
        raise UserError(f"episodes must be at least 1, not {episodes}")
    file = None if policy is None else open_file(policy)
    if file is not None:
        chosen = task_for(file, task, env, seed, base)
    elif base is not None:
        raise UserError("--base goes with a residual; give that as --policy")
    elif isinstance(task, Task):
        chosen = task
    else:
        chosen = registry.make(task, overrides.apply(registry.entry(task).settings, env or {}), seed=seed)
    if not (chosen.instructions and chosen.cameras and chosen.success and (file or chosen.expert)):
        raise UserError(f"{chosen.name} has no instructions, cameras or expert; use so101-pick")
    result = Demonstrated(Path(out))
    with torch_threads(1):
        if file is None:
            simulated, expert = Env(chosen, BATCH, seed=seed, auto_reset=False), chosen.expert
            assert expert
            moves = simulated, lambda: simulated.drive(expert(simulated.world)), simulated.reset
        else:
            robots = SimulatedRobots(file, chosen, BATCH, backend=None, seed=seed)
            moves = robots.env, robots.step, robots.reset  # type: ignore[assignment]
        successes = _successes(*moves, (image_size, image_size), episodes, result)
        write_dataset(result.folder, successes, fps=round(1 / chosen.control_dt), arm=arm_of(chosen.robot))
    return result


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
            raise UserError(f"only {tally.episodes} of {tally.tries} episodes succeeded; use a better policy")
        log.info("%d of %d episodes", tally.episodes, wanted)
        reset()


def _one_round(env: Env, step: Callable[[], object], size: tuple[int, int]) -> list[Demonstration | None]:
    """An episode of each environment, or None where it failed."""
    task, world, ids = env.task, env.world, torch.arange(env.num_envs)
    assert task.instructions and task.success
    told, sizes = task.instructions.now(world, ids), dict.fromkeys(task.cameras, size)
    pictures, rows, broken = [], [], torch.zeros(len(ids), dtype=torch.bool)
    for _ in range(task.episode_steps):
        pictures.append(photograph(world, task.cameras, sizes, ids))
        before = env.sensors.joint_pos, env.sim.qpos.clone(), world.command.clone()
        step()
        rows.append((*before, env.joint_target, task.success(world)))
        if env.ended is not None:
            broken[env.ended.ids] |= env.ended.failed
    joint_pos, qpos, command, joint_target, solved = (torch.stack(x, 1).numpy() for x in zip(*rows))

    def episode(i: int) -> Demonstration:
        end = np.flatnonzero(~solved[i]).max(initial=0) + 1 + round(REST_S / task.control_dt)
        images = {name: np.stack([x[name][i] for x in pictures[:end]]) for name in sizes}
        extras = {QPOS: qpos[i, :end], COMMAND: command[i, :end]}
        return Demonstration(told[i], joint_pos[i, :end], joint_target[i, :end], images, extras)

    return [episode(i) if solved[i, -1] and not broken[i] else None for i in range(len(ids))]
