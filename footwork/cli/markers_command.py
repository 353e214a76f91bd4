from pathlib import Path

from footwork.cli.flags import Options, parse, report
from footwork.errors import UserError
from footwork.formats.files import check_free, write_new


class Markers(Options):
    """Write ArUco markers to print for an arm: a sheet for `footwork inspect`, and objects' stickers.

    With --task or --policy, it also writes a rig file that says where each marker is on its object.
    """

    out: Path = Path("markers.pdf")
    """The PDF to write. Any rig file gets the same name, with .json."""
    rig: Path | None = None
    """A rig file whose `tracked` objects get markers, in place of the default ones."""
    task: str | None = None
    """Fit a marker to each object of this task that the rig does not list: a name, or FILE.py:FUNCTION."""
    policy: str | None = None
    """The same for the task of this policy, with the settings of its training."""
    robot: str | None = None
    """In place of the task's own: a built-in robot, or an imported one's folder."""


def run(args: list[str]) -> None:
    """Run `footwork markers`."""
    options, _ = parse("markers", Markers, args)
    if options.out.suffix.lower() != ".pdf":
        raise UserError(f"the pages are a PDF; make {options.out} end in .pdf")
    check_free(options.out)
    from footwork.sim2real.runtime.vision import markers, printing, rig

    rigged, new_rig = rig.read(options.rig) if options.rig else rig.Rig(), None
    if options.task or options.policy or options.robot:
        check_free(new_rig := options.out.with_suffix(".json"))
        from footwork.workflows.rehearsing import with_markers

        rigged = with_markers(rigged, options.task, options.policy, options.robot)
    stickers = markers.stickers_of(rigged)
    values: dict[str, object] = {"path": write_new(options.out, printing.pdf(stickers))}
    lines = [f"Wrote {values['path']}. Print it in colour at actual size, and measure its 100 mm line."]
    if new_rig:
        rig.write(new_rig, rigged)
        values |= {"rig": new_rig, **rigged.model_dump(include={"tracked"})}
        lines += [f"  {printing.caption(name, x)}" for name, x in stickers.items()]
        then = (
            "`footwork deploy`" if rigged.cameras else "`footwork inspect`, once you have added the cameras"
        )
        lines.append(f"Wrote {new_rig}, the --rig for {then}.")
    report(options, values, "\n".join(lines))
