"""A run's settings as a policy file records them: without this machine's folders or a server's address."""

import shlex
from typing import Any

from footwork.formats.locating import is_hub
from footwork.formats.settings import Settings, overrides
from footwork.tasks.task import Task
from footwork.workflows.training import schedules
from footwork.workflows.training.origin import short_name
from footwork.workflows.training.paths import shareable
from footwork.workflows.training.resolving import defaults
from footwork.workflows.training.settings import FinetuneSettings, TrainSettings, differences, short_flags


def command_line(settings: TrainSettings, task: Task | None = None) -> str | None:
    """Return the command that trains the same policy, or None for a task object. `task` saves building it."""
    if settings.env is None:
        return None
    residual = isinstance(settings, FinetuneSettings)
    given: dict[str, Any] = {key: getattr(settings, key) for key in ("robot", "backend", "variant")}
    usual, chosen = (
        defaults(settings.task, algo, residual=residual, like=task, **given) for algo in (None, settings.algo)
    )
    chosen = overrides.apply(chosen, schedules.fitted(chosen, settings.steps, settings.envs))
    # Logging does not change the policy, and an extended run keeps the intervals of its first length.
    unrecorded = ("log_steps", "checkpoint_steps", "wandb")
    chosen = chosen.model_copy(update={x: getattr(settings, x) for x in (*unrecorded, "init", "guide")})
    words = ["footwork", "finetune" if residual else "train", settings.task]
    words += ["--algo", settings.algo] if settings.algo != usual.algo else []
    words += ["--init", short_name(settings.init)] if settings.init else []
    if guide := settings.guide:
        words += ["--guide", "SERVER" if "://" in guide and not is_hub(guide) else short_name(guide)]
    return shlex.join(words + flags_for(settings, chosen))


def flags_for(settings: Settings, usual: Settings) -> list[str]:
    """Return the flags that turn the `usual` settings into these."""
    env, words = getattr(settings, "env", None), []
    shown = overrides.flatten(shareable(settings))
    flagless = (
        [f"env.{name}" for name, field in type(env).model_fields.items() if not field.repr] if env else []
    )
    for key in differences(settings, usual):
        if key not in flagless:
            flag = key.removeprefix("env.") if key.removeprefix("env.") in short_flags(env) else key
            words += [overrides.flag(flag), *map(str, x if isinstance(x := shown[key], list) else [x])]
    return words
