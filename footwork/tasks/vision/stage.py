"""A model that is only for looking at: a scene's visible shapes, before a backdrop.

A compiled model cannot be given textures, so the shapes are copied into a new one.
"""

from typing import Any

import mujoco

FIRST_HIDDEN_GROUP = 3
"""By MuJoCo's convention, colliders are in this group or above."""
_PLANE, _FIELD, _MESH = (int(getattr(mujoco.mjtGeom, f"mjGEOM_{x}")) for x in ("PLANE", "HFIELD", "MESH"))
OUTDOORS = """
<mujoco>
  <visual>
    <headlight ambient="0.35 0.35 0.35" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
    <map znear="0.02" zfar="60" shadowclip="2"/>
    <quality shadowsize="2048" numslices="16" numstacks="8"/>
    <rgba haze="0.82 0.87 0.93 1"/>
  </visual>
  <statistic extent="1"/>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.6 0.75 0.95" rgb2="1 1 1" width="64" height="384"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.36 0.42 0.48" rgb2="0.44 0.5 0.56"
             width="256" height="256"/>
    <material name="ground" texture="tiles" texuniform="true" texrepeat="2 2" specular="0"/>
  </asset>
  <worldbody>
    <light type="directional" dir="-0.3 0.4 -1" diffuse="0.55 0.55 0.55" specular="0.1 0.1 0.1"/>
  </worldbody>
</mujoco>
"""
PLAIN = """
<mujoco>
  <visual>
    <headlight active="0"/>
    <map znear="0.01" zfar="3"/>
    <quality shadowsize="0" offsamples="0" numslices="12" numstacks="4" numquads="1"/>
  </visual>
  <statistic extent="1"/>
  <worldbody>
    <light type="directional" dir="-0.4 0.2 -1" castshadow="false"
           ambient="0.45 0.45 0.45" diffuse="0.55 0.55 0.55" specular="0 0 0"/>
  </worldbody>
</mujoco>
"""


def build_stage(model: mujoco.MjModel, width: int, height: int, backdrop: str = OUTDOORS) -> mujoco.MjSpec:
    """A model for rendering, in which each of `model`'s bodies is a mocap body, in the same order."""
    spec = mujoco.MjSpec.from_string(backdrop)
    spec.visual.global_.offwidth, spec.visual.global_.offheight = width, height
    bodies = [spec.worldbody, *(spec.worldbody.add_body(mocap=True) for _ in range(1, model.nbody))]
    for i, kind in enumerate(model.geom_type.tolist()):
        if kind in (_PLANE, _FIELD) and spec.materials:
            look: dict[str, Any] = {"material": "ground"}
        elif model.geom_group[i] < FIRST_HIDDEN_GROUP:
            material = model.geom_matid[i]
            look = {"rgba": model.geom_rgba[i] if material < 0 else model.mat_rgba[material]}
        else:
            continue
        pose = {"pos": model.geom_pos[i], "quat": model.geom_quat[i]}
        shape = _copy_shape(spec, model, i)
        bodies[model.geom_bodyid[i]].add_geom(contype=0, conaffinity=0, mass=0, **shape, **pose, **look)
    return spec


def _copy_shape(spec: mujoco.MjSpec, model: mujoco.MjModel, geom: int) -> dict[str, Any]:
    kind, source, name = int(model.geom_type[geom]), model.geom_dataid[geom], f"shape{geom}"
    shape = {"type": mujoco.mjtGeom(kind)}
    if kind == _FIELD:
        field = model.hfield(source)
        rows, columns = field.data.shape
        spec.add_hfield(name=name, size=field.size, nrow=rows, ncol=columns, userdata=field.data.ravel())
        return shape | {"hfieldname": name}
    if kind == _MESH:
        vertices = model.mesh_vert[model.mesh_vertadr[source] :][: model.mesh_vertnum[source]]
        faces = model.mesh_face[model.mesh_faceadr[source] :][: model.mesh_facenum[source]]
        mesh = spec.add_mesh(name=name, uservert=vertices.ravel(), userface=faces.ravel())
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # a visual mesh need not hold a volume
        return shape | {"meshname": name}
    if kind == _PLANE and not spec.materials:  # an endless one is drawn as thousands of tiles
        return shape | {"size": [2, 2, 1]}
    return shape | {"size": model.geom_size[geom]}
