from dataclasses import asdict
from pathlib import Path

from pydantic import Field

from footwork.cli.flags import Options, parse
from footwork.cli.output import report
from footwork.workflows.new_files import unused


class Check(Options):
    """Run a policy file in plain MuJoCo, and find how much of each fault it survives.

    The exit status is 1 if it fails in the nominal case.
    """

    positional = "policy"
    policy: str
    """A policy file, a run's folder, or a task's name for the policy that comes with footwork."""
    model: Path | None = None
    """An MJCF or URDF file of the robot, such as the maker's; by default, footwork's own."""
    plot: Path | None = None
    """A new .png, .svg or .pdf file; by default, check.png or the next free name after it."""
    trials: int = Field(2, ge=1, le=100)
    """For each value that is tried. A trial is seven commands, a run of each clip, or an arm's ten goals."""
    levels: int | None = Field(None, ge=0, le=100)
    """Steps from nominal to each end of the search; by default 3 to 8, by the task. 0 skips it."""
    command: tuple[float, ...] = ()
    """For walking: vx, vy and the yaw rate of each command to follow, in place of the usual six."""
    each: float | None = None
    """Seconds under each walking command, of which the last two thirds count; by default 1.8."""
    base: str | None = None
    """For a residual whose base is not beside it, as in `footwork eval`."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Fixes everything that is drawn."""
    threads: int | None = Field(None, ge=1, le=1024)
    """By default, one for each core. The result does not depend on it."""


def run(args: list[str]) -> int:
    options, _ = parse("check", Check, args)
    from footwork.sim2real.check.report import table
    from footwork.workflows.checking import check

    plot = options.plot or unused(Path("check.png"))
    result = check(**options.model_dump(exclude={"as_json", "plot"}), plot=plot)
    values = {"passed": result.passed, **asdict(result)}
    for name, margin in result.margins.items():
        values["margins"][name]["fails_within_training"] = margin.fails_within_training
    report(options, values, table(result))
    return 0 if result.passed else 1
