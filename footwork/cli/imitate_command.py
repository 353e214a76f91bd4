"""`footwork imitate`."""

from dataclasses import asdict
from pathlib import Path

from footwork.cli.flags import Options, fields_of, parse, report
from footwork.formats.settings import Settings, overrides
from footwork.formats.state_demos import holds_state_demos
from footwork.workflows.vla.imitate import FIRST_RELEASE_ONLY, ImitateSettings, imitate


class Imitate(Options):
    """Train the built-in VLA on one dataset or several, by behaviour cloning, and export it as a base file.

    Demonstrations on a Gymnasium environment give an MLP instead. Name them to see its flags here.
    """

    positional, more_positional = "dataset", "more"
    dataset: Path
    """A folder in LeRobot's format (v3 or v2), from `footwork demos` or from LeRobot."""
    more: tuple[Path, ...] = ()
    """Further datasets, real or simulated, and of any task. Each gets the same share of the training."""
    out: Path | None = None
    """The folder for base.onnx; by default, a new one under runs/."""
    resume: bool = False
    """Resume the run in --out, on the same dataset and with its own settings."""
    tries: int | None = None
    """Train the first release's smaller VLA instead, with this many restarts of its first stage."""
    opening_updates: int | None = None
    """Train that VLA, with this many gradient steps in its first stage."""


def run(args: list[str]) -> None:
    """Run `footwork imitate`."""
    usual: Settings = ImitateSettings()
    if any(map(holds_state_demos, args)):
        from footwork.workflows.vla.gym_demos import CloningSettings  # Gymnasium is slow to import

        usual = CloningSettings()
    options, changes = parse("imitate", Imitate, args, fields_of(usual))
    overrides.apply(usual, changes, overrides.flag)  # to name a bad one's flag
    changes |= options.model_dump(include=set(FIRST_RELEASE_ONLY), exclude_none=True)
    done = imitate([options.dataset, *options.more], out=options.out, resume=options.resume, **changes)
    text = f"Imitated {done.episodes} episodes in {done.seconds:.0f} s. The base is {done.base}"
    report(options, asdict(done), text)
