"""Imports a URDF or an MJCF into a robot's folder, and tests whether the robot stands."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.errors import UserError
from footwork.formats.files import naming
from footwork.robots import description, menagerie
from footwork.robots.importing import mjcf, urdf, xml_text
from footwork.robots.importing.describing import describe
from footwork.robots.importing.mechanism import MAX_JOINTS, Mechanism, Note, Notes
from footwork.robots.importing.writing import files_of
from footwork.robots.robot import Robot, without_warnings

REPORT_NAME = "report.txt"
_READERS = {"robot": urdf.read, "mujoco": mjcf.read}
SECONDS = 3.0
MOST_SINKING, MOST_TILT_RAD, MOST_SAG_RAD = 0.2, 0.25, 0.35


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
) -> Imported:
    """Turn a URDF, an MJCF or a Menagerie robot's name into the new folder `out`.

    `floating` and `feet` replace the guesses. `packages` are folders to look in for package:// meshes.
    """
    folder, notes = Path(out), Notes()
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder; choose another --out")
    mechanism = _read(_file_of(source), tuple(Path(x).absolute() for x in packages), notes)
    described = describe(mechanism, floating, feet, notes)
    files = files_of(mechanism, described.joints) | {description.NAME: described.toml().encode()}
    with _written(folder, files | {REPORT_NAME: b""}):
        robot = description.load(folder)
        mass_kg, facts = float(robot.model.body_mass.sum()), (robot.base, bool(mechanism.floating))
        parts, standing = (tuple(robot.joints), robot.feet), try_standing(robot)
        result = Imported(folder, robot.name, mass_kg, *facts, *parts, *standing, tuple(notes.all()))
        (folder / REPORT_NAME).write_text(f"{result}\n", "utf-8")
    return result


@contextmanager
def _written(folder: Path, files: dict[str, bytes]) -> Iterator[None]:
    """After a failure, the files are gone again, and so are the folders that were made for them."""
    paths = {folder / name: data for name, data in files.items()}
    new_folders = {x for path in paths for x in path.parents if not x.exists()}
    try:
        for path, data in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with naming(path):
                path.write_bytes(data)
        yield
    except BaseException:
        for path in (*paths, *sorted(new_folders, reverse=True)):
            with suppress(OSError):
                path.unlink() if path in paths else path.rmdir()
        raise


def _file_of(source: Path | str) -> Path:
    path = Path(source)
    if menagerie.has(str(source)) and not path.is_file():
        return menagerie.model_file(str(source))
    if path.is_dir():
        raise UserError(f"{path} is a folder; give the URDF or MJCF file in it")
    if not path.exists() and not path.suffix and (close := menagerie.nearest(str(source))):
        raise UserError(f"there is no file {path}; did you mean Menagerie's {close}?")
    return path


def _read(path: Path, packages: tuple[Path, ...], notes: Notes) -> Mechanism:
    root = xml_text.read(path)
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


class Standing(NamedTuple):
    """The result of the standing test, and a sentence about it."""

    holds: bool
    text: str


def try_standing(robot: Robot) -> Standing:
    """Test in MuJoCo whether the PD gains hold the default pose. A biped is kept upright for this."""
    spec, steadied = robot.spec(), len(robot.feet) == 2
    if robot.feet:
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    model = spec.compile()
    data, base = mujoco.MjData(model), model.body(robot.base).id
    data.qpos, data.ctrl[robot.actuator_ids] = robot.default_qpos, robot.default_joint_pos
    if steadied:
        model.dof_armature[[0, 1, 3, 4, 5]] = 1e6
    with without_warnings():
        mujoco.mj_step(model, data, round(SECONDS / model.opt.timestep))
    if data.warning.number.any():
        return Standing(False, "the simulation became unstable; check the masses, and lower the gains")
    sag = np.abs(data.qpos[model.jnt_qposadr[robot.joint_ids]] - robot.default_joint_pos)
    text = f"{robot.joint_names[sag.argmax()]} gives the most, {sag.max():.2f}"
    holds = sag.max() < MOST_SAG_RAD
    if robot.feet:
        height_m, tilt = robot.default_qpos[2], math.acos(min(data.xmat[base, 8], 1.0))
        sinking_m = height_m - data.qpos[2]
        holds &= sinking_m < MOST_SINKING * height_m and tilt < MOST_TILT_RAD
        how = "kept upright, it" if steadied else f"it tilts by {tilt:.2f} rad and"
        text = f"{how} sinks by {100 * sinking_m:.1f} cm of {100 * height_m:.0f}; {text}"
    return Standing(bool(holds), text if holds else f"{text}; change the pose or the gains in robot.toml")
