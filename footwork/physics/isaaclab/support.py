"""Which models Isaac Lab can be given, and whether the model that it built from one is the same."""

from typing import Any

import mujoco
import numpy as np

from footwork.physics.ground import is_level
from footwork.physics.motors import drives_joints

GEOM, JOINT = mujoco.mjtGeom, mujoco.mjtJoint
SOLIDS = [int(x) for x in (GEOM.mjGEOM_SPHERE, GEOM.mjGEOM_CAPSULE, GEOM.mjGEOM_CYLINDER, GEOM.mjGEOM_BOX)]
GROUNDS = [int(GEOM.mjGEOM_PLANE), int(GEOM.mjGEOM_HFIELD)]
INTEGRATORS = {
    int(mujoco.mjtIntegrator.mjINT_EULER): "euler",
    int(mujoco.mjtIntegrator.mjINT_IMPLICITFAST): "implicitfast",
}
SAME = {
    "body": ("body_gravcomp",),
    "jnt": ("jnt_type", "jnt_stiffness", "jnt_margin"),
    "limit": ("jnt_range", "jnt_solref", "jnt_solimp"),
    "dof": ("dof_solref", "dof_solimp"),
    "geom": ("geom_type", "geom_condim", "geom_priority", "geom_solmix", "geom_solref", "geom_solimp"),
}


def colliders(model: mujoco.MjModel) -> np.ndarray:
    """Return the ids of the geoms that can collide."""
    paired = np.isin(np.arange(model.ngeom), [*model.pair_geom1, *model.pair_geom2])
    return np.flatnonzero(((model.geom_contype | model.geom_conaffinity) != 0) | paired)


def unsupported(model: mujoco.MjModel) -> list[str]:
    """List the model's features that Isaac Lab cannot be given."""
    opt, geoms = model.opt, colliders(model)
    free, fixed = model.jnt_type == int(JOINT.mjJNT_FREE), model.geom_bodyid[geoms] == 0
    grounds = [g for g in geoms[fixed] if model.geom_type[g] in GROUNDS and is_level(model, g)]
    plain = (
        (model.actuator_dyntype == int(mujoco.mjtDyn.mjDYN_NONE))
        & (model.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_FIXED))
        & (model.actuator_biastype <= int(mujoco.mjtBias.mjBIAS_AFFINE))
    )
    solid = np.isin(model.geom_type[geoms[~fixed]], SOLIDS)
    margins = model.geom_margin[geoms], model.geom_gap[geoms], model.pair_margin, model.pair_gap
    found = {
        "ball joints": (model.jnt_type == int(JOINT.mjJNT_BALL)).any(),
        "several joints on one body": (model.body_jntnum > 1).any(),
        "a model without a hinge or slide joint": free.all(),
        "a free body beside another tree": free.any() and (model.body_parentid[1:] == 0).sum() > 1,
        "joint springs": model.jnt_stiffness.any(),
        "a joint's ref": model.qpos0[model.jnt_qposadr[~free]].any(),
        "colliders other than spheres, capsules, cylinders and boxes": not solid.all(),
        "colliders in the world body, but for level planes and height fields": len(grounds) < fixed.sum(),
        "contact margins and gaps": any(x.any() for x in margins),
        "actuators that drive anything but one joint": not drives_joints(model),
        "actuators with dynamics or a gain that is not fixed": not plain.all(),
        "two actuators on one joint": len(set(model.actuator_trnid[:, 0])) < model.nu,
        "integrators other than Euler and implicitfast": int(opt.integrator) not in INTEGRATORS,
        "option flags": opt.disableflags or opt.enableflags,
        "fluid forces": opt.density or opt.viscosity,
        "noslip": opt.noslip_iterations,
        "gravity compensation": model.body_gravcomp.any(),
        **{"tendons": model.ntendon, "equality constraints": model.neq, "mocap bodies": model.nmocap},
        "plugins": model.nplugin,
    }
    for name in (
        *("jnt_stiffnesspoly", "dof_dampingpoly", "geom_adhesion", "geom_surfacevel", "pair_adhesion"),
        *("actuator_damping", "actuator_armature", "actuator_delay"),
    ):
        found[name] = np.any(getattr(model, name, 0))  # not every release of MuJoCo has them
    return [feature for feature, present in found.items() if present]


def differences(
    model: mujoco.MjModel, built: mujoco.MjModel, put: Any, ids: dict[str, np.ndarray]
) -> list[str]:
    """List what changed on the way through USD and Newton. `ids` has the built index for each of ours."""
    geoms, limited = colliders(model), model.jnt_limited.astype(bool)
    ours = {"body": slice(None), "jnt": slice(None), "dof": slice(None), "geom": geoms, "limit": limited}
    theirs = {**ids, "geom": ids["geom"][geoms], "limit": ids["jnt"][limited]}
    pairs: dict[str, tuple[Any, Any]] = {}
    for kind, names in SAME.items():
        for name in names:
            values = getattr(put, name).numpy()
            values = values[0] if values.ndim > getattr(model, name).ndim else values
            pairs[name] = getattr(model, name)[ours[kind]], values[theirs[kind]]
    pairs["jnt_limited"] = model.jnt_limited, built.jnt_limited[ids["jnt"]]
    solids = geoms[np.isin(model.geom_type[geoms], SOLIDS)]
    pairs["geom_rbound"] = model.geom_rbound[solids], built.geom_rbound[ids["geom"][solids]]
    pairs["hfield_data"] = model.hfield_data, built.hfield_data
    for name in ("pair_dim", "pair_solref", "pair_solimp", "pair_friction"):
        pairs[name] = np.sort(getattr(model, name), 0), np.sort(getattr(built, name), 0)
    pairs["geom poses"] = _poses(model, geoms), _poses(built, theirs["geom"])
    return [
        f"{name}, which Isaac Lab changed"
        for name, (a, b) in pairs.items()
        if a.shape != b.shape or not np.allclose(a, b, rtol=1e-4, atol=1e-5)
    ]


def colliding_pairs(put: Any) -> set[frozenset[int]]:
    """Return the pairs of geoms that may collide in a MuJoCo Warp model."""
    return {frozenset(pair) for pair in put.nxn_geom_pair_filtered.numpy().reshape(-1, 2).tolist()}


def _poses(model: mujoco.MjModel, geoms: np.ndarray) -> np.ndarray:
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return np.hstack([data.geom_xpos[geoms], data.geom_xmat[geoms]])
