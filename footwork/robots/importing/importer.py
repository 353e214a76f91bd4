"""The import, from the user's file to the robot's folder."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from footwork.errors import UserError
from footwork.robots import description, menagerie
from footwork.robots.importing import mjcf, urdf, xml_text
from footwork.robots.importing.describing import describe
from footwork.robots.importing.mechanism import MAX_JOINTS, Mechanism
from footwork.robots.importing.notes import Note, Notes
from footwork.robots.importing.standing import try_standing
from footwork.robots.importing.writing import files_of

REPORT_NAME = "report.txt"
_READERS = {"robot": urdf.read, "mujoco": mjcf.read}


@dataclass(frozen=True)
class Imported:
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
        return "\n".join(
            [
                f"{self.name}: {self.mass_kg:.6g} kg, {len(self.joints)} motors, {len(self.feet)} feet, "
                f"and the {'floating' if self.floating else 'fixed'} base {self.base}",
                *(f"  {kind}: {text}" for kind, text in self.notes),
                f"{verdict}: {self.standing}",
            ]
        )


def import_robot(
    source: Path | str,
    out: Path | str,
    *,
    floating: bool | None = None,
    feet: Sequence[str] = (),
    packages: Sequence[Path | str] = (),
) -> Imported:
    """Turn a URDF, an MJCF or a Menagerie robot's name into the new folder `out`.

    `floating` and `feet` replace the guesses. `packages` are folders to look in for package:// meshes.
    """
    folder, notes = Path(out), Notes()
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder; choose another --out")
    path = menagerie.model_file(str(source)) if menagerie.has(str(source)) else Path(source)
    mechanism = _read(path, tuple(Path(x).absolute() for x in packages), notes)
    described = describe(mechanism, floating, feet, notes)
    files = files_of(mechanism, described.joints) | {description.NAME: described.toml().encode()}
    existed = folder.exists()
    try:
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        robot = description.load(folder)
        mass_kg, facts = float(robot.model.body_mass.sum()), (robot.base, bool(mechanism.floating))
        parts = tuple(robot.joints), robot.feet
        result = Imported(
            folder, robot.name, mass_kg, *facts, *parts, *try_standing(robot), tuple(notes.all())
        )
        (folder / REPORT_NAME).write_text(f"{result}\n", "utf-8")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # all of it is ours
        if existed:
            folder.mkdir(exist_ok=True)
        raise
    return result


def _read(path: Path, packages: tuple[Path, ...], notes: Notes) -> Mechanism:
    root = xml_text.read(path)
    if root.tag not in _READERS:
        raise root.error(f"<{root.tag}> starts neither a URDF (<robot>) nor an MJCF (<mujoco>); convert it")
    mechanism = _READERS[root.tag](root, path, packages, notes)
    joints = {joint.name: joint for joint in mechanism.joints}
    if not any(joint.driven for joint in joints.values()) or len(joints) > MAX_JOINTS:
        raise UserError(f"{path} has {len(joints)} joints; give up to {MAX_JOINTS}, and one with a motor")
    for joint in (x for x in joints.values() if x.follows):
        leader, seen = joint, set()
        while leader.follows:
            if leader.name in seen or leader.follows[0] not in joints:
                raise UserError(
                    f"{path}: {leader.name!r} mimics {leader.follows[0]!r}; name a joint with a motor"
                )
            seen.add(leader.name)
            leader = joints[leader.follows[0]]
        notes.add(
            "warning", "Joints that follow another have no action, and need the mujoco backend", joint.name
        )
    return mechanism
