"""Things on the table: primitives, blocks of boxes, containers, mats, and users' meshes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import mujoco
import numpy as np

from footwork.errors import UserError
from footwork.tasks.tabletop.table import FRICTION, HARD_CONTACT

Colour = tuple[float, float, float]
Vector = tuple[float, float, float]
RED, GREEN, BLUE, YELLOW = (0.85, 0.1, 0.1), (0.1, 0.7, 0.15), (0.1, 0.2, 0.9), (0.95, 0.8, 0.1)
DENSITY_KG_M3 = 960.0
"""That of a plastic, for an item whose mass is not given."""
LARGEST_M = 2.0
_KINDS = mujoco.mjtGeom
_HIDDEN_GROUP = 3


@dataclass(frozen=True, eq=False)
class Item:
    """A thing on the table. Its origin is the middle of its bounding box, as it stands."""

    name: str
    geoms: tuple[Mapping[str, Any], ...]
    """Arguments of `MjsBody.add_geom`. One with `vertices` is a mesh; with `faces` too, it is only drawn.
    That one may have an `image`, with the `uv` of each face's corners."""
    size_m: Vector
    """Its whole length along x, y and z."""
    colour: Colour = RED
    mass_kg: float | None = None
    symmetry: Literal[1, 2, 4] = 1
    """How many times in a turn about z it looks the same."""
    is_target: bool = False
    """It is a place to put things, and stays square to the table. Only its position is tracked."""
    seat_m: float | None = None
    """The height above the table at which something rests on it or in it. By default, its top."""
    grasp_m: Vector = (0.0, 0.0, 0.0)
    """The point that the fingers close on, from its origin and in its own axes."""

    def __post_init__(self) -> None:
        if not (len(self.size_m) == 3 and all(0 < x <= LARGEST_M for x in self.size_m)):
            raise UserError(
                f"{self.name} measures {self.size_m}; give sizes in metres, above 0 and up to {LARGEST_M:g}"
            )
        if self.mass_kg is not None and not 0 < self.mass_kg < np.inf:
            raise UserError(f"the mass of {self.name} must be above 0, not {self.mass_kg}")

    @property
    def rest_m(self) -> float:
        """The height of its origin while it stands on the table."""
        return self.size_m[2] / 2 if self.is_solid else 0.0

    @property
    def support_m(self) -> float:
        """The height at which something rests on it or in it: its `seat_m`, or else its top."""
        return self.size_m[2] if self.seat_m is None else self.seat_m

    @property
    def radius_m(self) -> float:
        """The radius of a circle about its origin that holds it, seen from above."""
        return float(np.hypot(*self.size_m[:2])) / 2

    @property
    def width_m(self) -> float:
        """The lesser of its lengths along x and y, across which it is gripped."""
        return min(self.size_m[:2])

    @property
    def is_solid(self) -> bool:
        """Whether anything can touch it."""
        return any(geom.get("contype", 1) for geom in self.geoms)

    def add_to(self, spec: mujoco.MjSpec, xy: Sequence[float]) -> None:
        """Add its body to a scene. A target's slides count from the origin, so it ignores `xy`."""
        body = spec.worldbody.add_body(name=self.name, pos=[*((0, 0) if self.is_target else xy), self.rest_m])
        solids = [geom for geom in self.geoms if "faces" not in geom]
        volumes = np.array([_volume(geom) for geom in solids])
        mass_kg = self.mass_kg or DENSITY_KG_M3 * volumes.sum()
        if not self.is_target:
            body.add_freejoint()
        for axis in ([1, 0, 0], [0, 1, 0]) if self.is_target else ():
            # Slides let each environment have it elsewhere, and their friction stands in for the table's.
            sliding_n = FRICTION * 9.81 * mass_kg * self.is_solid
            body.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis, frictionloss=sliding_n)
        if self.is_target and self.is_solid:
            spec.add_exclude(bodyname1="world", bodyname2=self.name)
        masses = iter(mass_kg * volumes / volumes.sum())
        for i, given in enumerate(self.geoms):
            name, shape = f"{self.name}_{i}" if i else self.name, dict(given)
            if "vertices" in shape:
                faces = shape.pop("faces", np.zeros(0, int))
                asset = spec.add_mesh(
                    name=name, uservert=shape.pop("vertices").ravel(), userface=faces.ravel()
                )
                asset.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL if len(faces) else asset.inertia
                shape |= {"type": _KINDS.mjGEOM_MESH, "meshname": name}
                if "image" in shape:
                    _add_texture(spec, asset, shape.pop("image"), shape.pop("uv"))
                    shape |= {"material": name, "rgba": [1, 1, 1, 1]}
            mass = 0.0 if "faces" in given else next(masses)
            usual = {"rgba": [*self.colour, 1], "mass": mass, "contype": 1, "conaffinity": 1, **HARD_CONTACT}
            body.add_geom(name=name, **(usual | shape)).friction[0] = FRICTION


def _add_texture(spec: mujoco.MjSpec, asset: mujoco.MjsMesh, image: np.ndarray, uv: np.ndarray) -> None:
    """The texture and its material take the mesh's name."""
    asset.usertexcoord, asset.userfacetexcoord = uv.ravel(), np.arange(uv.size // 2)
    shape = dict(zip(("height", "width", "nchannel"), image.shape))
    spec.add_texture(name=asset.name, type=mujoco.mjtTexture.mjTEXTURE_2D, **shape).data = image.tobytes()
    spec.add_material(name=asset.name).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = asset.name


def _volume(geom: Mapping[str, Any]) -> float:
    if "vertices" in geom:
        from scipy.spatial import ConvexHull

        return float(ConvexHull(geom["vertices"]).volume)
    a, b, c = geom["size"]
    return float(
        {_KINDS.mjGEOM_SPHERE: 4 / 3 * np.pi * a**3, _KINDS.mjGEOM_CYLINDER: 2 * np.pi * a * a * b}.get(
            geom["type"], 8 * a * b * c
        )
    )


def _box(size_m: Sequence[float], pos: Sequence[float] = (0, 0, 0)) -> dict[str, Any]:
    return {"type": _KINDS.mjGEOM_BOX, "size": [x / 2 for x in size_m], "pos": list(pos)}


def box(name: str, size_m: Vector, colour: Colour = RED, mass_kg: float | None = None) -> Item:
    """A box of these whole lengths."""
    return Item(name, (_box(size_m),), size_m, colour, mass_kg, symmetry=4 if size_m[0] == size_m[1] else 2)


def cube(name: str, side_m: float, colour: Colour = RED, mass_kg: float | None = None) -> Item:
    """A cube."""
    return box(name, (side_m, side_m, side_m), colour, mass_kg)


def ball(name: str, diameter_m: float, colour: Colour = RED, mass_kg: float | None = None) -> Item:
    """A ball."""
    geom = {"type": _KINDS.mjGEOM_SPHERE, "size": [diameter_m / 2, 0, 0]}
    return Item(name, (geom,), (diameter_m, diameter_m, diameter_m), colour, mass_kg, symmetry=4)


def cylinder(
    name: str, diameter_m: float, height_m: float, colour: Colour = RED, mass_kg: float | None = None
) -> Item:
    """A cylinder that stands on one end."""
    geom = {"type": _KINDS.mjGEOM_CYLINDER, "size": [diameter_m / 2, height_m / 2, 0]}
    return Item(name, (geom,), (diameter_m, diameter_m, height_m), colour, mass_kg, symmetry=4)


def block(
    name: str, boxes: Sequence[tuple[Vector, Vector]], colour: Colour = RED, mass_kg: float | None = None
) -> Item:
    """A rigid block of several boxes, each given as its whole lengths and its centre."""
    sizes, centres = np.array(boxes, float).transpose(1, 0, 2)
    low, high = (centres - sizes / 2).min(0), (centres + sizes / 2).max(0)
    geoms = tuple(_box(size, centre - (low + high) / 2) for size, centre in zip(sizes, centres))
    return Item(name, geoms, tuple((high - low).tolist()), colour, mass_kg)


def container(name: str, size_m: Vector, colour: Colour = BLUE, wall_m: float = 0.004) -> Item:
    """An open bin of these outer lengths, as a target. Its walls stand on the table, which is its floor."""
    x, y, z = size_m
    if not 0 < 2 * wall_m < min(x, y):
        raise UserError(f"the walls of {name} leave no room inside it; make it larger, or wall_m smaller")
    walls = [_box((wall_m, y, z), (side * (x - wall_m) / 2, 0, 0)) for side in (-1, 1)]
    walls += [_box((x, wall_m, z), (0, side * (y - wall_m) / 2, 0)) for side in (-1, 1)]
    floor = _box((x, y, 0.001), (0, 0, -z / 2)) | {"contype": 0, "conaffinity": 0}
    return Item(name, (*walls, floor), size_m, colour, mass_kg=0.5, symmetry=2, is_target=True, seat_m=0.0)


def mat(name: str, diameter_m: float, colour: Colour = YELLOW) -> Item:
    """A round mark on the table, as a target."""
    geom = {
        "type": _KINDS.mjGEOM_CYLINDER,
        "size": [diameter_m / 2, 0.0005, 0],
        "contype": 0,
        "conaffinity": 0,
    }
    return Item(
        name, (geom,), (diameter_m, diameter_m, 0.001), colour, symmetry=4, is_target=True, seat_m=0.0
    )


def mesh(
    name: str,
    file: Path | str,
    colour: Colour | None = None,
    mass_kg: float | None = None,
    *,
    scale: float = 1.0,
    parts: int = 8,
    grasp_m: Vector = (0.0, 0.0, 0.0),
) -> Item:
    """An object from an STL, OBJ, PLY, GLB, OFF or COLLADA file, in which it stands with z up.

    It is drawn as it is, with the file's own textures and colours unless a `colour` is given, or else red. It
    collides as at most `parts` convex pieces. A file in millimetres needs a `scale` of 0.001.
    """
    from footwork.tasks.tabletop import convex, paint  # trimesh is slow to import

    vertices, faces, surfaces = convex.read(Path(file), scale, paint.FilesBeside(Path(file)))
    size_m = tuple(np.ptp(vertices, axis=0).tolist())
    if max(size_m) > LARGEST_M:
        raise UserError(f"{file} is {max(size_m):.4g} m long; if it is in millimetres, give it scale=0.001")
    pieces = [
        {"vertices": x, "group": _HIDDEN_GROUP} for x in convex.split(vertices, faces, parts, str(file))
    ]
    painted = paint.painted(surfaces, RED) if colour is None else []
    drawn = [
        x | {"contype": 0, "conaffinity": 0} for x in painted or [{"vertices": vertices, "faces": faces}]
    ]
    own: Any = paint.mean_colour(painted) if painted else RED
    return Item(name, (*pieces, *drawn), size_m, own if colour is None else colour, mass_kg, grasp_m=grasp_m)
