"""The flags that choose a task and change its settings, for the commands that run a policy or an expert."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field
from pydantic.fields import FieldInfo

from footwork.cli.flags import Options, parse, wants_help
from footwork.errors import UserError
from footwork.formats.locating import SHIPPED
from footwork.formats.settings import Settings, overrides
from footwork.policies.bases.settings import BaseSettings
from footwork.tasks import registry

_FUNCTION = re.compile(r"(.+\.py|[\w.]+):[^\W\d]\w*")


class BaseOptions(Options):
    """The options of a command that can run a base policy of any kind."""

    base_settings: BaseSettings = Field(BaseSettings(), exclude=True)
    """How to open a base that footwork did not train. A residual's file has those of its training."""

    @property
    def base_changes(self) -> dict[str, Any]:
        """The base's settings that were given."""
        return self.base_settings.model_dump(exclude_unset=True)


class PolicyOptions(Options):
    """The options of a command that runs a policy file in simulation."""

    positional = "policy"
    policy: str
    """A policy file, a run's folder, a task's name for its shipped policy, or hf://OWNER/NAME."""
    task: str | None = None
    """Another task with its default settings, or FILE.py:FUNCTION, MODULE:FUNCTION, gym:ID or isaaclab:ID."""
    robot: str | None = None
    """An imported robot's folder, for a policy file that has left its run's folder."""
    model: Path | None = None
    """An MJCF or URDF file of the robot, such as the maker's, to put into the task's scene (sim-to-sim)."""
    seed: int = Field(0, ge=0, lt=2**63)
    """The random seed, for start states, commands and domain randomization."""
    base: str | None = None
    """For a residual whose base is not beside it: anything that `footwork finetune` takes as --base."""
    instruction: str | None = Field(None, exclude=True)
    """A language instruction for a base policy, in place of the task's own."""

    @classmethod
    def recognizes(cls, word: str) -> bool:
        return super().recognizes(word) or super().recognizes(f"{SHIPPED}/{word}.onnx")


T = TypeVar("T", bound=Options)
P = TypeVar("P", bound=PolicyOptions)


def is_task(word: str) -> bool:
    """Whether a word of a command line has the form of a TASK, of any kind. It runs no code."""
    return registry.is_external(word) or bool(_FUNCTION.fullmatch(word)) or word in registry.names()


def has_env_flags(args: list[str]) -> bool:
    """Whether a command line changes any of its task's settings."""
    return any(word.startswith("--env.") for word in args)


def parse_before_env(command: str, cls: type[T], args: list[str]) -> T:
    """Parse the options and pass over the --env flags, which only the task can make sense of."""
    return parse(command, cls, args, partial=has_env_flags(args) and not wants_help(args))[0]


def parse_with_env(command: str, cls: type[P], args: list[str]) -> tuple[P, dict[str, Any]]:
    """Parse the options, and any --env flags as changes to the settings of the policy's task."""
    options = parse_before_env(command, cls, args)
    short = {} if options.instruction is None else {"instruction": options.instruction}
    if not (has_env_flags(args) or short):
        return options, {}
    from footwork.formats import deploy_log, recording
    from footwork.formats.motion import is_motion

    if options.policy.endswith((recording.SUFFIX, deploy_log.SUFFIX)):
        raise UserError("a recording or a log is shown as it is; leave out the --env flags, or give a policy")
    if is_motion(options.policy) and Path(options.policy).is_file():
        raise UserError(
            "a clip has no settings; leave out --instruction and the --env flags, or give a policy"
        )
    from footwork.formats.policy_file import GraphFile
    from footwork.tasks.adapters.external import default_settings
    from footwork.workflows.loading import load_any, task_settings

    if isinstance(file := load_any(options.policy, options.task, options.robot), GraphFile):
        defaults = task_settings(file, options.task, options.robot)
    else:
        defaults = default_settings(options.task or file.info.task)  # type: ignore[union-attr]
    return options, env_changes(command, cls, args, defaults, short)


def env_changes(
    command: str, cls: type[Options], args: list[str], defaults: Settings, others: Mapping[str, Any] = {}
) -> dict[str, Any]:
    """Parse the --env flags as changes to `defaults`, by dotted keys, and add the changes in `others`."""
    _, given = parse(command, cls, args, {"env": (FieldInfo(), defaults)})
    changes = {key.removeprefix("env."): value for key, value in given.items()} | dict(others)
    # A task with instructions takes one whether or not it has a setting for it.
    own = {key: x for key, x in changes.items() if key != "instruction" or hasattr(defaults, key)}
    overrides.apply(defaults, own, lambda key: overrides.flag(f"env.{key}"))  # to name a bad one's flag
    return changes
