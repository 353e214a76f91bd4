"""A model file, made ready for a policy: its motors, a floor, and where its joints are."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from footwork.errors import UserError
from footwork.formats.policy_file import PolicyInfo

LONGEST_STEP_S = 0.0025
SHORTEST_STEP_S = 1e-4
_ALL_GROUPS = 2**31 - 1
_SCALAR = (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE)


@dataclass(frozen=True)
class Scene:
    """Index arrays are in the order of the policy's joints."""

    path: Path
    model: mujoco.MjModel
    qpos_ids: np.ndarray
    dof_ids: np.ndarray
    motor_ids: np.ndarray
    base: int
    """The root body of the robot."""

    def body(self, name: str, purpose: str) -> int:
        found: int = mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_BODY, name)
        if found < 0:
            raise UserError(f"{self.path} has no body {name!r}, which {purpose}; give the link that name")
        return found

    def obstructed(self, data: mujoco.MjData) -> np.ndarray:
        """Which of the contacts are between the robot and something fixed."""
        bodies = self.model.geom_bodyid[data.contact.geom]
        fixed = self.model.body_weldid[bodies] == 0
        moving = (self.model.body_rootid[bodies] == self.base) & ~fixed
        return np.asarray(fixed.any(1) & moving.any(1) & (data.contact.dist < 0))


def load(
    path: Path, info: PolicyInfo, *, legged: bool, furnish: Callable[[mujoco.MjSpec], None] | None = None
) -> Scene:
    """The model's own actuators on the policy's joints give way to the file's PD law and torque limits."""
    if not path.is_file():
        raise UserError(f"there is no file {path}; give an MJCF or URDF file as the model")
    try:
        spec = _parse(path)
        spec.compiler.fusestatic = False  # it would take a URDF's base link, and others that are named
        _check_joints(spec, info, path)
        _replace_motors(spec, info)
        if furnish:
            furnish(spec)
        if legged:
            _set_free(spec, info, path)
        model = spec.compile()
        if legged and not ((model.body_weldid[model.geom_bodyid] == 0) & _colliders(model)).any():
            floor = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
            floor.contype = floor.conaffinity = _ALL_GROUPS
            floor.friction[0] = 0.0  # a contact takes the larger of two, so the feet keep their own
            model = spec.compile()
    except UserError:
        raise
    except ValueError as error:
        reason = " ".join(str(error).split())[:300]
        raise UserError(f"MuJoCo cannot load {path}: {reason}; give a model that it opens") from error
    _set_integration(model, info.control_dt, path)
    joints = [model.joint(name).id for name in info.joint_names]
    motors = np.arange(model.nu - len(joints), model.nu)
    base = int(model.body_rootid[model.jnt_bodyid[joints[0]]])
    return Scene(path, model, model.jnt_qposadr[joints], model.jnt_dofadr[joints], motors, base)


def _parse(path: Path) -> mujoco.MjSpec:
    if path.suffix.islower() or path.suffix.lower() not in (".xml", ".urdf"):
        return mujoco.MjSpec.from_file(str(path))
    lower = str(path.with_suffix(path.suffix.lower()))  # MuJoCo knows these endings only in lower case
    return mujoco.MjSpec.from_file(lower, include={lower: path.read_bytes()})


def _colliders(model: mujoco.MjModel) -> np.ndarray:
    paired = np.isin(np.arange(model.ngeom), [*model.pair_geom1, *model.pair_geom2])
    return np.asarray((model.geom_contype | model.geom_conaffinity).astype(bool) | paired)


def _check_joints(spec: mujoco.MjSpec, info: PolicyInfo, path: Path) -> None:
    present = {joint.name for joint in spec.joints if joint.type in _SCALAR}
    if missing := [name for name in info.joint_names if name not in present]:
        listed = ", ".join(missing[:3]) + (f" and {len(missing) - 3} more" if len(missing) > 3 else "")
        raise UserError(
            f"{path} lacks the policy's joints {listed}; "
            f"give a model of the {info.robot} ({info.variant}) with the maker's joint names"
        )


def _replace_motors(spec: mujoco.MjSpec, info: PolicyInfo) -> None:
    on_joints = (mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    replaced = [x for x in spec.actuators if x.trntype in on_joints and x.target in info.joint_names]
    for element in (*spec.keys, *spec.sensors, *replaced):  # keys and sensors may refer to the actuators
        spec.delete(element)
    # Everything is set, since the model's own defaults may hold a gear or a ctrlrange.
    for name, kp, kd, limit in zip(info.joint_names, info.kp, info.kd, info.effort_limit):
        motor = spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target=name)
        motor.gear[0], motor.dyntype = 1.0, mujoco.mjtDyn.mjDYN_NONE
        motor.gaintype, motor.biastype = mujoco.mjtGain.mjGAIN_FIXED, mujoco.mjtBias.mjBIAS_AFFINE
        motor.gainprm[0], motor.biasprm[:3] = kp, (0.0, -kp, -kd)
        motor.ctrllimited, motor.inheritrange = mujoco.mjtLimited.mjLIMITED_FALSE, 0.0
        limit = max(limit, 1e-9)  # MuJoCo refuses an empty range
        motor.forcelimited, motor.forcerange = mujoco.mjtLimited.mjLIMITED_TRUE, (-limit, limit)


def _set_free(spec: mujoco.MjSpec, info: PolicyInfo, path: Path) -> None:
    """A URDF leaves its base fixed."""
    root = spec.joint(info.joint_names[0]).parent
    while root.parent.name != spec.worldbody.name:
        root = root.parent
    if not root.joints:
        root.add_freejoint()
    elif root.joints[0].type != mujoco.mjtJoint.mjJNT_FREE:
        raise UserError(f"the base {root.name!r} in {path} cannot move freely; give it a <freejoint>")


def _set_integration(model: mujoco.MjModel, control_dt: float, path: Path) -> None:
    if not model.opt.timestep >= SHORTEST_STEP_S:
        raise UserError(f"{path} has too short a time step to check; give it {SHORTEST_STEP_S} s or more")
    model.opt.timestep = control_dt / math.ceil(control_dt / min(model.opt.timestep, LONGEST_STEP_S) - 1e-9)
    # A motor's own loop is far faster than the time step, and an explicit kd would make light joints ring.
    if model.opt.integrator != mujoco.mjtIntegrator.mjINT_IMPLICIT:
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
