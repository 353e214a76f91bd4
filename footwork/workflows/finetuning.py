"""Learning a residual on a frozen base, and scoring the base with it and without."""

import logging
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from footwork.errors import UserError
from footwork.formats.policy_file import PolicyFile
from footwork.workflows.evaluation import score
from footwork.workflows.intervals import Estimate
from footwork.workflows.residuals import base_for
from footwork.workflows.settings import FinetuneSettings, TrainSettings, build_task, plain_task, resolve
from footwork.workflows.training import saved_settings, train_with

log = logging.getLogger(__name__)

UNSEEN_SEEDS = 2**32
"""Added to the run's seed for its scores, far from any that trainings or demonstrations are likely to use."""


@dataclass(frozen=True)
class Finetuned:
    folder: Path
    policy: Path
    steps: int
    seconds: float
    """Of the training and the export, without the scoring."""
    episodes: int
    before: Estimate | None
    """The base's success rate."""
    after: Estimate | None
    """That of the base with the exported residual, on the same episodes."""


def finetune(
    task: str | None = None,
    *,
    out: Path | str | None = None,
    resume: bool = False,
    settings: Path | str | None = None,
    episodes: int = 200,
    progress: bool = True,
    **changes: Any,
) -> Finetuned:
    """As `train`, with the fields of `FinetuneSettings`, of which a new run needs `base`."""
    folder = None if out is None else Path(out)
    given = {key: str(x) if isinstance(x, Path) else x for key, x in changes.items()}
    chosen = resolve(
        given | ({"task": task} if task else {}),
        file=None if settings is None else Path(settings),
        saved=saved_settings(folder) if resume else None,
    )
    return finetune_with(chosen, folder, resume=resume, episodes=episodes, progress=progress)


def finetune_with(
    settings: TrainSettings, out: Path | None, *, resume: bool, episodes: int, progress: bool = True
) -> Finetuned:
    if not isinstance(settings, FinetuneSettings) or not settings.base:
        raise UserError("finetune needs --base: a base file, a LeRobot policy, ws://HOST:PORT, or shipped")
    if episodes < 0:
        raise UserError(f"episodes must be at least 0, not {episodes}")
    with closing(base_for(plain_task(settings).robot, settings.base, settings.base_settings)) as base:
        task = build_task(settings, base=base)
        trained = train_with(settings, out, resume=resume, task=task, progress=progress)
        rates: list[Estimate | None] = [None, None]
        if episodes:
            log.info("scoring %d episodes without the residual, and with %s", episodes, trained.policy)
            seed = (settings.seed + UNSEEN_SEEDS) % 2**63
            scores = (
                score(x, task, episodes, seed, settings.backend) for x in (None, PolicyFile(trained.policy))
            )
            rates = [result.figures["success_rate"] for result in scores]
    return Finetuned(trained.folder, trained.policy, trained.steps, trained.seconds, episodes, *rates)
