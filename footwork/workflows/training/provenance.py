"""A run's settings as a policy file records them: without this machine's folders or a server's address."""

import os
import re
import shlex
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel

from footwork.formats.settings import Settings, overrides
from footwork.tasks.settings import TaskSettings, is_path
from footwork.tasks.task import Task
from footwork.workflows.training.settings import (
    FinetuneSettings,
    TrainSettings,
    defaults,
    differences,
    short_flags,
)


def shareable(settings: BaseModel) -> dict[str, Any]:
    """Return settings as JSON values, with paths cut to their last part and addresses replaced by SERVER."""
    settings = settings.for_policy_file() if isinstance(settings, TaskSettings) else settings
    values = settings.model_dump(mode="json")
    paths = [name for name, field in type(settings).model_fields.items() if is_path(field)]
    return {name: _cut(x, getattr(settings, name, None), name in paths) for name, x in values.items()}


def _cut(value: Any, original: Any, path: bool) -> Any:
    if isinstance(original, BaseModel):
        return shareable(original)
    if isinstance(value, dict | list):
        parts = original.values() if isinstance(original, dict) else original
        if not (isinstance(original, dict | list | tuple) and len(original) == len(value)):
            parts = [None] * len(value)
        if isinstance(value, dict):
            return {key: _cut(x, part, path) for (key, x), part in zip(value.items(), parts)}
        return [_cut(x, part, path) for x, part in zip(value, parts)]
    if not isinstance(value, str):
        return value
    if re.match(r"[\w+]+://", value):
        return "SERVER"
    # A plain string is a path only if it starts in one of this machine's folders, unlike a ROS topic.
    name = PurePath(value)
    local = name.is_absolute() and len(name.parts) > 1 and os.path.isdir(PurePath(*name.parts[:2]))  # noqa: PTH112
    return name.name if path or local else value


def command_line(settings: TrainSettings, task: Task | None = None) -> str | None:
    """Return the command that trains the same policy, or None for a task object. `task` saves building it."""
    if settings.env is None:
        return None
    residual = isinstance(settings, FinetuneSettings)
    usual, chosen = (
        defaults(settings.task, algo, residual=residual, robot=settings.robot, like=task)
        for algo in (None, settings.algo)
    )
    words = ["footwork", "finetune" if residual else "train", settings.task]
    words += ["--algo", settings.algo] if settings.algo != usual.algo else []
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
