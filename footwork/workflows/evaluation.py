"""Scoring a policy file in simulation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from footwork.errors import UserError
from footwork.formats.base_policy import Base
from footwork.formats.foreign_policy import ForeignPolicyFile
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import IsForeign
from footwork.sim2real.simulated import Evaluation, score
from footwork.tasks.adapters.foreign import library_of
from footwork.tasks.task import Task
from footwork.workflows import foreign_evaluation
from footwork.workflows.policy_source import open_file, task_for


def evaluate(
    policy: Path | str,
    *,
    episodes: int = 200,
    seed: int = 0,
    backend: str | None = None,
    task: str | Task | None = None,
    env: Mapping[str, Any] | None = None,
    base: Base | Path | str | None = None,
    robot: Path | str | None = None,
) -> Evaluation:
    """Run the file itself on the task that it was trained on, or on `task`, with the changes in `env`.

    An episode succeeds if it does not end in one of the task's failures, and meets its goal if it has one.
    A residual runs on the base that it was trained on, or on `base`. A base file runs alone.
    """
    if episodes < 1:
        raise UserError(f"episodes must be at least 1, not {episodes}")
    try:
        file = open_file(policy)
    except IsForeign:
        if backend or base or robot or isinstance(task, Task):
            raise UserError(
                f"{policy} is for a Gymnasium or Isaac Lab environment; give no backend, base or robot"
            ) from None
        name, figures = foreign_evaluation.score(
            ForeignPolicyFile(find_policy(policy)), task, env, episodes, seed
        )
        return Evaluation(name, library_of(name), seed, episodes, figures)
    return score(file, task_for(file, task, env, seed, base, robot), episodes, seed, backend)
