"""`footwork imitate`."""

from dataclasses import asdict
from pathlib import Path

from footwork.cli.flags import Options, fields_of, parse, report
from footwork.formats.settings import Settings, overrides
from footwork.formats.state_demos import holds_state_demos
from footwork.workflows.vla.imitate import ImitateSettings, imitate


class Imitate(Options):
    """Train the built-in VLA on a dataset by behaviour cloning, and export it as a base file.

    Demonstrations on a Gymnasium environment give an MLP instead. Name them to see its flags here.
    """

    positional = "dataset"
    dataset: Path
    """A folder in LeRobot's format (v3 or v2), from `footwork demos` or from LeRobot."""
    out: Path | None = None
    """The folder for base.onnx; by default, a new one under runs/."""
    resume: bool = False
    """Resume the run in --out, on the same dataset and with its own settings."""


def run(args: list[str]) -> None:
    """Run `footwork imitate`."""
    usual: Settings = ImitateSettings()
    if any(map(holds_state_demos, args)):
        from footwork.workflows.vla.gym_demos import CloningSettings  # Gymnasium is slow to import

        usual = CloningSettings()
    options, changes = parse("imitate", Imitate, args, fields_of(usual))
    overrides.apply(usual, changes, overrides.flag)  # to name a bad one's flag
    done = imitate(options.dataset, out=options.out, resume=options.resume, **changes)
    text = f"Imitated {done.episodes} episodes in {done.seconds:.0f} s. The base is {done.base}"
    report(options, asdict(done), text)
