"""Makes a robot's own URDF or MJCF usable as a plant: mends what MuJoCo cannot load, and aligns its frame.

MuJoCo reads the file, so its masses, joints and colliders owe nothing to the importer.
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from footwork.robots import Robot, linkages
from footwork.robots.importing import xml_text

log = logging.getLogger(__name__)

_QUAT = mujoco.mjtOrientation.mjORIENTATION_QUAT
_MOST_STL_FACES = 200_000
_LEAST_TURN_RAD, _LEAST_SHIFT = 0.1, 0.1
"""Below these, two models of one robot differ only by their makers' tolerances. The shift is of its size."""


def is_urdf(path: Path) -> bool:
    """Return whether a model file is a URDF, whatever its name ends in."""
    text = xml_text.read_text(path, path.stat().st_size)
    return "<robot" in text and "<worldbody" not in text and "<link" in text


def read(path: Path) -> mujoco.MjSpec:
    """Parse a model file. Meshes are found as the import finds them, and absent ones are left out."""
    try:
        if path.suffix.islower() or path.suffix.lower() not in (".xml", ".urdf"):
            spec = mujoco.MjSpec.from_file(str(path))
        else:  # MuJoCo knows these endings only in lower case
            lower = str(path.with_suffix(path.suffix.lower()))
            spec = mujoco.MjSpec.from_file(lower, include={lower: path.read_bytes()})
    except ValueError:
        if not is_urdf(path):
            raise
        spec = _without_looks(path)
    _mend_assets(spec, path)
    if is_urdf(path):
        _mend_inertias(spec)
    return spec


def _without_looks(path: Path) -> mujoco.MjSpec:
    """Exporters write visuals and materials that ROS takes and MuJoCo refuses."""
    root = xml_text.read(path)
    for node in (root, *root.findall("link")):
        node[:] = [x for x in node if x.tag in ("link", "joint", "mujoco", "inertial", "collision")]
    for node in root.iter("collision"):
        node.attrib, node[:] = {}, [x for x in node if x.tag in ("origin", "geometry")]
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, "unicode"))
    spec.modelfiledir = f"{path.parent.absolute()}/"
    return spec


def _mend_assets(spec: mujoco.MjSpec, path: Path) -> None:
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    for mesh in [x for x in spec.meshes if x.file]:
        # Unitree's URDFs give the folder both in `meshdir` and in each file name.
        places = (path.parent / spec.meshdir / mesh.file, path.parent / mesh.file)
        if found := next(filter(_is_readable, places), None):
            mesh.file = mesh.file if found is places[0] else str(found.resolve())
            continue
        geoms = [geom for geom in spec.geoms if geom.meshname == mesh.name]
        collides = any(geom.contype or geom.conaffinity or geom.name in paired for geom in geoms)
        if collides and _convert(mesh, path, places[0]):
            continue
        lost = {geom.name for geom in geoms}
        for element in (*(x for x in spec.pairs if lost & {x.geomname1, x.geomname2}), *geoms, mesh):
            spec.delete(element)
    for texture in spec.textures:
        if texture.file and not (path.parent / spec.texturedir / texture.file).is_file():
            texture.file, texture.builtin = "", mujoco.mjtBuiltin.mjBUILTIN_FLAT
            texture.width = texture.height = 8


def _is_readable(path: Path) -> bool:
    """Whether MuJoCo opens this mesh itself. Of STL files, it takes only binary ones up to a size."""
    if not path.is_file() or path.suffix.lower() == ".dae":
        return False
    if path.suffix.lower() != ".stl":
        return True
    with path.open("rb") as file:
        faces = int.from_bytes(file.read(84)[80:], "little")
    return faces <= _MOST_STL_FACES and path.stat().st_size == 84 + 50 * faces


def _convert(mesh: mujoco.MjsMesh, path: Path, usual: Path) -> bool:
    """Give a collider its vertices, of which MuJoCo takes the convex hull. False if they cannot be had."""
    from footwork.robots.importing import meshes  # trimesh is slow to import

    try:
        parts = meshes.load(usual if usual.is_file() else meshes.locate(mesh.file, path))
    except meshes.Unusable as error:
        log.warning("A collider of %s is left out: %s", path, error)
        return False
    mesh.file = ""
    mesh.uservert = np.unique(np.concatenate([part.vertices for part in parts]), axis=0).ravel()
    return True


def _mend_inertias(spec: mujoco.MjSpec) -> None:
    """In a URDF, a link with no <inertial> weighs nothing, and other simulators take impossible inertias."""
    compiler = spec.compiler
    if any(body.mass for body in spec.bodies):
        compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    compiler.balanceinertia = True
    compiler.boundmass = max(compiler.boundmass, 1e-6)
    compiler.boundinertia = max(compiler.boundinertia, 1e-9)
    for body in spec.bodies:
        tensor = np.array(body.fullinertia)[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
        if np.isfinite(tensor).all() and np.linalg.eigvalsh(tensor)[0] < 1e-12:
            body.fullinertia = [*np.maximum(np.abs(np.diag(tensor)), 1e-9), 0, 0, 0]


def lock_joints(spec: mujoco.MjSpec, driven: Sequence[str]) -> None:
    """Fix a URDF's undriven joints whose two limits are the same, and their mimics. MuJoCo leaves them free.

    As in the import, limits of 0 and 0 count as none.
    """
    equal = [(x.name, x.range[0]) for x in spec.joints if x.range[0] == x.range[1]]
    waiting = [(name, position) for name, position in equal if 0 < abs(position) < xml_text.LARGEST]
    while waiting:
        name, position = waiting.pop(0)
        if name in driven or (joint := spec.joint(name)) is None:
            continue
        motion, moved = np.eye(4), position * joint.axis / np.linalg.norm(joint.axis)
        if joint.type == mujoco.mjtJoint.mjJNT_HINGE:
            motion[:3, :3] = Rotation.from_rotvec(moved).as_matrix()
        else:
            motion[:3, 3] = moved
        place(joint.parent, pose_of(joint.parent.pos, joint.parent.quat) @ motion)
        for mimic in [x for x in spec.equalities if name in (x.name1, x.name2)]:
            waiting += [(mimic.name1, np.polyval(mimic.data[4::-1], position))] * (mimic.name2 == name)
            spec.delete(mimic)
        spec.delete(joint)


def base_offset(robot: Robot, theirs: mujoco.MjModel, body: int) -> np.ndarray:
    """Return the pose of the robot's base in the frame of another model's `body`, going by their joints.

    It is the identity unless the import turned or moved the base.
    """
    points, axes = [], []
    for model, base in ((theirs, body), (robot.model, robot.model.body(robot.base).id)):
        data, ids = mujoco.MjData(model), [model.joint(name).id for name in robot.joints]
        mujoco.mj_kinematics(model, data)
        points.append((data.xanchor[ids] - data.xpos[base]) @ data.xmat[base].reshape(3, 3))
        axes.append(data.xaxis[ids] @ data.xmat[base].reshape(3, 3))
    size_m, offset = np.ptp(points[1], axis=0).max() + 1e-6, np.eye(4)
    # The identity's own axes settle a turn about a line that all joints share.
    there, here = (
        np.vstack([(x - x.mean(0)) / size_m, 0.1 * y, 1e-3 * np.eye(3)]) for x, y in zip(points, axes)
    )
    turn = Rotation.align_vectors(there, here)[0]
    if turn.magnitude() > _LEAST_TURN_RAD:
        offset[:3, :3] = turn.as_matrix()
    shift = np.median(points[0] - points[1] @ offset[:3, :3].T, axis=0)
    if np.linalg.norm(shift) > _LEAST_SHIFT * size_m:
        offset[:3, 3] = shift
    return offset


def align(spec: mujoco.MjSpec, root: mujoco.MjsBody, robot: Robot, path: Path) -> None:
    """Make the file that `robot` was imported from agree with it in its base's frame and its mimic joints."""
    for element in (*spec.keys, *spec.sensors, *spec.actuators):  # the plant brings its own motors
        spec.delete(element)
    theirs = spec.compile()
    offset, ours = base_offset(robot, theirs, root.id), robot.model
    if is_urdf(path):
        _exclude_overlaps(spec, theirs, robot)
    if not robot.feet:
        base = ours.body(robot.base)
        place(root, pose_of(base.pos, base.quat) @ np.linalg.inv(offset))
    elif not np.allclose(offset, np.eye(4)):
        _reframe(spec, root, theirs, offset)
    coupled = {name for equality in spec.equalities for name in (equality.name1, equality.name2)}
    for i in np.flatnonzero(ours.eq_type == mujoco.mjtEq.mjEQ_JOINT):  # older MuJoCo ignores a URDF's mimics
        first, second = (ours.joint(x).name for x in (ours.eq_obj1id[i], ours.eq_obj2id[i]))
        if first not in coupled and spec.joint(first) and spec.joint(second):
            kinds = {"type": mujoco.mjtEq.mjEQ_JOINT, "objtype": mujoco.mjtObj.mjOBJ_JOINT}
            spec.add_equality(name1=first, name2=second, data=ours.eq_data[i], **kinds)


def _exclude_overlaps(spec: mujoco.MjSpec, model: mujoco.MjModel, robot: Robot) -> None:
    """A URDF cannot say which links may overlap, and those that do so at rest would jam their joints."""
    data = mujoco.MjData(model)
    ids = model.jnt_qposadr[[model.joint(name).id for name in robot.joints]]
    linkages.move(model, data, ids, robot.default_joint_pos)
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    for pair in np.unique(np.sort(model.geom_bodyid[data.contact.geom], 1), axis=0):
        first, second = (model.body(body).name for body in pair)
        spec.add_exclude(bodyname1=first, bodyname2=second)


def _reframe(spec: mujoco.MjSpec, root: mujoco.MjsBody, model: mujoco.MjModel, offset: np.ndarray) -> None:
    """Move a body's frame by `offset`, and leave all that it carries in place."""
    back, body = np.linalg.inv(offset), model.body(root.id)
    parts, frame = [*root.bodies, *root.geoms, *root.sites, *root.cameras, *root.frames], root.add_frame()
    place(frame, back)
    for part in (x for x in parts if x.frame is None):
        part.set_frame(frame)
    set_inertia(root, body.mass[0], body.inertia, back @ pose_of(body.ipos, body.iquat))
    for equality in spec.equalities:
        if equality.type == mujoco.mjtEq.mjEQ_CONNECT and equality.name1 == root.name:
            equality.data[:3] = (back @ [*equality.data[:3], 1])[:3]


def pose_of(pos: np.ndarray, quat: np.ndarray) -> np.ndarray:
    """Make a 4 by 4 pose from a position and a wxyz quaternion."""
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_quat(np.roll(quat, -1)).as_matrix(), pos
    return pose


def quat_of(axes: np.ndarray) -> np.ndarray:
    """Convert a rotation matrix to a wxyz quaternion."""
    return np.roll(Rotation.from_matrix(axes).as_quat(), 1)


def place(element: Any, pose: np.ndarray) -> None:
    """Set the pose of a body, geom or frame of an MjSpec."""
    element.pos, element.quat, element.alt.type = pose[:3, 3], quat_of(pose[:3, :3]), _QUAT


def set_inertia(body: mujoco.MjsBody, mass_kg: float, moments: np.ndarray, pose: np.ndarray) -> None:
    """Give a body of an MjSpec a mass, and principal moments about the axes of a pose in its frame."""
    body.explicitinertial, body.mass = True, mass_kg
    body.inertia, body.fullinertia = moments, [np.nan] * 6
    body.ipos, body.iquat, body.ialt.type = pose[:3, 3], quat_of(pose[:3, :3]), _QUAT
