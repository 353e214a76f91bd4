"""`footwork train`, and the flags that it shares with `footwork finetune`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, TypeVar

from footwork.cli.flags import Fields, Options, fields_of, parse, report, wants_help
from footwork.cli.task_flags import is_task
from footwork.errors import UserError
from footwork.formats.settings.overrides import flag
from footwork.policies import distributed
from footwork.tasks import registry
from footwork.workflows.training import saved_settings, train_with
from footwork.workflows.training.resolving import resolve
from footwork.workflows.training.settings import FinetuneSettings, TrainSettings, short_flags


class RunOptions(Options):
    """The options of a command that trains."""

    positional = "task"
    task: str | None = None
    """One that `footwork list` names, FILE.py:FUNCTION, MODULE:FUNCTION, gym:ID or isaaclab:ID."""
    out: Path | None = None
    """The run's folder; by default, a new one under runs/."""
    resume: bool = False
    """Resume from the newest checkpoint in --out. Only --steps, --threads and --device may change."""
    settings: Path | None = None
    """A JSON or TOML file with any of the settings below. Flags win over it."""
    preset: Literal["gpu"] | None = None
    """Larger networks and batches, for --device cuda."""

    @classmethod
    def recognizes(cls, word: str) -> bool:
        return is_task(word)


class Train(RunOptions):
    """Train a task and export its policy file. Name the task, and --algo, to see their own defaults here.

    With --pixels or --guide, this also lists the settings that they bring.
    """


R = TypeVar("R", bound=RunOptions)
_DECIDING = ("algo", "robot", "base", "backend", "pixels", "guide")


def parse_run(
    command: str, cls: type[R], args: list[str], *, example: str, residual: bool = False
) -> tuple[R, TrainSettings]:
    """Parse a training command. Its help shows the settings of the task `example`, unless one is named."""
    # Which flags there are depends on the task, the learner and the robot, so those are read first.
    common = fields_of(FinetuneSettings if residual else TrainSettings)
    options, first = parse(command, cls, args, common, partial=True)
    given: dict[str, Any] = {key: first[key] for key in _DECIDING if key in first}
    if options.task:  # first, since a saved run's task may be code that only this loads
        given["task"] = registry.named(options.task)
    saved = saved_settings(options.out) if options.resume else None
    if wants_help(args) and not (options.task or saved or options.settings):
        given["task"] = example

    def settings_with(changes: dict[str, Any]) -> TrainSettings:
        sources = {"file": options.settings, "preset": options.preset, "saved": saved}
        return resolve(changes, **sources, residual=residual, name=flag)  # type: ignore[arg-type]

    usual = settings_with(given)
    options, changes = parse(command, cls, args, run_fields(usual))
    if empty := [name for name in short_flags(usual.env) if changes.get(name) == ()]:
        raise UserError(f"{flag(empty[0])} needs a file or more; leave it out for the default")
    return options, settings_with(given | changes)


def run_fields(usual: TrainSettings) -> Fields:
    """The flags of a run's settings, with those of the task's that need no prefix."""
    env = fields_of(usual.env) if usual.env else {}
    return Fields({name: env[name] for name in short_flags(usual.env)} | fields_of(usual), usual)


def run(args: list[str]) -> None:
    """Run `footwork train`."""
    options, settings = parse_run("train", Train, args, example=next(iter(registry.TASKS)))
    trained = train_with(settings, options.out, resume=options.resume)
    text = f"Trained for {trained.steps:,} steps in {trained.seconds:.0f} s. The policy is {trained.policy}"
    if distributed.is_first():
        report(options, asdict(trained), text)
