"""`finetune`: the choice of its method, and a residual on a frozen base policy."""

import logging
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from footwork.errors import UserError, unknown
from footwork.formats.policy_file import PolicyFile
from footwork.policies import distributed
from footwork.policies.bases import BaseSettings
from footwork.policies.bases.external import ExternalBase
from footwork.policies.bases.networks import named
from footwork.sim2real.intervals import Scores
from footwork.sim2real.scoring import run_episodes
from footwork.tasks.task import Task
from footwork.workflows.loading import base_for, on_base, open_for_external
from footwork.workflows.training.launch import Trained, settings_of_call, train_with
from footwork.workflows.training.settings import FinetuneSettings, TrainSettings, plain_task
from footwork.workflows.vla import tuning
from footwork.workflows.vla.gains import Finetuned, check_episodes, compared, scoring_seed

log = logging.getLogger(__name__)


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
    """Improve a base policy in simulation, export the result, and score the base before and after.

    By default it trains a residual, and takes the arguments of `train` and the fields of `FinetuneSettings`.
    A new run needs `base`, which may also be a function or a `Base`. With the `method` "flow" or "dagger" it
    trains the built-in VLA's own weights into one new base file, and takes the fields of `TuningSettings`.
    """
    if (method := method_of(changes.pop("method", None), out, resume, settings)) != "residual":
        changes["method"] = method
        return tuning.tune(
            task, out, resume=resume, settings=settings, episodes=episodes, progress=progress, changes=changes
        )
    given = {key: str(x) if isinstance(x, Path) else x for key, x in changes.items()}
    if callable(given.get("base")):
        given["base"] = named(given["base"])
    folder, own = None if out is None else Path(out), task if isinstance(task, Task) else None
    chosen = settings_of_call(task or None, folder, resume, settings, given, residual=True)
    return finetune_with(chosen, folder, resume=resume, episodes=episodes, progress=progress, task=own)


def method_of(given: str | None, out: Path | str | None, resume: bool, settings: Path | str | None) -> str:
    """The method that is asked for, by name or by a settings file or a resumed run."""
    method = given or tuning.stored(out, resume, settings).get("method", "residual")
    if method not in (methods := ("residual", *tuning.METHODS)):
        raise unknown("method", str(method), methods)
    return str(method)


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
        raise UserError(
            "finetune needs --base: an ONNX file, FILE.py:FUNCTION, a LeRobot policy, "
            "ws://HOST:PORT, or shipped"
        )
    check_episodes(episodes)
    seed, episodes = scoring_seed(settings.seed), episodes if distributed.is_first() else 0
    if settings.is_external:
        return _finetune_external(settings, out, resume, episodes, seed, progress)
    task = task or plain_task(settings)
    with closing(base_for(task.robot, settings.base, settings.base_settings, task.control_dt)) as base:
        task = on_base(task, base, settings.residual, settings.base_settings)
        trained = train_with(settings, out, resume=resume, task=task, progress=progress)
        files = (None, PolicyFile(trained.policy)) if _will_score(trained, episodes) else ()
        scores = [run_episodes(x, task, episodes, seed, settings.backend, gait=False)[1] for x in files]
    return _result(trained, episodes, scores, bool(task.success))


def _finetune_external(
    settings: FinetuneSettings, out: Path | None, resume: bool, episodes: int, seed: int, progress: bool
) -> Finetuned:
    from footwork.workflows.evaluating import external_scores  # Gymnasium is slow to import

    if settings.base_settings != BaseSettings() or settings.residual.sees != "objects":
        raise UserError(f"the base of {settings.task} works in its own units; set only --residual.bound")
    trained, scores = train_with(settings, out, resume=resume, progress=progress), []
    if _will_score(trained, episodes):
        policies = (
            ExternalBase(settings.base),
            open_for_external(trained.policy, settings.task, settings.base),
        )
        scores = [external_scores(x, settings.task, settings.env, episodes, seed) for x in policies]
        if any("success_rate" in x for x in scores):  # it may be told only when it comes
            scores = [{"success_rate": np.zeros(episodes)} | x for x in scores]
    return _result(trained, episodes, scores, all("success_rate" in x for x in scores))


def _will_score(trained: Trained, episodes: int) -> bool:
    if episodes:
        log.info("scoring %d episodes without the residual, and with %s", episodes, trained.policy)
    return bool(episodes)


def _result(trained: Trained, episodes: int, scores: list[Scores], has_success: bool) -> Finetuned:
    run = Finetuned(trained.folder, trained.policy, trained.steps, trained.seconds, episodes, None, None)
    return compared(run, scores, has_success)
