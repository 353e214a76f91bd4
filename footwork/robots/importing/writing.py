"""A mechanism as MJCF, with its meshes."""

from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Comment, Element, SubElement, indent, tostring

import mujoco
import numpy as np
import trimesh

from footwork.robots.description import MJCF_NAME, JointDescription
from footwork.robots.importing.mechanism import TIMESTEP_S, Axis, Link, Mechanism, Solid

_OPTIONS = {
    "timestep": str(TIMESTEP_S),
    "integrator": "implicitfast",
    "iterations": "10",
    "tolerance": "1e-5",
}
_STIFF = {"solref": "0.01 1", "solimp": "0.98 0.995 0.001"}
"""MuJoCo's constraints give way in proportion to acceleration, so light parts need harder ones."""
_COLLIDER = {"contype": "1", "conaffinity": "0", "friction": "0.8", "density": "0", "group": "3"}
_CLASSES = {
    "visual": {"group": "2", "contype": "0", "conaffinity": "0", "density": "0"},
    "collider": _COLLIDER,
    "paired": _COLLIDER | {"contype": "0"},
    "pad": _COLLIDER | _STIFF | {"friction": "1.2"},
}


def bare_mjcf(mechanism: Mechanism) -> str:
    """Return an MJCF of the joints and constraints alone, with the base fixed at the origin."""
    root = Element("mujoco")
    SubElement(root, "compiler", angle="radian")
    _add_bodies(root, mechanism)[mechanism.links[0].name].attrib = {"name": mechanism.links[0].name}
    return tostring(root, "unicode")


def files_of(mechanism: Mechanism, joints: Mapping[str, JointDescription]) -> dict[str, bytes]:
    """Return robot.xml and its meshes, by their paths in the folder. No path comes from the user's file."""
    root = Element("mujoco", model=mechanism.name)
    files: dict[str, bytes] = {}
    root.append(
        Comment(
            " The gains in robot.toml replace those here. Links meet each other only in the pairs below. "
        )
    )
    SubElement(root, "compiler", angle="radian")
    SubElement(root, "option", _OPTIONS)
    defaults, assets = SubElement(root, "default"), SubElement(root, "asset")
    for name in dict.fromkeys(
        ["visual", "collider", *(x.role for y in mechanism.links for x in y.colliders)]
    ):
        SubElement(SubElement(defaults, "default", {"class": name}), "geom", _CLASSES[name])

    def add_mesh(solid: Solid) -> str:
        text = trimesh.Trimesh(solid.vertices, solid.faces).export(file_type="obj", digits=6).encode()
        path = next((path for path, x in files.items() if x == text), f"meshes/{len(files)}.obj")
        if path not in files:  # a shell, since many looks are open surfaces with no volume
            SubElement(assets, "mesh", name=path, file=path, inertia="shell")
        files[path] = text
        return path

    bodies = _add_bodies(root, mechanism)
    if mechanism.floating:
        bodies[mechanism.links[0].name].insert(0, Element("freejoint"))
    for link in mechanism.links:
        looks = link.visuals or [x for x in link.colliders if x.role == "collider"]  # so that it is drawn
        solids = [(x.role, x) for x in link.colliders] + [("visual", x) for x in looks]
        place = next((i for i, x in enumerate(bodies[link.name]) if x.tag == "body"), len(bodies[link.name]))
        for kind, solid in reversed(solids):
            if solid.kind != "mesh" or len(np.unique(solid.vertices, axis=0)) > 3:
                shape = {"mesh": add_mesh(solid)} if solid.kind == "mesh" else {"size": _text(solid.size)}
                more = {"rgba": _text(solid.rgba, 3)} if kind == "visual" else {"name": solid.name}
                attributes = {"class": kind, "type": solid.kind} | shape | _pose(solid.pose) | more
                bodies[link.name].insert(place, Element("geom", {k: x for k, x in attributes.items() if x}))
    contact = SubElement(root, "contact")
    for first, second in mechanism.pairs:
        SubElement(contact, "pair", geom1=first, geom2=second, condim="1")
    _add_motors(root, mechanism, joints)
    indent(root)
    return {MJCF_NAME: (tostring(root, "unicode") + "\n").encode(), **files}


def _text(values: Iterable[float] | float, digits: int = 9) -> str:
    return " ".join(f"{round(x, 15) + 0.0:.{digits}g}" for x in np.ravel(values).tolist())  # type: ignore[arg-type]


def _pose(pose: np.ndarray) -> dict[str, str]:
    quat = np.zeros(4)
    mujoco.mju_mat2Quat(quat, pose[:3, :3].ravel())
    quat *= np.sign(quat[0]) or 1
    texts = {"pos": _text(pose[:3, 3]), "quat": _text(quat)}
    return {key: text for key, text in texts.items() if text not in ("0 0 0", "1 0 0 0")}


def _add_bodies(root: Element, mechanism: Mechanism) -> dict[str | None, Element]:
    """Add the kinematic tree, its sites and its equality constraints."""
    bodies: dict[str | None, Element] = {None: SubElement(root, "worldbody")}
    sites = [mechanism.tool, *(end for loop in mechanism.loops for end in loop.ends)]
    for link in mechanism.links:
        bodies[link.name] = _body(bodies[link.parent], link)
        for name in (name for name in link.frames if name in sites):
            SubElement(bodies[link.name], "site", {"name": name, "group": "4"} | _pose(link.frames[name]))
    couplings = SubElement(root, "equality")
    references = {joint.name: joint.reference for joint in mechanism.joints}
    for joint in mechanism.joints:
        if joint.follows:
            leader, polynomial = joint.follows[0], np.polynomial.Polynomial(joint.follows[1])
            shifted = polynomial(np.polynomial.Polynomial([references[leader], 1])) - joint.reference
            terms = _text([*shifted.coef, 0, 0, 0, 0][:5])
            SubElement(couplings, "joint", _STIFF, joint1=joint.name, joint2=leader, polycoef=terms)
    for loop in mechanism.loops:
        SubElement(couplings, loop.kind, _STIFF, name=loop.name, site1=loop.ends[0], site2=loop.ends[1])
    return bodies


def _body(parent: Element, link: Link) -> Element:
    body = SubElement(parent, "body", {"name": link.name} | _pose(link.pose))
    if link.gravcomp:
        body.set("gravcomp", _text(link.gravcomp))
    if link.mass:
        tensor = _text(link.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]])
        SubElement(body, "inertial", mass=_text(link.mass), pos=_text(link.com), fullinertia=tensor)
    for joint in link.joints:
        SubElement(body, "joint", {"name": joint.name, "type": joint.kind} | _attributes(joint))
    return body


def _attributes(joint: Axis) -> dict[str, str]:
    values = {
        "axis": joint.direction * (joint.kind != "ball"),
        "pos": joint.anchor,
        "range": joint.limits or 0.0,
        "ref": joint.reference,
        "armature": joint.armature,
        "damping": joint.damping,
        "frictionloss": joint.friction,
        "stiffness": joint.stiffness,
        "springref": joint.spring_rest if joint.stiffness else 0.0,
    }
    return {key: _text(x) for key, x in values.items() if np.count_nonzero(x)}  # type: ignore[arg-type]


def _add_motors(root: Element, mechanism: Mechanism, joints: Mapping[str, JointDescription]) -> None:
    motors = SubElement(root, "actuator")
    for joint in (x for x in mechanism.joints if x.driven):
        settings, limit = joints[joint.name], _text([-joint.effort, joint.effort])
        gains = ({"kp": _text(settings.kp)} if settings.kp else {}) | {"kv": _text(settings.kd)}
        SubElement(motors, settings.mode, {}, name=joint.name, joint=joint.name, forcerange=limit, **gains)
