from pathlib import Path

from footwork.cli.flags import Options, parse, report
from footwork.errors import UserError
from footwork.formats.files import check_free, write_new


class Markers(Options):
    """Write ArUco markers to print for the SO-101: a sheet for `footwork inspect`, and objects' stickers."""

    out: Path = Path("markers.pdf")
    """The PDF to write."""
    rig: Path | None = None
    """A rig file whose `tracked` objects get markers, in place of the default ones."""


def run(args: list[str]) -> None:
    """Run `footwork markers`."""
    options, _ = parse("markers", Markers, args)
    if options.out.suffix.lower() != ".pdf":
        raise UserError(f"the pages are a PDF; make {options.out} end in .pdf")
    check_free(options.out)
    from footwork.sim2real.runtime.vision import markers, printing, rig

    path = write_new(
        options.out, printing.pdf(markers.stickers_of(rig.read(options.rig) if options.rig else rig.Rig()))
    )
    report(
        options,
        {"path": path},
        f"Wrote {path}. Print it in colour at actual size, and measure its 100 mm line.",
    )
