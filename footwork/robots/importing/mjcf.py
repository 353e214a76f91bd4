"""Reading an MJCF, through MuJoCo's compiler."""

import posixpath
import re
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from footwork.errors import UserError
from footwork.robots.importing import meshes, xml_text
from footwork.robots.importing.mechanism import (
    GREY,
    MAX_LINKS,
    MAX_TRIANGLES,
    Axis,
    Link,
    Mechanism,
    Notes,
    Solid,
    pose_of,
)
from footwork.robots.importing.xml_text import Node

_JOINTS = {mujoco.mjtJoint.mjJNT_HINGE: "hinge", mujoco.mjtJoint.mjJNT_SLIDE: "slide"}
_SIZES = {"sphere": 1, "capsule": 2, "cylinder": 2, "box": 3, "ellipsoid": 3}
_GENERATORS = ("replicate", "composite", "flexcomp", "attach", "plugin")
"""They make files of any size from a few lines, or bring in others."""
_UNUSED = ("texture", "hfield", "skin", "sensor", "custom", "visual", "size", "model", "layer")
"""Some would have MuJoCo open files, or take any amount of memory."""


def read(root: Node, path: Path, packages: tuple[Path, ...], notes: Notes) -> Mechanism:
    """Read the robot of an MJCF: the kinematic tree that has the most joints."""
    xml_text.expand(root, path)
    for node in _nodes(root, *_GENERATORS):
        raise node.error(f"<{node.tag}> is not imported; have MuJoCo save the model as plain XML, without it")
    for node in (x for x in _nodes(root, "mesh") if "builtin" in x.attrib):
        raise node.error("built-in meshes are not imported; use a primitive, or a mesh file")
    if len(_nodes(root, "body")) > MAX_LINKS:
        raise root.error(f"the model has over {MAX_LINKS} bodies; give one robot")
    given = _given_inertias(root)
    model = _compile(root, path, packages, notes)
    base = max(range(model.nbody), key=lambda b: np.count_nonzero(model.body_rootid[model.jnt_bodyid] == b))
    bodies = [b for b in range(1, model.nbody) if model.body_rootid[b] == base]
    if not bodies:
        raise UserError(f"{path} has no body with a joint; give a robot's model")
    for body in set(model.body_rootid.tolist()) - {0, base}:
        notes.add("left out", "Objects beside the robot", _name(model.body(body), "body"))
    shown = model.geom_dataid[model.geom_type == mujoco.mjtGeom.mjGEOM_MESH]
    if model.mesh_facenum[shown].sum() > MAX_TRIANGLES:
        raise root.error(f"the meshes come to over {MAX_TRIANGLES:,} triangles; simplify them")
    links = [_link(model, body, path, notes) for body in bodies]
    for link in links:
        link.inertia = given.get(link.name, link.inertia)
    floating = bool(model.body_dofnum[base] == 6 and model.body_jntnum[base] == 1)
    mechanism = Mechanism(root.get("model", "").strip() or path.stem, path, links, floating)
    if links[0].joints:  # the base needs to be a link that no motor moves
        links[0].parent = mechanism.unused("mount")
        links.insert(0, Link(links[0].parent))
    _couple(model, mechanism, notes)
    if model.nkey:
        first_key = model.key_qpos[0, model.jnt_qposadr]
        rest = {_name(model.joint(j), "joint"): pos for j, pos in enumerate(first_key)}
        mechanism.rest_pos = {joint.name: float(rest[joint.name]) for joint in mechanism.joints}
    return mechanism


def _nodes(root: Node, *tags: str) -> list[Node]:
    return [node for node in root.iter() if isinstance(node, Node) and node.tag in tags]


def _options(root: Node) -> dict[str, str]:
    return {key: value for node in _nodes(root, "compiler") for key, value in node.attrib.items()}


def _given_inertias(root: Node) -> dict[str, np.ndarray]:
    """Take named bodies' tensors out, since MuJoCo would refuse an impossible one, or repair it unseen."""
    given: dict[str, np.ndarray] = {}
    if (options := _options(root)).get("inertiafromgeom") == "true" or "settotalmass" in options:
        return given  # the tensors are not the ones that count
    for body in _nodes(root, "body"):
        node, other_orientations = body.child("inertial"), {"euler", "axisangle", "xyaxes", "zaxis"}
        if node is None or not body.get("name") or node.attrib.keys() & other_orientations:
            continue
        if "fullinertia" in node.attrib:
            given[body.need("name")] = node.numbers("fullinertia", 6)[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
        else:
            axes = _axes(node.numbers("quat", 4, (1, 0, 0, 0)))
            given[body.need("name")] = axes * node.numbers("diaginertia", 3, (0, 0, 0)) @ axes.T
        node.attrib = {key: node.attrib[key] for key in ("pos", "mass") if key in node.attrib}
        node.set("diaginertia", "1 1 1")
    return given


def _compile(root: Node, path: Path, packages: tuple[Path, ...], notes: Notes) -> mujoco.MjModel:
    """MuJoCo opens no file itself: it gets the text, and each mesh as an OBJ."""
    options, lost = _options(root), {}
    folder = options.get("meshdir", options.get("assetdir", "")).replace("\\", "/")
    assets: dict[str, bytes] = {}
    for node in _nodes(root, "compiler"):
        node.attrib = {key: x for key, x in node.attrib.items() if not key.endswith("dir")}
        node.attrib |= {"fusestatic": "false", "discardvisual": "false"}
    for node in (x for x in _nodes(root, "mesh") if "file" in x.attrib):
        file = node.need("file").replace("\\", "/")
        name = node.attrib.setdefault("name", Path(file).stem)
        try:
            found = meshes.locate(file if "://" in file else posixpath.join(folder, file), path, packages)
            mesh = trimesh.util.concatenate(
                [trimesh.Trimesh(x.vertices, x.faces) for x in meshes.load(found)]
            )
        except meshes.Unusable as error:
            lost[name], mesh = node.error(str(error)), trimesh.creation.box((1e-3,) * 3)
        node.attrib.pop("content_type", None)
        node.set("file", f"{len(assets)}.obj")
        assets[node.need("file")] = mesh.export(file_type="obj", include_normals=False).encode()
    for part in root.iter():
        part[:] = [x for x in part if x.tag not in _UNUSED and x.get("type") != "hfield"]
        part.attrib.pop("texture", None)
    model = _load(root, assets, path)
    weighed = {body.get("name") for body in _nodes(root, "body") if body.children("inertial")}
    _hide_lost(model, lost, weighed, notes)
    return model


def _load(root: Node, assets: dict[str, bytes], path: Path) -> mujoco.MjModel:
    """Each element starts a line of its own, so that MuJoCo's line leads back to the user's file."""
    for node in root.iter():
        for child in node:
            node.text, child.tail = "\n", None if child is node[-1] else "\n"
    try:
        return mujoco.MjModel.from_xml_string(ElementTree.tostring(root, "unicode"), assets)
    except ValueError as error:
        reason, line, *_ = *re.split(r",? line (\d+)\s*$", str(error)), ""
        place = {str(i): x.place for i, x in enumerate(root.iter(), 1) if isinstance(x, Node)}.get(line, path)
        raise UserError(f"{place}: MuJoCo says {' '.join(reason.split())[:300]}; correct that") from error


def _hide_lost(
    model: mujoco.MjModel, lost: dict[str, UserError], weighed: set[str | None], notes: Notes
) -> None:
    for geom in np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_MESH).tolist():
        if error := lost.get(model.mesh(model.geom_dataid[geom]).name):
            body = _name(model.body(model.geom_bodyid[geom]), "body")
            if _collides(model, geom):
                raise UserError(f"a collider of the body {body!r}: {error}")
            notes.add("left out", f"A visual mesh, at {error}. Links", body)
            if body not in weighed:
                notes.add("warning", "Masses that come from shapes lack the missing meshes' share", body)
            model.geom_group[geom] = 5


def _name(part: mujoco._structs._MjModelBodyViews, kind: str) -> str:
    return str(part.name or f"{kind}_{part.id}")


def _axes(quat: np.ndarray) -> np.ndarray:
    return np.asarray(Rotation.from_quat(np.roll(quat, -1) if quat.any() else [0, 0, 0, 1]).as_matrix())


def _collides(model: mujoco.MjModel, geom: int) -> bool:
    paired = geom in (*model.pair_geom1, *model.pair_geom2)
    return bool(model.geom_contype[geom] or model.geom_conaffinity[geom] or paired)


def _link(model: mujoco.MjModel, index: int, path: Path, notes: Notes) -> Link:
    body, parent, axes = model.body(index), model.body_parentid[index], _axes(model.body_iquat[index])
    link = Link(_name(body, "body"), _name(model.body(parent), "body") if parent else None)
    link.pose, link.com = pose_of(body.pos, _axes(body.quat)), body.ipos.copy()
    link.mass, link.inertia = float(body.mass[0]), axes * body.inertia @ axes.T
    for j in np.flatnonzero(model.jnt_bodyid == index).tolist():
        if mujoco.mjtJoint(model.jnt_type[j]) in _JOINTS:
            link.joints.append(_axis(model, j))
        elif model.jnt_type[j] != mujoco.mjtJoint.mjJNT_FREE:
            raise UserError(f"{path}: the body {link.name!r} has a ball joint; make it three hinges")
    for geom in np.flatnonzero(model.geom_bodyid == index).tolist():
        if (solid := _solid(model, geom)) is None:
            notes.add("left out", "Shapes of a kind that is not imported, on the links", link.name)
            continue
        link.colliders += [solid] if _collides(model, geom) else []
        link.visuals += [solid] if model.geom_group[geom] <= 2 else []
    return link


def _axis(model: mujoco.MjModel, index: int) -> Axis:
    joint = model.joint(index)
    on_joints = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    motors = np.flatnonzero(on_joints & (model.actuator_trnid[:, 0] == index))
    on_tendon = bool(((model.wrap_type == mujoco.mjtWrap.mjWRAP_JOINT) & (model.wrap_objid == index)).any())
    efforts = [np.abs(model.jnt_actfrcrange[index]).min()] if model.jnt_actfrclimited[index] else []
    for motor in map(model.actuator, motors):
        gear = abs(motor.gear[0])
        efforts += [gear * np.abs(motor.forcerange).min()] if motor.forcelimited[0] else []
        if motor.ctrllimited[0] and not motor.biasprm.any():
            efforts.append(gear * abs(motor.gainprm[0]) * np.abs(motor.ctrlrange).min())
    return Axis(
        _name(joint, "joint"),
        _JOINTS[mujoco.mjtJoint(joint.type[0])],  # type: ignore[arg-type]
        joint.axis.copy(),
        tuple(joint.range.tolist()) if joint.limited[0] else None,
        joint.pos.copy(),
        effort=float(min(efforts, default=0)),
        damping=float(joint.damping[0]),
        friction=float(joint.frictionloss[0]),
        armature=float(joint.armature[0]),
        stiffness=float(joint.stiffness[0]),
        spring_rest=float(joint.qpos_spring[0]),
        reference=float(joint.qpos0[0]),
        driven=bool(len(motors) or on_tendon or not model.nu),
    )


def _solid(model: mujoco.MjModel, index: int) -> Solid | None:
    geom = model.geom(index)
    kind = mujoco.mjtGeom(geom.type[0]).name.removeprefix("mjGEOM_").lower()
    rgba = model.mat_rgba[geom.matid[0]] if geom.matid[0] >= 0 else geom.rgba
    pose, colour = pose_of(geom.pos, _axes(geom.quat)), (*rgba[:3].tolist(), 1.0) if rgba[3] else GREY
    if kind in _SIZES:
        return Solid(kind, pose, tuple(geom.size[: _SIZES[kind]].tolist()), rgba=colour)
    if kind != "mesh":
        return None
    mesh = model.mesh(geom.dataid[0])
    vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]].astype(float)
    faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]].copy()
    return Solid(kind, pose, (), vertices, faces, colour)


def _couple(model: mujoco.MjModel, mechanism: Mechanism, notes: Notes) -> None:
    joints = {joint.name: joint for joint in mechanism.joints}
    for i in np.flatnonzero(model.eq_active0).tolist():
        if model.eq_type[i] != mujoco.mjtEq.mjEQ_JOINT or model.eq_obj2id[i] < 0:
            raise UserError(
                f"{mechanism.source}: {_name(model.equality(i), 'equality')!r} closes a loop or holds a "
                "part; only equalities between two joints are imported, so delete it"
            )
        pair = [joints.get(_name(model.joint(j), "joint")) for j in (model.eq_obj1id[i], model.eq_obj2id[i])]
        follower, leader = pair
        if follower and leader:
            # MuJoCo's polynomial is between the distances from the two references.
            polynomial = np.polynomial.Polynomial(model.eq_data[i, :5])
            shifted = polynomial(np.polynomial.Polynomial([-leader.reference, 1])) + follower.reference
            follower.follows = leader.name, tuple(np.real(shifted.coef).tolist())
            leader.driven, follower.driven = leader.driven or follower.driven, False
    for tendon in map(model.tendon, range(model.ntendon)):
        notes.add("left out", "Tendons; the joints of a fixed one get motors", _name(tendon, "tendon"))
    for joint in joints.values():
        if not (joint.driven or joint.follows):
            notes.add("guess", "Joints with no actuator stay passive", joint.name)
