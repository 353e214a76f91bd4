"""Hooks for task settings that name files: read them once, and carry their contents in the policy file."""

import os
from collections.abc import Collection
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import BeforeValidator
from pydantic.fields import FieldInfo

from footwork.formats.policy_file import PolicyInfo
from footwork.formats.settings import Settings
from footwork.robots import Robot

_AS_TEXT = BeforeValidator(lambda value: str(value) if isinstance(value, PurePath) else value)
FileName = Annotated[str, _AS_TEXT]
"""A path that is kept as a string. As with a `Path` field, a policy file stores only its last part."""


class TaskSettings(Settings):
    """Settings with hooks, which do nothing by default. A task that needs none may use plain `Settings`."""

    short_flags: ClassVar[tuple[str, ...]] = ()
    """Fields that may be given without the prefix `env.`: `--name` then stands for `--env.name`."""

    def with_absolute_paths(self) -> Self:
        """Make every `FileName` field absolute, so that a run can resume from another folder."""
        paths = {name: getattr(self, name) for name, x in type(self).model_fields.items() if is_path(x)}
        return self.model_copy(update={name: _absolute(value) for name, value in paths.items()})

    def with_files_read(self, robot: Robot | None, given: Collection[str]) -> Self:
        """Read the files that these settings name into fields with `repr=False`, when a new run starts.

        `given` has the fields that were set by flag or keyword. `robot` is None if the task makes its own.
        """
        return self

    def for_policy_file(self) -> Self:
        """Return the settings to store in a policy file, without what the file holds under another key."""
        return self

    def from_policy_file(self, info: PolicyInfo, changed: Collection[str], name: str) -> Self:
        """Restore what `for_policy_file` left out, from the metadata of the policy file called `name`.

        `changed` has the fields that the user set for this evaluation.
        """
        return self


def is_path(kind: Any) -> bool:
    """Whether a field or a type holds `Path` or `FileName` values."""
    if isinstance(kind, FieldInfo):
        return any(map(is_path, (kind.annotation, *kind.metadata)))
    if parts := get_args(kind):
        return any(map(is_path, parts))
    return kind is _AS_TEXT or (isinstance(kind, type) and issubclass(kind, PurePath))


def _absolute(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(map(_absolute, value))
    if not (value and isinstance(value, str)):
        return value
    return os.path.abspath(os.path.expanduser(value))  # noqa: PTH100, PTH111 (they never raise)
