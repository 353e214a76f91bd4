"""Recording demonstrations in simulation, as a LeRobot dataset."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from footwork import robots
from footwork.errors import UserError
from footwork.formats.dataset.layout import (
    COMMAND,
    ENVIRONMENT_READINGS,
    ENVIRONMENT_STATE,
    QPOS,
    VERSION,
    Demonstration,
    Version,
)
from footwork.formats.settings import overrides
from footwork.policies.algorithms.overlap import torch_threads
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.residual import require
from footwork.tasks.task import Task
from footwork.tasks.vision.cameras import render
from footwork.workflows.loading import arm_of, open_for_robot, task_for
from footwork.workflows.vla.drivers import Driver, Supervised

log = logging.getLogger(__name__)

DEMONSTRATIONS = 150
BATCH = 25
REST_S = 0.8
"""An episode is cut this long after it was solved for good."""
LEAST_SUCCESS = 0.02
FAIR_TRIAL = 100
Observations = Literal["cameras", "objects", "both"]


@dataclass
class Demonstrated:
    """The result of `demonstrate`."""

    folder: Path
    episodes: int = 0
    tries: int = 0
    steps: int = 0
    expert_steps: int = 0
    """Those of the steps in which no policy drove."""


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
    observations: Observations = "cameras",
    takeovers: float | None = None,
) -> Demonstrated:
    """Record the successful episodes of the task's scripted expert, or of `policy`, as a LeRobot dataset.

    With the same seed, a smaller dataset is the start of a larger one. With `takeovers`, the expert
    supervises `policy` and takes over where they disagree by that much, and every episode is recorded.
    """
    from footwork.formats.dataset import write_dataset

    if episodes < 1:
        raise UserError(f"episodes must be at least 1, not {episodes}")
    if isinstance(task, str) and registry.is_external(task):
        from footwork.workflows.vla.gym_demos import record  # Gymnasium is slow to import

        if takeovers or observations != "cameras":
            raise UserError(f"{task} has no expert or tracker; leave out --takeovers and --observations")
        return record(task, Path(out), episodes, policy, base, seed, env or {})
    file = None if policy is None else open_for_robot(policy, task, robot, base_settings)
    if file is not None:
        chosen = task_for(file, task, env, seed, base, robot, None, base_settings)
    elif base is not None:
        raise UserError("--base goes with a residual; give that as --policy")
    elif takeovers:
        raise UserError("--takeovers needs --policy, which the expert then supervises")
    else:
        chosen = task_to_record(task, env or {}, robot, seed)
    needed = ["cameras"] * (observations != "objects") + ["instructions"]
    require(chosen, "demonstrations", *needed, *["expert"] * bool(takeovers or not file))
    if observations != "cameras" and not chosen.sensors.keys() >= set(ENVIRONMENT_READINGS):
        raise UserError(f"{chosen.name} tracks no objects; give its Task `objects`, and their `sensors`")
    fps, result = frame_rate(chosen), Demonstrated(Path(out))
    sizes = dict.fromkeys(chosen.cameras if observations != "objects" else (), (image_size, image_size))
    with torch_threads(1):
        simulated = Env(chosen, BATCH, seed=seed, auto_reset=False)
        driver = Supervised(simulated, file, takeovers) if takeovers else Driver(simulated, file)
        rounds = partial(_one_round, driver, sizes, with_objects=observations != "cameras")
        write_dataset(
            result.folder,
            _kept(rounds, driver, episodes, result),
            fps=fps,
            arm=arm_of(chosen.robot),
            task=chosen.name,
            version=dataset_version,
            task_settings=env or {},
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


def _kept(
    one_round: Callable[[], list[Demonstration | None]], driver: Driver, wanted: int, tally: Demonstrated
) -> Iterator[Demonstration]:
    while True:
        for episode in one_round():
            tally.tries += 1
            if episode is not None:
                steps, taken = len(episode.joint_pos), episode.intervention
                tally.episodes, tally.steps = tally.episodes + 1, tally.steps + steps
                tally.expert_steps += steps * (driver.file is None) if taken is None else int(taken.sum())
                yield episode
            if tally.episodes == wanted:
                return
        if tally.tries >= FAIR_TRIAL and tally.episodes < LEAST_SUCCESS * tally.tries:
            raise UserError(
                f"only {tally.episodes} of {tally.tries} episodes succeeded; "
                "use a better policy or expert, or check the task's `success`"
            )
        log.info("%d of %d episodes", tally.episodes, wanted)
        driver.reset()


def _one_round(
    driver: Driver, sizes: Mapping[str, tuple[int, int]], with_objects: bool
) -> list[Demonstration | None]:
    """An episode of each environment, or None where it failed with no supervisor."""
    env = driver.env
    task, world, ids = env.task, env.world, torch.arange(env.num_envs)
    assert task.instructions
    instructions, images, rows = task.instructions.now(world, ids), [], []
    lengths, succeeded = np.zeros(len(ids), int), np.zeros(len(ids), bool)
    while not lengths.all():
        images.append(render(world, task.cameras, sizes, ids))
        sensors = env.sensors
        row: dict[str, Tensor] = {QPOS: env.sim.qpos.clone(), COMMAND: world.command.clone()}
        if with_objects:
            row[ENVIRONMENT_STATE] = torch.cat([sensors.others[x] for x in ENVIRONMENT_READINGS], 1)
        row |= {"joint_pos": sensors.joint_pos, "target": driver.targets()}
        driver.step(row["target"])
        row["solved"] = task.success(world) if task.success else ids < 0
        rows.append(row | ({"taken": driver.has_taken_over} if isinstance(driver, Supervised) else {}))
        if env.ended is not None:  # an environment runs on after its end, which alone counts
            ended = env.ended.ids.numpy(force=True)
            first = lengths[ended] == 0
            lengths[ended[first]] = len(rows)
            succeeded[ended[first]] = env.ended.succeeded.numpy(force=True)[first]
    columns = {key: torch.stack([x[key].cpu() for x in rows], 1).numpy() for key in rows[0]}

    def episode(i: int) -> Demonstration:
        unsolved = np.flatnonzero(~columns["solved"][i, : lengths[i]]).max(initial=0) + 1
        end = min(unsolved + round(REST_S / task.control_dt), lengths[i])
        frames = {name: np.stack([x[name][i] for x in images[:end]]) for name in sizes}
        extras = {key: x[i, :end] for key, x in columns.items() if key != "solved"}
        joint_pos, target, taken = extras.pop("joint_pos"), extras.pop("target"), extras.pop("taken", None)
        return Demonstration(instructions[i], joint_pos, target, frames, extras, taken)

    return [episode(i) if succeeded[i] or "taken" in columns else None for i in range(len(ids))]
