"""What a compiled MuJoCo model looks like, as the plain data that a recording carries."""

import mujoco
import numpy as np

from footwork.formats.recording import SHAPE_KINDS, Ground, Mesh, Scene, Shape

LAST_VISIBLE_GROUP = 2  # MuJoCo's viewer hides the higher ones, where colliders usually go
DEFAULT_RGBA = (0.5, 0.5, 0.5, 1.0)


def scene_of(model: mujoco.MjModel) -> Scene:
    """Extract a model's visible shapes and its ground. Shapes name their bodies by the model's ids."""
    kinds = [mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_").lower() for kind in model.geom_type]
    drawn = _drawn(model, kinds)
    meshes = sorted({int(model.geom_dataid[g]) for g in drawn if kinds[g] == "mesh"})
    shapes = tuple(_shape(model, g, kinds[g], meshes) for g in drawn)
    return Scene(shapes, _ground(model, kinds), tuple(_mesh(model, i) for i in meshes))


def _drawn(model: mujoco.MjModel, kinds: list[str]) -> list[int]:
    """For each robot or object: its visible shapes, or else its colliders."""
    visible = (model.geom_group <= LAST_VISIBLE_GROUP) & np.array(
        [_rgba(model, g)[3] > 0 for g in range(model.ngeom)], bool
    )
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    roots = model.body_rootid[model.geom_bodyid]
    drawn: list[int] = []
    for root in np.unique(roots):
        own = (roots == root) & np.isin(kinds, SHAPE_KINDS)
        drawn += np.flatnonzero(own & (visible if (own & visible).any() else collides)).tolist()
    return sorted(drawn)


def _shape(model: mujoco.MjModel, geom: int, kind: str, meshes: list[int]) -> Shape:
    pos, quat, size = model.geom_pos[geom], model.geom_quat[geom], model.geom_size[geom]
    mesh = meshes.index(model.geom_dataid[geom]) if kind == "mesh" else None
    *rgb, alpha = _rgba(model, geom)
    return Shape(kind, int(model.geom_bodyid[geom]), size, pos, quat, (*rgb, alpha or 1.0), mesh)


def _mesh(model: mujoco.MjModel, index: int) -> Mesh:
    vertices = model.mesh_vert[model.mesh_vertadr[index] :][: model.mesh_vertnum[index]]
    return Mesh(vertices.copy(), model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]])


def _rgba(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """MuJoCo's rule: the material's colour, unless the geom sets its own."""
    material = model.geom_matid[geom]
    if material >= 0 and tuple(model.geom_rgba[geom]) == DEFAULT_RGBA:
        return model.mat_rgba[material]
    return model.geom_rgba[geom]


def _ground(model: mujoco.MjModel, kinds: list[str]) -> Ground | None:
    """The first height field, or else the first plane."""
    kind = next((kind for kind in ("hfield", "plane") if kind in kinds), None)
    if kind is None:
        return None
    geom, data = kinds.index(kind), mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)  # the ground may hang from a body other than the world
    pos_w, quat_w = tuple(data.geom_xpos[geom]), np.zeros(4)
    mujoco.mju_mat2Quat(quat_w, data.geom_xmat[geom])
    if kind == "plane":
        return Ground(pos_w, tuple(quat_w))
    field = model.hfield(model.geom_dataid[geom])
    return Ground(pos_w, tuple(quat_w), field.data * np.float32(field.size[2]), tuple(field.size[:2]))
