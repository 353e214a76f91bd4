"""Paths in settings: cut to their last part for a policy file, and put back to run it."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from pydantic import BaseModel

from footwork.errors import UserError
from footwork.formats.policy_file import GraphFile
from footwork.formats.settings import Settings, overrides
from footwork.formats.settings import file as settings_file
from footwork.tasks.settings import TaskSettings, is_path
from footwork.workflows.training.folder import RunFolder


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


def with_folders(policy: GraphFile, usual: Settings) -> dict[str, Any]:
    """Return a policy file's task settings by dotted keys, with the folders of their paths put back.

    The folders are those in the settings of the run that holds the file, or else those of `usual`.
    """
    training = policy.info.training
    stored, words = overrides.flatten(training.task_settings or {}), (training.command or "").split()
    found = {key: x for key, x in _uncut(stored, usual).items() if overrides.flag(f"env.{key}") not in words}
    with suppress(UserError):  # the file may have left its run
        run = settings_file.read(RunFolder(Path(policy.name).parent).settings)
        if run.get("task") == policy.info.task and isinstance(run.get("env"), Mapping):
            found |= _uncut(stored, overrides.apply(usual, run["env"]))
    return stored | found


def _uncut(stored: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """The paths among these settings that a policy file would record as in `stored`. Never an address."""
    whole, cut = overrides.flatten(settings.model_dump(mode="json")), overrides.flatten(shareable(settings))
    return {
        key: x
        for key, x in whole.items()
        if x != cut.get(key) == stored.get(key) == _cut(x, None, path=True) and "://" not in str(x)
    }
