import sys
from pathlib import Path

from footwork.cli.flags import Options, parse, report
from footwork.errors import UserError
from footwork.sim2real.drivers.feetech.driver import ArmSettings


class Inspect(ArmSettings, Options):
    """Check an SO-101's zero and gripper (with --port) and any task's cameras (with --rig) before a run.

    You move the arm by hand; nothing is written to it. `footwork markers` makes the sheet that this needs.
    """

    rig: Path | None = None
    """A file that names the cameras."""
    task: str | None = None
    """The task whose cameras the rig must match: a name, or FILE.py:FUNCTION. By default, the policy's, or
    else the SO-101's built-in one."""
    policy: str | None = None
    """A policy or a base file. Its task is taken with the settings of its training."""
    robot: str | None = None
    """The task's robot, if it is another or an imported one. Its cameras alone can be checked."""
    out: Path | None = None
    """Write the rig again here, with the fixed cameras' poses, for `footwork deploy --rig`."""
    picture: Path | None = None
    """Write a .png of what a policy would get from each camera, beside what it got in training."""


def run(args: list[str]) -> int:
    """Run `footwork inspect`. The exit status is 1 if a check fails."""
    options, _ = parse("inspect", Inspect, args)
    from footwork.workflows.inspecting import inspect

    arm = options if options.port or options.calibration else None
    findings = inspect(
        arm, options.rig, _ask, **options.model_dump(include={"out", "picture", "task", "policy", "robot"})
    )
    passed, width = all(finding.passed for finding in findings), max(len(x.name) for x in findings)
    lines = [
        f"{'ok  ' if x.passed else 'FAIL'} {x.name:{width}} {x.value:7.1f} {x.unit:3} (at most {x.limit:g})"
        + ("" if x.passed else f": {x.remedy}")
        for x in findings
    ]
    written = options.out if passed else None
    if options.out:
        lines.append(f"Wrote {written}" if written else f"{options.out} is not written until all is well")
    rows = [x._asdict() | {"passed": x.passed} for x in findings]
    report(options, {"passed": passed, "checks": rows, "rig": written}, "\n".join(lines))
    return 0 if passed else 1


def _ask(words: str) -> None:
    print(f"{words}, and press Enter.", file=sys.stderr, flush=True)
    if not sys.stdin.readline():
        raise UserError("there is no one to press Enter; run this in a terminal")
