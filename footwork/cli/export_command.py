"""`footwork export`."""

from pathlib import Path

from footwork.cli.flags import Options, parse, report
from footwork.errors import UserError


class Export(Options):
    """Write a checkpoint as a policy file, once that has matched the live policy over a whole episode."""

    positional = "run"
    run: Path
    """A checkpoint, a run's folder for its newest one, or a Stable-Baselines3 model's .zip."""
    out: Path | None = None
    """The file to write; by default, the folder's policy.onnx, or the checkpoint's name with .onnx."""
    force: bool = False
    """Replace a different file that is there."""
    task: str | None = None
    """Your own task, as FILE.py:FUNCTION or MODULE:FUNCTION. For a .zip, the task that it was trained on."""
    normalizer: Path | None = None
    """For a .zip: the file of its VecNormalize, or the word none."""
    unpickle: bool = False
    """For a .zip: you trust it and its normalizer, which can run any code when they are opened."""


def run(args: list[str]) -> None:
    """Run `footwork export`."""
    options, _ = parse("export", Export, args)
    if options.run.suffix.lower() == ".zip":
        policy = _export_sb3(options)
    elif options.normalizer or options.unpickle:
        raise UserError("--normalizer and --unpickle are for a Stable-Baselines3 .zip; leave them out")
    else:
        from footwork.workflows.exporting import export

        policy = export(options.run, options.out, force=options.force, task=options.task)
    report(options, {"policy": policy}, f"The policy is {policy}")


def _export_sb3(options: Export) -> Path:
    if options.task is None:
        raise UserError(f"{options.run} does not say what it was trained on; name that with --task")
    from footwork.workflows.sb3_models import export_sb3

    rest = options.model_dump(include={"normalizer", "unpickle", "force"})
    return export_sb3(options.run, options.task, options.out or options.run.with_suffix(".onnx"), **rest)
