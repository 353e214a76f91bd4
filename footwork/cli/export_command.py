from pathlib import Path

from footwork.cli.flags import Options, parse
from footwork.cli.output import report


class Export(Options):
    """Write a checkpoint as a policy file, once that has matched the live policy over a whole episode."""

    positional = "run"
    run: Path
    """A checkpoint, or a run's folder for its newest one."""
    out: Path | None = None
    """By default, the folder's policy.onnx, or the checkpoint's name with .onnx."""
    force: bool = False
    """Replace a different file that is there."""


def run(args: list[str]) -> None:
    options, _ = parse("export", Export, args)
    from footwork.workflows.exporting import export

    policy = export(options.run, options.out, force=options.force)
    report(options, {"policy": policy}, f"The policy is {policy}")
