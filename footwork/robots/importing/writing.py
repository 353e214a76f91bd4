"""A mechanism as MJCF, with its meshes."""

from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Comment, Element, SubElement, indent, tostring

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from footwork.robots.description import MJCF_NAME, JointDescription
from footwork.robots.importing.mechanism import Axis, Link, Mechanism, Solid

_OPTIONS = {"timestep": "0.005", "integrator": "implicitfast", "iterations": "10", "tolerance": "1e-5"}
_CLASSES = {
    "visual": {"group": "2", "contype": "0", "conaffinity": "0", "density": "0"},
    "collider": {"contype": "1", "conaffinity": "0", "friction": "0.8", "density": "0", "group": "3"},
}


def files_of(mechanism: Mechanism, joints: Mapping[str, JointDescription]) -> dict[str, bytes]:
    """Return robot.xml and its meshes, by their paths in the folder. No path comes from the user's file."""
    root = Element("mujoco", model=mechanism.name)
    files: dict[str, bytes] = {}
    root.append(Comment(" The gains in robot.toml replace those here. Colliders meet only the ground. "))
    SubElement(root, "compiler", angle="radian")
    SubElement(root, "option", _OPTIONS)
    defaults, assets = SubElement(root, "default"), SubElement(root, "asset")
    for name, values in _CLASSES.items():
        SubElement(SubElement(defaults, "default", {"class": name}), "geom", values)

    def add_mesh(solid: Solid) -> str:
        text = trimesh.Trimesh(solid.vertices, solid.faces).export(file_type="obj", digits=6).encode()
        path = next((path for path, x in files.items() if x == text), f"meshes/{len(files)}.obj")
        if path not in files:  # a shell, since many looks are open surfaces with no volume
            SubElement(assets, "mesh", name=path, file=path, inertia="shell")
        files[path] = text
        return path

    bodies: dict[str | None, Element] = {None: SubElement(root, "worldbody")}
    for link in mechanism.links:
        bodies[link.name] = body = _body(bodies[link.parent], link, mechanism.floating)
        # A link with no look is drawn as its colliders.
        for kind, solids in (("collider", link.colliders), ("visual", link.visuals or link.colliders)):
            for solid in (x for x in solids if x.kind != "mesh" or len(np.unique(x.vertices, axis=0)) > 3):
                shape = {"mesh": add_mesh(solid)} if solid.kind == "mesh" else {"size": _text(solid.size)}
                look = {"rgba": _text(solid.rgba, 3)} if kind == "visual" else {}
                attributes = {"class": kind, "type": solid.kind} | shape | _pose(solid.pose) | look
                SubElement(body, "geom", attributes)
    _add_motors(root, mechanism, joints)
    indent(root)
    return {MJCF_NAME: (tostring(root, "unicode") + "\n").encode(), **files}


def _text(values: Iterable[float] | float, digits: int = 9) -> str:
    return " ".join(f"{x + 0.0:.{digits}g}" for x in np.round(np.ravel(values), 15))  # type: ignore[arg-type]


def _pose(pose: np.ndarray) -> dict[str, str]:
    quat = np.roll(Rotation.from_matrix(pose[:3, :3]).as_quat(canonical=True), 1)
    texts = {"pos": _text(pose[:3, 3]), "quat": _text(quat)}
    return {key: text for key, text in texts.items() if text not in ("0 0 0", "1 0 0 0")}


def _body(parent: Element, link: Link, floating: bool | None) -> Element:
    body = SubElement(parent, "body", {"name": link.name} | _pose(link.pose))
    if link.parent is None and floating:
        SubElement(body, "freejoint")
    if link.mass:
        tensor = _text(link.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]])
        SubElement(body, "inertial", mass=_text(link.mass), pos=_text(link.com), fullinertia=tensor)
    for joint in link.joints:
        SubElement(body, "joint", {"name": joint.name, "type": joint.kind} | _attributes(joint))
    return body


def _attributes(joint: Axis) -> dict[str, str]:
    values = {
        "axis": joint.direction,
        "pos": joint.anchor,
        "range": joint.limits or 0.0,
        "ref": joint.reference,
        "armature": joint.armature,
        "damping": joint.damping,
        "frictionloss": joint.friction,
        "stiffness": joint.stiffness,
        "springref": joint.spring_rest if joint.stiffness else 0.0,
    }
    return {key: _text(x) for key, x in values.items() if np.any(x)}  # type: ignore[arg-type]


def _add_motors(root: Element, mechanism: Mechanism, joints: Mapping[str, JointDescription]) -> None:
    couplings, motors = SubElement(root, "equality"), SubElement(root, "actuator")
    references = {joint.name: joint.reference for joint in mechanism.joints}
    for joint in mechanism.joints:
        if joint.follows:
            leader, polynomial = joint.follows[0], np.polynomial.Polynomial(joint.follows[1])
            shifted = polynomial(np.polynomial.Polynomial([references[leader], 1])) - joint.reference
            terms = _text([*shifted.coef, 0, 0, 0, 0][:5])
            SubElement(couplings, "joint", joint1=joint.name, joint2=leader, polycoef=terms, solref="0.01 1")
        elif joint.driven:
            gains = {"kp": _text(joints[joint.name].kp), "kv": _text(joints[joint.name].kd)}
            limit = _text([-joint.effort, joint.effort])
            SubElement(motors, "position", {}, name=joint.name, joint=joint.name, forcerange=limit, **gains)
