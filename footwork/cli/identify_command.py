import shlex
from dataclasses import asdict
from pathlib import Path

from pydantic import Field

from footwork.cli.flags import Options, parse, report
from footwork.errors import UserError
from footwork.formats.files import unused


class Identify(Options):
    """System identification: fit the simulation to a robot's log, and write settings for `footwork train`.

    The exit status is 1 if the log gives no settings that can be trusted.
    """

    positional = "log"
    log: Path
    """An .mcap file that `footwork deploy` wrote, best with --excite."""
    out: Path | None = None
    """A new JSON file for the settings; by default, identified.json or the next free name after it."""
    robot: Path | None = None
    """An imported robot's folder; by default, the copy in the run that trained the policy."""
    validate_on: Path | None = None
    """A second log of the same robot, to score the fit on; by default, a quarter of the first serves."""
    known: tuple[str, ...] = ()
    """Values that are not to be fitted, such as payload=0.05, in the units of the report."""
    candidates: int = Field(2048, ge=128, le=1_000_000)
    """The number of candidates in the global search, which a local one follows."""
    windows: int = Field(96, ge=12, le=2048)
    """The most stretches of the log that are fitted, of 0.2 s each, or 0.6 s for an arm."""
    seed: int = Field(0, ge=0, lt=2**63)
    """The random seed of the search."""
    backend: str = "lanes"
    """The simulator; `footwork list` names them."""
    threads: int | None = Field(None, ge=1, le=1024)
    """The simulator's threads; by default, one for each core. The result does not depend on it."""


def run(args: list[str]) -> int:
    """Run `footwork identify`."""
    options, _ = parse("identify", Identify, args)
    known = _known(options.known)
    from footwork.sim2real.identification.estimates import table
    from footwork.workflows.identifying import identify

    out = options.out or unused(Path("identified.json"))
    result = identify(**options.model_dump(exclude={"as_json", "out", "known"}), out=out, known=known)
    text = table(result)
    if result.settings:  # the table ends with the command that trains
        text += f" --init {shlex.quote(result.policy or 'POLICY')}"
        text += "" if result.policy else "\nPOLICY is the deployed policy's file, which was not found here."
    report(options, {**asdict(result), "undetermined": result.undetermined}, text)
    return 1 if result.refusal else 0


def _known(words: tuple[str, ...]) -> dict[str, float]:
    values = {}
    for word in words:
        name, _, number = word.partition("=")
        try:
            values[name.replace("-", "_")] = float(number)
        except ValueError:
            raise UserError(f"--known cannot be {word!r}; give NAME=NUMBER, such as payload=0.05") from None
    return values
