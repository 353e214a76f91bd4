"""`footwork sweep`."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

from pydantic import Field

from footwork.cli.flags import parse, report, wants_help
from footwork.cli.train_command import RunOptions, parse_run, run_fields
from footwork.errors import UserError
from footwork.tasks import registry
from footwork.workflows import sweep_space
from footwork.workflows.sweeping import sweep


class Sweep(RunOptions):
    """Train a task over a grid or a search of settings, and rank the trials by an evaluation metric.

    The flags of `footwork train` hold for every run. Run the same command again to resume the sweep, or to
    add a worker, on this machine or on another that shares --out or --storage.
    """

    out: Path | None = None
    """The sweep's folder, which gets a run's folder for each trial and seed."""
    resume: bool = False
    """Changes nothing: a sweep always resumes."""
    over: tuple[str, ...] = ()
    """The settings to sweep: KEY=A,B for values, KEY=[64,64],[128] for lists, and KEY=LOW:HIGH for a range,
    on a log scale if it spans a factor of 10 (add :log or :linear to choose). With seed=0,1,2 each trial is
    trained with every seed."""
    trials: int | None = Field(None, ge=1)
    """How many points to try. By default, the whole grid, or 20 if there is a range."""
    sampler: Literal["tpe", "random"] = "tpe"
    """How a search picks its points: by Optuna's TPE, which learns from the trials so far, or at random."""
    metric: str = "return"
    """What to rank by, as `footwork eval` names it. Every run is scored with the same reward weights."""
    direction: Literal["maximize", "minimize"] | None = None
    """Whether a higher or a lower metric is better. Known for return, success_rate and errors."""
    episodes: int = Field(200, ge=1, le=1_000_000)
    """The number of episodes that each run is evaluated on."""
    storage: str | None = None
    """A database URL for the study, for workers that share no folder. By default the study is in --out."""
    study: str | None = None
    """The study's name in --storage. By default, one that the same command gives on every machine."""
    retry: bool = False
    """Run the failed runs again."""
    show: bool = False
    """Only print the table as it stands, and train nothing."""


def run(args: list[str]) -> int:
    """Run `footwork sweep`. The exit status is 1 if every trial failed."""
    args, over = _without_over(args)
    axes = {} if wants_help(args) else sweep_space.read(over)
    words = [f"--{key}={x}" for key, x in sweep_space.leading_values(axes).items()]
    rest = [word for word in args if word != "--resume"]
    _, usual = parse_run("sweep", Sweep, [*rest, *words], example=next(iter(registry.TASKS)))
    options, changes = parse("sweep", Sweep, args, run_fields(usual))
    if options.out is None:
        raise UserError("a sweep needs a folder to resume from; give --out")
    swept = sweep(**options.model_dump(exclude={"as_json", "resume", "over"}), over=over, **changes)
    report(options, asdict(swept), str(swept))
    return 0 if swept.best or options.show else 1


def _without_over(args: list[str]) -> tuple[list[str], list[str]]:
    """Take out the words of every --over, which may be given more than once, but leave a TASK after them."""
    rest, over, taking = [], [], False
    for word in args:
        if word.startswith("-"):
            taking = word.partition("=")[0] == "--over"
            word = word.removeprefix("--over").removeprefix("=") if taking else word
        if not taking or ("=" not in word and word and Sweep.recognizes(word)):
            rest.append(word)
        elif word:
            over.append(word)
    return rest, over
