"""What the ray caster draws: records of shapes, light and cameras, and a model's own shapes as such."""

from enum import IntEnum
from typing import Any, NamedTuple

import mujoco
import numpy as np

from footwork.tasks.vision.stage import FIRST_HIDDEN_GROUP

NEAR_M, FAR_M = 0.01, 50.0
"""A camera sees what lies between these depths."""
ENDLESS_M = 1e4
_THINNEST_M = 1e-5
_RODRIGUES = np.array([*(np.cross(np.eye(3), x) for x in np.eye(3)), np.eye(3)], np.float32).reshape(4, 9)
"""The cross-product matrix of each axis, and the identity."""
_UNSET_RGBA = (0.5, 0.5, 0.5, 1.0)


class Kind(IntEnum):
    """The kinds of shape. Each fills the cube from -1 to 1, which its `half_m` stretches."""

    ABSENT = 0
    BOX = 1
    ELLIPSOID = 2
    CYLINDER = 3
    CAPSULE = 4
    MESH = 5
    PLANE = 6
    SKY = 7


class Wrap(IntEnum):
    """How a texture lies on a shape."""

    NONE = 0
    PLANAR = 1
    CUBE = 2
    MESH_UV = 3
    SURFACE = 4
    """By a primitive's own coordinates, which `mapping` scales."""


def record(**fields: int | tuple[int, ...]) -> np.dtype:
    """A structured type of float32 fields, each given by its shape. Whole numbers are floats too."""
    return np.dtype([(name, np.float32, shape) for name, shape in fields.items()])


SHAPE = record(
    kind=(),
    body=(),  # that carries it
    label=(),  # in the segmentation
    geom=(),  # the model's, or -1
    pos=3,
    axes=(3, 3),
    half_m=3,
    rgb=3,
    dark_rgb=3,  # where its texture is black
    alpha=(),
    emission=(),
    specular=(),
    shininess=(),
    casts_shadow=(),
    wrap=(),
    texture=(),  # the model's, or from -1 downward a pattern
    mapping=(3, 4),  # from metres in its own frame to the texture's coordinates
)
LIGHT = record(
    direction=3,  # in which the key light shines
    key_rgb=3,
    ambient_rgb=3,
    fill_direction=3,
    fill_rgb=3,
    specular=(),
    shadow=(),  # the fraction of the key light that a shadow takes
    falloff=4,  # the factor on all light, as a linear function of the place
)
CAMERA = record(
    body=(),
    pos=3,
    axes=(3, 3),
    fovy_rad=(),
    blur_px=(),
    gain_rgb=3,
    vignette=(),
    saturation=(),
    curve=(),  # lifts the middle tones
    black=(),
    noise=(),
    noise_seed=(),
)


class Scenery(NamedTuple):
    """All that decides the images of N scenes, but for the bodies' poses."""

    shapes: np.ndarray
    """(N, shapes) of `SHAPE`. The model's visible geoms come first, and then the sky."""
    light: np.ndarray
    """(N,) of `LIGHT`."""
    cameras: np.ndarray
    """(N, cameras) of `CAMERA`, in the order of the mounts."""

    def take(self, rows: np.ndarray) -> "Scenery":
        """A copy of these scenes."""
        return Scenery(*(x.take(rows, 0) for x in self))


def filled(dtype: np.dtype, shape: tuple[int, ...], **fields: Any) -> np.ndarray:
    """An array of records with these fields set, and the others zero."""
    records = np.zeros(shape, dtype)
    for name, values in fields.items():
        records[name] = values
    return records


def new_shapes(shape: tuple[int, ...], **fields: Any) -> np.ndarray:
    """Opaque shapes, which unless `fields` say otherwise are the world's and no part of the model."""
    usual = {"label": -1, "geom": -1, "axes": np.eye(3), "half_m": 1, "alpha": 1, "casts_shadow": 1}
    return filled(SHAPE, shape, **(usual | {"specular": 0.5, "shininess": 0.5} | fields))


def joined(*shapes: np.ndarray) -> np.ndarray:
    """Join the shapes of each scene. As floats, since NumPy would copy records field by field."""
    return np.concatenate([x.view(np.float32) for x in shapes], 1).view(SHAPE)


def rotation(vector: np.ndarray) -> np.ndarray:
    """The matrices (..., 3, 3) of rotation vectors (..., 3)."""
    angle = np.sqrt(np.einsum("...i,...i", vector, vector))[..., None]
    axis, cos = vector / np.maximum(angle, 1e-12), np.cos(angle)
    turning = np.concatenate([axis * np.sin(angle), cos], -1).reshape(-1, 4) @ _RODRIGUES
    return turning.reshape(*vector.shape, 3) + (axis * (1 - cos))[..., None] * axis[..., None, :]


def matrix(quat: np.ndarray) -> np.ndarray:
    """The matrix of one quaternion."""
    axes = np.zeros(9)
    mujoco.mju_quat2Mat(axes, quat)
    return axes.reshape(3, 3)


_GEOM = mujoco.mjtGeom
_KINDS = {
    int(_GEOM.mjGEOM_PLANE): Kind.PLANE,
    int(_GEOM.mjGEOM_BOX): Kind.BOX,
    int(_GEOM.mjGEOM_SPHERE): Kind.ELLIPSOID,
    int(_GEOM.mjGEOM_ELLIPSOID): Kind.ELLIPSOID,
    int(_GEOM.mjGEOM_CYLINDER): Kind.CYLINDER,
    int(_GEOM.mjGEOM_CAPSULE): Kind.CAPSULE,
}


def shapes_of(model: mujoco.MjModel) -> np.ndarray:
    """A model's visible geoms, and then its sky, which is absent unless it has a skybox."""
    shapes = [_shape(model, int(i)) for i in np.flatnonzero(model.geom_group < FIRST_HIDDEN_GROUP)]
    sky = new_shapes((), rgb=1, casts_shadow=0, wrap=Wrap.CUBE)
    sky["mapping"][:, :3] = [[1, 0, 0], [0, 0, 1], [0, -1, 0]]
    for texture in np.flatnonzero(model.tex_type == int(mujoco.mjtTexture.mjTEXTURE_SKYBOX))[:1]:
        sky["kind"], sky["texture"] = Kind.SKY, texture
    return np.array([*(x for x in shapes if x["alpha"] > 0), sky], SHAPE)


def _shape(model: mujoco.MjModel, geom: int) -> np.ndarray:
    kind, size = _KINDS.get(int(model.geom_type[geom]), Kind.MESH), model.geom_size[geom]
    (centre, half), axes = model.geom_aabb[geom].reshape(2, 3), matrix(model.geom_quat[geom])
    if kind == Kind.PLANE:
        centre, half = np.zeros(3), np.array([size[0] or ENDLESS_M, size[1] or ENDLESS_M, 1])
    body, rgba, material = model.geom_bodyid[geom], model.geom_rgba[geom], model.geom_matid[geom]
    shape = new_shapes((), kind=kind, body=body, label=body, geom=geom, casts_shadow=kind != Kind.PLANE)
    shape["pos"], shape["axes"] = model.geom_pos[geom] + axes @ centre, axes
    shape["half_m"] = half.clip(_THINNEST_M)
    if material >= 0:
        rgba = model.mat_rgba[material] if tuple(rgba) == _UNSET_RGBA else rgba
        for name in ("emission", "specular", "shininess"):
            shape[name] = getattr(model, f"mat_{name}")[material]
        if (texture := model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]) >= 0:
            shape["texture"] = texture
            shape["wrap"], factors, offset = _wrapping(model, geom, kind, texture, half)
            shape["mapping"] = np.column_stack([np.diag(factors), factors * centre + offset])
    shape["rgb"], shape["alpha"] = rgba[:3], 1 - (1 - rgba[3]) ** 2  # MuJoCo blends twice
    return shape


def _wrapping(
    model: mujoco.MjModel, geom: int, kind: Kind, texture: int, half: np.ndarray
) -> tuple[Wrap, np.ndarray, np.ndarray]:
    """How MuJoCo lays a texture: the factors on the geom's own coordinates, and what is added."""
    material = model.geom_matid[geom]
    is_mesh, is_uniform = model.geom_type[geom] == int(_GEOM.mjGEOM_MESH), model.mat_texuniform[material]
    if model.tex_type[texture] != int(mujoco.mjtTexture.mjTEXTURE_2D):
        factors = np.ones(3) if is_mesh else 1 / half
        return Wrap.CUBE, factors * half if is_uniform else factors, np.zeros(3)
    if is_mesh and model.mesh_texcoordadr[model.geom_dataid[geom]] >= 0:
        return Wrap.MESH_UV, np.ones(3), np.zeros(3)
    is_endless, repeats = half >= ENDLESS_M, np.append(model.mat_texrepeat[material], 0)
    repeats = repeats * np.where(is_endless | bool(is_uniform), half, 1)
    if kind not in (Kind.MESH, Kind.PLANE):
        return Wrap.SURFACE, repeats, np.zeros(3)
    from_corner = ~is_endless & (kind == Kind.PLANE)
    return Wrap.PLANAR, repeats * [0.5, -0.5, 0] / half, np.where(from_corner, repeats / 2, 0.5)


def texture_image(model: mujoco.MjModel, texture: int) -> np.ndarray:
    """One of a model's textures as (faces, height, width, 3), 8-bit RGB. A cube has 1 face or 6."""
    height, width, channels = (
        int(getattr(model, f"tex_{x}")[texture]) for x in ("height", "width", "nchannel")
    )
    faces = 1 if model.tex_type[texture] == int(mujoco.mjtTexture.mjTEXTURE_2D) else height // width
    data = model.tex_data[model.tex_adr[texture] :][: height * width * channels]
    return np.asarray(data.reshape(faces, -1, width, channels)[..., [0, 1, 2] if channels > 2 else [0, 0, 0]])
