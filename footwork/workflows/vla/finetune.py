"""Training a residual on a frozen base policy, and scoring the base with it and without."""

import logging
import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from footwork.errors import UserError
from footwork.formats.policy_file import PolicyFile
from footwork.policies import distributed
from footwork.sim2real.simulated import Estimate, score
from footwork.tasks import registry
from footwork.tasks.residual import require, with_base
from footwork.tasks.task import Task
from footwork.workflows.loading import arm_of, base_for
from footwork.workflows.training import saved_settings, train_with
from footwork.workflows.training.settings import FinetuneSettings, TrainSettings, plain_task, resolve

log = logging.getLogger(__name__)

UNSEEN_SEEDS = 2**32
"""Added to the run's seed for its scores, far from any that trainings or demonstrations are likely to use."""


@dataclass(frozen=True)
class Finetuned:
    """The result of `finetune`."""

    folder: Path
    policy: Path
    steps: int
    seconds: float
    """The duration of the training and the export, without the scoring."""
    episodes: int
    before: Estimate | None
    """The base's success rate."""
    after: Estimate | None
    """The success rate with the exported residual, on the same episodes."""


def finetune(
    task: str | Task | None = None,
    *,
    out: Path | str | None = None,
    resume: bool = False,
    settings: Path | str | None = None,
    episodes: int = 200,
    progress: bool = True,
    **changes: Any,
) -> Finetuned:
    """Train a residual on a frozen base policy, export it, and score the base with it and without.

    It takes the arguments of `train`, and the fields of `FinetuneSettings`. A new run needs `base`.
    """
    folder = None if out is None else Path(out)
    given = {key: str(x) if isinstance(x, Path) else x for key, x in changes.items()}
    own = task if isinstance(task, Task) else None
    if task:
        given["task"] = task.name if isinstance(task, Task) else registry.named(task)
    chosen = resolve(
        given,
        file=None if settings is None else Path(settings),
        saved=saved_settings(folder) if resume else None,
        built_in=own is None,
        residual=True,
        like=own,
    )
    if own and (chosen.robot or chosen.env):
        raise UserError("a task object cannot take another robot or go on with a built-in task's run")
    return finetune_with(chosen, folder, resume=resume, episodes=episodes, progress=progress, task=own)


def finetune_with(
    settings: TrainSettings,
    out: Path | None,
    *,
    resume: bool,
    episodes: int,
    progress: bool = True,
    task: Task | None = None,
) -> Finetuned:
    """`finetune` with resolved settings. Under torchrun, only the first rank has the scores."""
    if not isinstance(settings, FinetuneSettings) or not settings.base:
        raise UserError("finetune needs --base: a base file, a LeRobot policy, ws://HOST:PORT, or shipped")
    if episodes < 0:
        raise UserError(f"episodes must be at least 0, not {episodes}")
    task = task or plain_task(settings)
    if not task.instructions:  # before a base is opened, which may be slow
        require(task, "a base policy", "cameras", "instructions")
    with closing(base_for(task.robot, settings.base, settings.base_settings)) as base:
        task = with_base(
            task, base, settings.residual, settings.base_settings.for_policy_file(arm_of(task.robot))
        )
        trained = train_with(settings, out, resume=resume, task=task, progress=progress)
        rates: list[Estimate | None] = [None, None]
        if episodes and is_first_rank():
            log.info("scoring %d episodes without the residual, and with %s", episodes, trained.policy)
            seed, files = (settings.seed + UNSEEN_SEEDS) % 2**63, (None, PolicyFile(trained.policy))
            rates = [score(x, task, episodes, seed, settings.backend).metrics["success_rate"] for x in files]
    return Finetuned(trained.folder, trained.policy, trained.steps, trained.seconds, episodes, *rates)


def is_first_rank() -> bool:
    """Whether this is the process that exports, also after torchrun's process group has ended."""
    return not distributed.index() and os.environ.get("RANK", "0") == "0"
