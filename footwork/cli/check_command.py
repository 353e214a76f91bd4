"""The `footwork check` command."""

from dataclasses import asdict
from pathlib import Path

from pydantic import Field

from footwork.cli.flags import parse, report
from footwork.cli.task_flags import BaseOptions
from footwork.formats.files import unused


class Check(BaseOptions):
    """Test a policy file sim-to-sim in plain MuJoCo, and find how much of each fault it survives.

    The exit status is 1 if it fails in the nominal case.
    """

    positional = "policy"
    policy: str
    """A policy file, a run's folder, a task's name for its shipped policy, or hf://OWNER/NAME. With --task,
    also a base policy of any kind, as in `footwork eval`."""
    task: str | None = None
    """The task to check it on: a built-in name, or FILE.py:FUNCTION. By default, that of its training."""
    robot: str | None = None
    """The folder of an imported robot, if it is not beside the policy file."""
    model: Path | None = None
    """An MJCF or URDF file of the robot, such as the maker's; by default, footwork's own."""
    plot: Path | None = None
    """A new .png, .svg or .pdf file; by default, check.png or the next free name after it."""
    trials: int = Field(2, ge=1, le=100)
    """Trials at each value that is tried. The scenario defines a trial: ten episodes, for example."""
    levels: int | None = Field(None, ge=0, le=100)
    """Steps from nominal to each end of the search; by default 3 to 8, by the task. 0 skips it."""
    conditions: tuple[str, ...] = ()
    """The conditions to search, such as delay or blur; physical or visual stands for all of that kind. By
    default all. Only a policy that sees images has visual ones."""
    command: tuple[float, ...] = ()
    """Velocity commands to follow in place of the usual ones: forward, leftward and turning speed of each."""
    each: float | None = None
    """Seconds under each velocity command, of which the last two thirds count; by default 1.8."""
    shoves: tuple[float, ...] | None = None
    """Sizes of shoves to give a walking policy, in m/s; by default 0.5 1 1.5, or none with --levels 0."""
    base: str | None = None
    """For a residual whose base is not beside it, as in `footwork eval`."""
    seed: int = Field(0, ge=0, lt=2**63)
    """The random seed."""
    threads: int | None = Field(None, ge=1, le=1024)
    """Threads for the search; by default one for each core. The result does not depend on it."""


def run(args: list[str]) -> int:
    """Run the command, and return its exit status."""
    options, _ = parse("check", Check, args)
    from footwork.sim2real.check.report import table
    from footwork.workflows.checking import check

    plot = options.plot or unused(Path("check.png"))
    result = check(
        **options.model_dump(exclude={"as_json", "plot"}), plot=plot, base_settings=options.base_changes
    )
    values = {"passed": result.passed, **asdict(result)}
    for name, margin in result.margins.items():
        values["margins"][name]["fails_within_training"] = margin.fails_within_training
    report(options, values, table(result))
    return 0 if result.passed else 1
