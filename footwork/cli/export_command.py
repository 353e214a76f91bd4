"""`footwork export`."""

import shlex
from pathlib import Path

from footwork.cli.flags import Options, parse, report
from footwork.errors import UserError


class Export(Options):
    """Write a checkpoint as a policy file, once that has matched the live policy over a whole episode."""

    positional = "run"
    run: Path
    """A checkpoint, a run's folder for its newest one, or a Stable-Baselines3 model's .zip. With --hub, also
    a policy file, a task's name for the policy that comes with footwork, or hf://OWNER/NAME."""
    out: Path | None = None
    """The file to write; by default, the folder's policy.onnx, or the checkpoint's name with .onnx."""
    hub: Path | None = None
    """Write this folder instead, ready to upload to the Hugging Face Hub: the policy, with a model card."""
    robot: Path | None = None
    """With --hub: an imported robot's folder, for a policy file that has left its run's folder."""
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

        policy = export(**options.model_dump(include={"run", "out", "force", "task", "hub", "robot"}))
    if options.hub is None:
        report(options, {"policy": policy}, f"The policy is {policy}")
    else:
        upload = shlex.join(["hf", "upload", "OWNER/NAME", str(options.hub), "."])
        text = f"The policy and its model card are in {options.hub}. To publish them: {upload}"
        report(options, {"policy": policy, "hub": options.hub}, text)


def _export_sb3(options: Export) -> Path:
    if options.hub or options.robot:
        raise UserError(f"export {options.run} first, without --hub and --robot; then give its policy file")
    if options.task is None:
        raise UserError(f"{options.run} does not say what it was trained on; name that with --task")
    from footwork.workflows.sb3_models import export_sb3

    rest = options.model_dump(include={"normalizer", "unpickle", "force"})
    return export_sb3(options.run, options.task, options.out or options.run.with_suffix(".onnx"), **rest)
