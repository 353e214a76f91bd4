"""Reading an MJCF, through MuJoCo's compiler."""

import posixpath
import re
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import trimesh

from footwork.errors import UserError, one_line
from footwork.robots.importing import meshes, xml_text
from footwork.robots.importing.mechanism import (
    GREY,
    MAX_LINKS,
    MAX_TRIANGLES,
    Axis,
    Link,
    Mechanism,
    Solid,
    axes_of,
    pose_of,
)
from footwork.robots.importing.mjcf_drives import add_drives, add_loops, name_of
from footwork.robots.importing.notes import Notes
from footwork.robots.importing.xml_text import Node

_JOINTS = {getattr(mujoco.mjtJoint, f"mjJNT_{x.upper()}"): x for x in ("hinge", "slide", "ball")}
_SIZES = {"sphere": 1, "capsule": 2, "cylinder": 2, "box": 3, "ellipsoid": 3}
_GENERATORS = ("replicate", "composite", "flexcomp", "attach", "plugin")
"""They make files of any size from a few lines, or bring in others."""
_LOST_GROUP = -1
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
    given, gyros = _given_inertias(root), [node.get("site") for node in _nodes(root, "gyro")]
    model = _compile(root, path, packages, notes)
    base = max(range(model.nbody), key=lambda b: np.count_nonzero(model.body_rootid[model.jnt_bodyid] == b))
    bodies = [b for b in range(1, model.nbody) if model.body_rootid[b] == base]
    if not bodies:
        raise UserError(f"{path} has no body with a joint; give a robot's model")
    for body in set(model.body_rootid.tolist()) - {0, base}:
        notes.add("left out", "Objects beside the robot", name_of(model.body(body), "body"))
    shown = model.geom_dataid[model.geom_type == mujoco.mjtGeom.mjGEOM_MESH]
    if model.mesh_facenum[shown].sum() > MAX_TRIANGLES:
        raise root.error(f"the meshes come to over {MAX_TRIANGLES:,} triangles; simplify them")
    links = [_link(model, body, notes) for body in bodies]
    for link in links:
        link.inertia = given.get(link.name, link.inertia)
    floating = bool(model.body_dofnum[base] == 6 and model.body_jntnum[base] == 1)
    mechanism = Mechanism(root.get("model", "").strip() or path.stem, path, links, floating)
    if links[0].joints:  # the base needs to be a link that no motor moves
        links[0].parent = mechanism.unused("mount")
        links.insert(0, Link(links[0].parent))
    add_drives(model, mechanism, notes)
    add_loops(model, mechanism, notes)
    _add_rest_pose(model, mechanism)
    names = {body: name_of(model.body(body), "body") for body in bodies}
    excluded = (divmod(x, 2**16) for x in model.exclude_signature.tolist())
    mechanism.excluded = [(names[a], names[b]) for a, b in excluded if a in names and b in names]
    mechanism.imu = next((x.name for x in links for site in gyros if f"site {site}" in x.frames), None)
    return mechanism


def _add_rest_pose(model: mujoco.MjModel, mechanism: Mechanism) -> None:
    """Take the keyframe that is named as a home pose, or else the first."""
    if not model.nkey:
        return
    keys = [model.key(i) for i in range(model.nkey)]
    qpos = next((x for x in keys if re.search("home|stand|default", x.name.lower())), keys[0]).qpos
    rest = {name_of(model.joint(j), "joint"): float(x) for j, x in enumerate(qpos[model.jnt_qposadr])}
    mechanism.rest_pos = {x.name: rest[x.name] for x in mechanism.joints if x.kind != "ball"}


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
            axes = axes_of(node.numbers("quat", 4, (1, 0, 0, 0)))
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
            node.set("scale", "1 1 1")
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
        raise UserError(f"{place}: MuJoCo says {one_line(reason)}; correct that") from error


def _hide_lost(
    model: mujoco.MjModel, lost: dict[str, UserError], weighed: set[str | None], notes: Notes
) -> None:
    for geom in np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_MESH).tolist():
        if error := lost.get(model.mesh(model.geom_dataid[geom]).name):
            body = name_of(model.body(model.geom_bodyid[geom]), "body")
            if _collides(model, geom):
                notes.add("warning", meshes.lost_collider(error), body)
            else:
                notes.add("left out", f"A visual mesh, at {error}. Links", body)
            if body not in weighed:
                notes.add("warning", "Masses that come from shapes lack the missing meshes' share", body)
            model.geom_group[geom] = _LOST_GROUP


def _collides(model: mujoco.MjModel, geom: int) -> bool:
    paired = geom in (*model.pair_geom1, *model.pair_geom2)
    return bool(model.geom_contype[geom] or model.geom_conaffinity[geom] or paired)


def _link(model: mujoco.MjModel, index: int, notes: Notes) -> Link:
    body, parent, axes = model.body(index), model.body_parentid[index], axes_of(model.body_iquat[index])
    link = Link(name_of(body, "body"), name_of(model.body(parent), "body") if parent else None)
    link.pose, link.com = pose_of(body.pos, axes_of(body.quat)), body.ipos.copy()
    link.mass, link.inertia = float(body.mass[0]), axes * body.inertia @ axes.T
    link.gravcomp = float(model.body_gravcomp[index])
    for site in map(model.site, np.flatnonzero(model.site_bodyid == index).tolist()):
        link.frames[f"site {name_of(site, 'site')}"] = pose_of(site.pos, axes_of(site.quat))
    for j in np.flatnonzero(model.jnt_bodyid == index).tolist():
        if mujoco.mjtJoint(model.jnt_type[j]) in _JOINTS:
            link.joints.append(_axis(model, j))
    for geom in np.flatnonzero((model.geom_bodyid == index) & (model.geom_group != _LOST_GROUP)).tolist():
        if (solid := _solid(model, geom)) is None:
            notes.add("left out", "Shapes of a kind that is not imported, on the links", link.name)
            continue
        link.colliders += [solid] if _collides(model, geom) else []
        link.visuals += [solid] if model.geom_group[geom] <= 2 else []
    return link


def _axis(model: mujoco.MjModel, index: int) -> Axis:
    joint = model.joint(index)
    is_ball = joint.type[0] == mujoco.mjtJoint.mjJNT_BALL
    return Axis(
        name_of(joint, "joint"),
        _JOINTS[mujoco.mjtJoint(joint.type[0])],  # type: ignore[arg-type]
        joint.axis.copy(),
        tuple(joint.range.tolist()) if joint.limited[0] else None,
        joint.pos.copy(),
        damping=float(joint.damping[0]),
        friction=float(joint.frictionloss[0]),
        armature=float(joint.armature[0]),
        stiffness=float(joint.stiffness[0]),
        spring_rest=0.0 if is_ball else float(joint.qpos_spring[0]),
        reference=0.0 if is_ball else float(joint.qpos0[0]),
    )


def _solid(model: mujoco.MjModel, index: int) -> Solid | None:
    geom = model.geom(index)
    kind = mujoco.mjtGeom(geom.type[0]).name.removeprefix("mjGEOM_").lower()
    rgba = model.mat_rgba[geom.matid[0]] if geom.matid[0] >= 0 else geom.rgba
    pose, colour = pose_of(geom.pos, axes_of(geom.quat)), (*rgba[:3].tolist(), 1.0) if rgba[3] else GREY
    if kind in _SIZES:
        return Solid(kind, pose, tuple(geom.size[: _SIZES[kind]].tolist()), rgba=colour)
    if kind != "mesh":
        return None
    mesh = model.mesh(geom.dataid[0])
    vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]].astype(float)
    faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]].copy()
    return Solid(kind, pose, (), vertices, faces, colour)
