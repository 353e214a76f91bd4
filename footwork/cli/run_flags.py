"""The flags that the commands which train have in common."""

import re
from pathlib import Path
from typing import Literal, TypeVar

from footwork.cli.flags import Options, fields_of, parse, without_flags
from footwork.errors import UserError
from footwork.formats.overrides import flag
from footwork.tasks import registry
from footwork.tasks.tracking.settings import TrackSettings
from footwork.workflows.settings import TrainSettings, resolve
from footwork.workflows.training import saved_settings

_CHOOSING = ("--algo", "--robot", "--out", "--resume", "--settings", "--preset", "--json")


class RunOptions(Options):
    positional = "task"
    task: str | None = None
    """One that `footwork list` names, gym:ID, or your own as FILE.py:FUNCTION."""
    out: Path | None = None
    """The run's folder; by default, a new one under runs/."""
    resume: bool = False
    """Go on from the newest checkpoint in --out. Only --steps may change."""
    settings: Path | None = None
    """A JSON or TOML file with any of the settings below. Flags win over it."""
    preset: Literal["gpu"] | None = None
    """Larger networks and batches, for --device cuda."""


R = TypeVar("R", bound=RunOptions)


def parse_run(
    command: str, cls: type[R], args: list[str], *, example: str, residual: bool = False
) -> tuple[R, TrainSettings]:
    """The help shows the settings of the task `example`, unless another is named."""
    # Which flags there are depends on the task, the learner and the robot, so those are read first.
    deciding = {name: fields_of(TrainSettings)[name] for name in ("algo", "robot")}
    tasks = [*registry.names(), *(word for word in args if re.search(r"^gym:|\.py:\w+$", word))]
    first = without_flags(args, lambda word: word not in _CHOOSING, always=tasks)
    options, given = parse(command, cls, first, deciding)
    if options.task:
        given["task"] = registry.named(options.task)
    saved = saved_settings(options.out) if options.resume else None
    if not options.task and not (saved or options.settings) and {"-h", "--help"} & set(args):
        given["task"] = example

    def settings_with(changes: dict) -> TrainSettings:
        sources = {"file": options.settings, "preset": options.preset, "saved": saved}
        return resolve(changes, **sources, residual=residual, name=flag)  # type: ignore[arg-type]

    usual = settings_with(given)
    fields = fields_of(usual)
    if isinstance(usual.env, TrackSettings):
        fields = {"motion": fields_of(usual.env)["motion"], **fields}
    options, changes = parse(command, cls, args, fields)
    if changes.get("motion") == ():
        raise UserError("--motion needs a file or more; leave it out for the default clip")
    return options, settings_with(given | changes)
