from dataclasses import asdict
from pathlib import Path
from typing import Literal

from footwork.cli.flags import Options, fields_of, parse, without_flags
from footwork.cli.output import report
from footwork.formats.overrides import flag
from footwork.tasks.registry import TASKS
from footwork.workflows.settings import TrainSettings, resolve
from footwork.workflows.training import saved_settings, train_with

_CHOOSING = ("--algo", "--out", "--resume", "--settings", "--preset", "--json")


class Train(Options):
    """Train a task and export its policy file. Name the task, and --algo, to see their own defaults here."""

    positional = "task"
    task: str | None = None
    """`footwork list` names them. A settings file or a resumed run names its own."""
    out: Path | None = None
    """The run's folder; by default, a new one under runs/."""
    resume: bool = False
    """Go on from the newest checkpoint in --out. Only --steps may change."""
    settings: Path | None = None
    """A JSON or TOML file with any of the settings below. Flags win over it."""
    preset: Literal["gpu"] | None = None
    """Larger networks and batches, for --device cuda."""


def run(args: list[str]) -> None:
    # Which flags there are depends on the task and the learner, so those are read first.
    algo = {"algo": fields_of(TrainSettings)["algo"]}
    first = without_flags(args, lambda word: word not in _CHOOSING, always=TASKS)
    options, given = parse("train", Train, first, algo)
    saved = saved_settings(options.out) if options.resume else None
    if options.task:
        given["task"] = options.task
    elif not (saved or options.settings) and {"-h", "--help"} & set(args):
        given["task"] = next(iter(TASKS))

    def settings_with(changes: dict) -> TrainSettings:
        return resolve(changes, file=options.settings, preset=options.preset, saved=saved, name=flag)

    options, changes = parse("train", Train, args, fields_of(settings_with(given)))
    trained = train_with(settings_with(given | changes), options.out, resume=options.resume)
    text = f"Trained for {trained.steps:,} steps in {trained.seconds:.0f} s. The policy is {trained.policy}"
    report(options, asdict(trained), text)
