"""Imports a URDF or an MJCF into a robot's folder, and tests whether the robot stands."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from footwork.errors import UserError
from footwork.formats.files import check_empty, naming, new_folder
from footwork.robots import description, menagerie
from footwork.robots.importing import masses, mjcf, urdf, xml_text
from footwork.robots.importing import xacro as macros
from footwork.robots.importing.describing import describe
from footwork.robots.importing.mechanism import MAX_JOINTS, Mechanism
from footwork.robots.importing.notes import Note, Notes
from footwork.robots.importing.orientation import AxisName, direction_of
from footwork.robots.importing.standing import try_standing
from footwork.robots.importing.writing import files_of
from footwork.robots.robot import without_warnings

REPORT_NAME = "report.txt"
_READERS = {"robot": urdf.read, "mujoco": mjcf.read}


@dataclass(frozen=True)
class Imported:
    """The report of an import. Its `str` is the text of report.txt."""

    folder: Path
    name: str
    mass_kg: float
    base: str
    floating: bool
    joints: tuple[str, ...]
    """Those with a motor."""
    feet: tuple[str, ...]
    stands: bool
    """Or, with a fixed base, holds its pose."""
    standing: str
    notes: tuple[Note, ...]

    def __str__(self) -> str:
        verdict = ("It stands" if self.feet else "It holds its pose") if self.stands else "It gives way"
        counts = f"{self.mass_kg:.6g} kg, {len(self.joints)} motors, {len(self.feet)} feet"
        head = f"{self.name}: {counts}, and the {'floating' if self.floating else 'fixed'} base {self.base}"
        notes = (f"  {kind}: {text}" for kind, text in self.notes)
        return "\n".join([head, *notes, f"{verdict}: {self.standing}"])


@without_warnings()  # MuJoCo would log them in the working directory
def import_robot(
    source: Path | str,
    out: Path | str,
    *,
    floating: bool | None = None,
    feet: Sequence[str] = (),
    packages: Sequence[Path | str] = (),
    forward: AxisName | None = None,
    up: AxisName | None = None,
    xacro: bool = False,
    xacro_args: Sequence[str] = (),
) -> Imported:
    """Turn a URDF, an MJCF or a Menagerie robot's name into the new folder `out`.

    `floating`, `feet`, and the axes `forward` and `up` of the file's first link replace the guesses.
    `packages` are folders to look in for package:// meshes. With `xacro`, the file is expanded first, which
    runs the code in it; `xacro_args` are its arguments, each as NAME:=VALUE.
    """
    folder, notes = Path(out), Notes()
    check_empty(folder)
    if xacro_args and not xacro:
        raise UserError(
            "--xacro-args needs --xacro; add that if you trust the file, since xacro can run code"
        )
    axes, path = (direction_of(forward), direction_of(up)), _file_of(source)
    places = tuple(Path(x).absolute() for x in packages)
    root = macros.expand(path, places, xacro_args) if xacro else xml_text.read(path)
    mechanism = _read(root, path, places, notes)
    misplaced = masses.misplaced_centres(mechanism)
    for fault in misplaced:
        notes.add("warning", fault[0].upper() + fault[1:])
    described = describe(mechanism, floating, feet, notes, *axes)
    files = files_of(mechanism, described.joints) | {description.NAME: described.toml().encode()}
    with new_folder(folder, last=description.NAME) as partial:
        _write(files, partial, folder)
        robot = description.load(partial)
        mass_kg, facts = float(robot.model.body_mass.sum()), (robot.base, bool(mechanism.floating))
        parts, standing = (tuple(robot.joints), robot.feet), try_standing(robot)
        if misplaced and not standing.holds:  # the likeliest cause of whatever else went wrong
            standing = standing._replace(text=f"{misplaced[0]}. As it is, {standing.text}")
        result = Imported(folder, robot.name, mass_kg, *facts, *parts, *standing, tuple(notes.all()))
        _write({REPORT_NAME: f"{result}\n".encode()}, partial, folder)
    return result


def _write(files: dict[str, bytes], partial: Path, folder: Path) -> None:
    for name, data in files.items():
        with naming(folder / name):
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).write_bytes(data)


def _file_of(source: Path | str) -> Path:
    path = Path(source)
    if menagerie.has(str(source)) and not path.is_file():
        return menagerie.model_file(str(source))
    if path.is_dir():
        raise UserError(f"{path} is a folder; give the URDF or MJCF file in it")
    if not path.exists() and not path.suffix and (close := menagerie.nearest(str(source))):
        raise UserError(f"there is no file {path}; did you mean Menagerie's {close}?")
    return path


def _read(root: xml_text.Node, path: Path, packages: tuple[Path, ...], notes: Notes) -> Mechanism:
    if root.tag not in _READERS:
        raise root.error(f"<{root.tag}> starts neither a URDF (<robot>) nor an MJCF (<mujoco>); convert it")
    mechanism = _READERS[root.tag](root, path, packages, notes)
    joints = {joint.name: joint for joint in mechanism.joints}
    if len(joints) > MAX_JOINTS:
        raise UserError(f"{path} has {len(joints)} joints that move; give a robot of up to {MAX_JOINTS}")
    if not any(joint.driven for joint in joints.values()):
        raise UserError(f"{path} has no hinge or slide that a motor could drive; give a robot with one")
    for link in (x for x in mechanism.links if x.name == "world" and x.joints):
        raise UserError(f"{path}: the link {link.name!r} moves, but MuJoCo keeps that name; rename it")
    for joint in (x for x in joints.values() if x.follows):
        leader, seen = joint, set()
        while leader.follows:
            if leader.name in seen or leader.follows[0] not in joints:
                fault = f"{leader.name!r} mimics {leader.follows[0]!r}"
                raise UserError(f"{path}: {fault}; name a joint with a motor")
            seen.add(leader.name)
            leader = joints[leader.follows[0]]
        notes.add("warning", "Joints that follow another have no action", joint.name)
    return mechanism
