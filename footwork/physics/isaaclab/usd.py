"""A compiled model's bodies, joints and colliders as a USD articulation. Prims are named by MuJoCo's ids."""

import itertools
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom, UsdPhysics, Vt

from footwork.physics.isaaclab.support import GEOM, JOINT, colliders

ROOT = "/Robot"


def write_robot(model: mujoco.MjModel, colliding: set[frozenset[int]], path: Path) -> None:
    """Write the model as a USD articulation. `colliding` holds the pairs of geoms that may collide."""
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    root = UsdGeom.Xform.Define(stage, ROOT).GetPrim()
    stage.SetDefaultPrim(root)
    UsdPhysics.ArticulationRootAPI.Apply(root)
    _set(root, "newton:selfCollisionEnabled", True)  # the filtered pairs say which
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    floating = model.jnt_type[0] == int(JOINT.mjJNT_FREE)
    # An articulation has one root, so for a fixed base the world body is a link too.
    for body in range(int(floating), model.nbody):
        _body(stage, model, data, body)
        if body > 1 or not floating:
            _joint(stage, model, body)
    prims = {int(g): _collider(stage, model, g) for g in colliders(model) if model.geom_bodyid[g]}
    for first, second in itertools.combinations(prims, 2):
        if frozenset((first, second)) not in colliding:
            filtered = UsdPhysics.FilteredPairsAPI.Apply(prims[first]).CreateFilteredPairsRel()
            filtered.AddTarget(prims[second].GetPath())
    stage.Export(str(path))


def _body(stage: Any, model: mujoco.MjModel, data: mujoco.MjData, body: int) -> None:
    xform = UsdGeom.Xform.Define(stage, f"{ROOT}/body_{body}")
    _place(xform, data.xpos[body], data.xquat[body])
    UsdPhysics.RigidBodyAPI.Apply(xform.GetPrim())
    mass = UsdPhysics.MassAPI.Apply(xform.GetPrim())
    # USD takes zero to mean "work it out". The true values are written to the solver before it steps.
    mass.CreateMassAttr(float(model.body_mass[body]) or 1.0)
    mass.CreateDiagonalInertiaAttr(Gf.Vec3f(*(x or 1.0 for x in model.body_inertia[body].tolist())))
    mass.CreateCenterOfMassAttr(Gf.Vec3f(*model.body_ipos[body].tolist()))
    mass.CreatePrincipalAxesAttr(Gf.Quatf(*model.body_iquat[body].tolist()))


def _joint(stage: Any, model: mujoco.MjModel, body: int) -> None:
    index = int(model.body_jntadr[body])
    anchor, turn = np.zeros(3), np.array([1.0, 0, 0, 0])
    if index < 0:
        joint = UsdPhysics.FixedJoint.Define(stage, f"{ROOT}/weld_{body}")
    else:
        hinge = model.jnt_type[index] == int(JOINT.mjJNT_HINGE)
        kind = UsdPhysics.RevoluteJoint if hinge else UsdPhysics.PrismaticJoint
        joint, anchor = kind.Define(stage, f"{ROOT}/joint_{index}"), model.jnt_pos[index]
        joint.CreateAxisAttr("Z")
        mujoco.mju_quatZ2Vec(turn, model.jnt_axis[index])
        if model.jnt_limited[index]:
            low, high = np.degrees(model.jnt_range[index]) if hinge else model.jnt_range[index]
            joint.CreateLowerLimitAttr(float(low))
            joint.CreateUpperLimitAttr(float(high))
        dof = model.jnt_dofadr[index]
        _set(joint.GetPrim(), "mjc:solreflimit", model.jnt_solref[index])
        _set(joint.GetPrim(), "mjc:solimplimit", model.jnt_solimp[index])
        _set(joint.GetPrim(), "mjc:solreffriction", model.dof_solref[dof])
        _set(joint.GetPrim(), "mjc:solimpfriction", model.dof_solimp[dof])
    anchor_in_parent, turn_in_parent = np.zeros(3), np.zeros(4)
    body_pose = model.body_pos[body], model.body_quat[body]
    mujoco.mju_mulPose(anchor_in_parent, turn_in_parent, *body_pose, anchor, turn)
    if body:
        joint.CreateBody0Rel().AddTarget(f"{ROOT}/body_{model.body_parentid[body]}")
    joint.CreateBody1Rel().AddTarget(f"{ROOT}/body_{body}")
    joint.CreateLocalPos0Attr(Gf.Vec3f(*anchor_in_parent.tolist()))
    joint.CreateLocalRot0Attr(Gf.Quatf(*turn_in_parent.tolist()))
    joint.CreateLocalPos1Attr(Gf.Vec3f(*anchor.tolist()))
    joint.CreateLocalRot1Attr(Gf.Quatf(*turn.tolist()))


def _collider(stage: Any, model: mujoco.MjModel, geom: int) -> Any:
    kind, size = model.geom_type[geom], model.geom_size[geom].tolist()
    path = f"{ROOT}/body_{model.geom_bodyid[geom]}/geom_{geom}"
    if kind == int(GEOM.mjGEOM_BOX):
        shape = UsdGeom.Cube.Define(stage, path)  # whose side is 2
    elif kind == int(GEOM.mjGEOM_SPHERE):
        shape = UsdGeom.Sphere.Define(stage, path)
        shape.CreateRadiusAttr(size[0])
    else:
        schema = UsdGeom.Capsule if kind == int(GEOM.mjGEOM_CAPSULE) else UsdGeom.Cylinder
        shape = schema.Define(stage, path)
        shape.CreateRadiusAttr(size[0])
        shape.CreateHeightAttr(2 * size[1])
    _place(shape, model.geom_pos[geom], model.geom_quat[geom])
    if kind == int(GEOM.mjGEOM_BOX):
        shape.AddScaleOp().Set(Gf.Vec3f(*size))
    prim = shape.GetPrim()
    UsdPhysics.CollisionAPI.Apply(prim)
    for name in ("condim", "priority", "solmix", "solref", "solimp"):
        _set(prim, f"mjc:{name}", getattr(model, f"geom_{name}")[geom])
    return prim


def _place(xform: Any, pos: np.ndarray, quat: np.ndarray) -> None:
    xform.AddTranslateOp().Set(Gf.Vec3d(*pos.tolist()))
    xform.AddOrientOp(UsdGeom.XformOp.PrecisionDouble).Set(Gf.Quatd(*quat.tolist()))


def _set(prim: Any, name: str, value: Any) -> None:
    types, plain = Sdf.ValueTypeNames, np.asarray(value).tolist()
    kind = {bool: types.Bool, int: types.Int, float: types.Double, list: types.DoubleArray}[type(plain)]
    prim.CreateAttribute(name, kind).Set(Vt.DoubleArray(plain) if isinstance(plain, list) else plain)
