"""A robot in plain MuJoCo, for `check` and the emulator. It shares no code with the training environment."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from footwork.errors import UserError, one_line
from footwork.sim2real import source_model

LONGEST_STEP_S = 0.0025
SHORTEST_STEP_S = 1e-4
FULL_TORQUE_FRACTION = 0.5
"""A motor has all its torque up to this fraction of its velocity limit, and none left at the limit."""
ACCELEROMETER = "footwork_accelerometer"
"""The one sensor that a model keeps."""
_ALL_GROUPS = 2**31 - 1
_SCALAR = (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE)


@dataclass(frozen=True)
class RobotModel:
    """A compiled model with a PD motor on each of a robot's joints. Index arrays are in the joints' order."""

    path: Path
    model: mujoco.MjModel
    qpos_ids: np.ndarray
    dof_ids: np.ndarray
    motor_ids: np.ndarray
    base: int
    """The root body of the robot."""

    def body(self, name: str, purpose: str) -> int:
        """Find a body by name. `purpose` completes the error message if there is none."""
        found: int = mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_BODY, name)
        if found < 0:
            raise UserError(f"{self.path} has no body {name!r}, which {purpose}; give the link that name")
        return found

    def obstructed(self, data: mujoco.MjData) -> np.ndarray:
        """Mask of the contacts that are between the robot and something fixed."""
        bodies = self.model.geom_bodyid[data.contact.geom]
        fixed = self.model.body_weldid[bodies] == 0
        moving = (self.model.body_rootid[bodies] == self.base) & ~fixed
        return np.asarray(fixed.any(1) & moving.any(1) & (data.contact.dist < 0))


@contextmanager
def loading(path: Path) -> Iterator[None]:
    """Turn MuJoCo's complaints about a model file into one line."""
    try:
        yield
    except UserError:
        raise
    except ValueError as error:
        raise UserError(
            f"MuJoCo cannot load {path}: {one_line(error)}; give a model that it opens"
        ) from error


def read_spec(path: Path, joint_names: Sequence[str], robot: str) -> mujoco.MjSpec:
    """Parse an MJCF or URDF file that must have these joints. `robot` names it in the error message."""
    if not path.is_file():
        raise UserError(f"there is no file {path}; give an MJCF or URDF file as the model")
    with loading(path):
        spec = source_model.read(path)
        if source_model.is_urdf(path):
            source_model.lock_joints(spec, joint_names)
    spec.compiler.fusestatic = False  # it would take a URDF's base link, and others that are named
    present = {joint.name for joint in spec.joints if joint.type in _SCALAR}
    if missing := [name for name in joint_names if name not in present]:
        listed = ", ".join(missing[:3]) + (f" and {len(missing) - 3} more" if len(missing) > 3 else "")
        raise UserError(
            f"{path} has no joint {listed}; give a model of the {robot} with the maker's joint names"
        )
    _add_named_ground(spec)
    _exclude_first_links(spec, root_body(spec, joint_names[0]))
    return spec


def _add_named_ground(spec: mujoco.MjSpec) -> None:
    """A maker's file may pair its colliders with a ground that it leaves to a scene."""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    for name in sorted((paired - {geom.name for geom in spec.geoms}) & {"ground", "floor"}):
        spec.worldbody.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])


def _exclude_first_links(spec: mujoco.MjSpec, body: mujoco.MjsBody) -> None:
    """MuJoCo lets a link collide with its parent if that is fixed, which jams an arm from a URDF."""
    excluded = [{x.bodyname1, x.bodyname2} for x in spec.excludes]
    for child in () if body.joints else body.bodies:
        if child.joints and body.name and child.name and {body.name, child.name} not in excluded:
            spec.add_exclude(bodyname1=body.name, bodyname2=child.name)
        _exclude_first_links(spec, child)


def root_body(spec: mujoco.MjSpec, joint: str) -> mujoco.MjsBody:
    """The top body of the tree that a joint is in."""
    root = spec.joint(joint).parent
    while root.parent.name != spec.worldbody.name:
        root = root.parent
    return root


def colliders(model: mujoco.MjModel) -> np.ndarray:
    """Mask of the geoms that can touch anything."""
    paired = np.isin(np.arange(model.ngeom), [*model.pair_geom1, *model.pair_geom2])
    return np.asarray((model.geom_contype | model.geom_conaffinity).astype(bool) | paired)


def contact_forces(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """The sum of the contact forces on each body, (nbody, 3), in the world's axes."""
    wrenches, totals = np.zeros((data.ncon, 6)), np.zeros((model.nbody, 3))
    for i, wrench in enumerate(wrenches):
        mujoco.mj_contactForce(model, data, i, wrench)
    forces_w = wrenches[:, None, :3] @ data.contact.frame.reshape(-1, 3, 3)
    np.add.at(totals, model.geom_bodyid[data.contact.geom], forces_w * [[-1], [1]])
    return totals


def set_time_step(option: mujoco.MjOption, control_dt: float, path: Path) -> None:
    """Shorten the time step to at most `LONGEST_STEP_S`, and so that it divides `control_dt`."""
    if not option.timestep >= SHORTEST_STEP_S:
        raise UserError(f"{path} has too short a time step; give it {SHORTEST_STEP_S} s or more")
    option.timestep = control_dt / math.ceil(control_dt / min(option.timestep, LONGEST_STEP_S) - 1e-9)
    # A motor's own loop is far faster than the time step, and an explicit kd would make light joints ring.
    if option.integrator != mujoco.mjtIntegrator.mjINT_IMPLICIT:
        option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST


def build_model(
    spec: mujoco.MjSpec,
    path: Path,
    joint_names: Sequence[str],
    effort_limit: Iterable[float],
    *,
    floating: bool,
    floor: bool,
) -> RobotModel:
    """Compile a robot with PD motors of no gain in place of its own actuators on these joints.

    A `floating` base gets a free joint if it has none. With `floor`, a model with no ground gets one.
    """
    _replace_motors(spec, joint_names, effort_limit)
    root = root_body(spec, joint_names[0])
    if floating and not root.joints:  # as in a URDF
        root.add_freejoint()
    elif floating and root.joints[0].type != mujoco.mjtJoint.mjJNT_FREE:
        raise UserError(f"the base {root.name!r} in {path} cannot move freely; give it a <freejoint>")
    model = spec.compile()
    is_ground = (model.body_weldid == 0) & (model.body_rootid != root.id)
    if floor and not (is_ground[model.geom_bodyid] & colliders(model)).any():
        plane = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
        plane.contype = plane.conaffinity = _ALL_GROUPS
        plane.friction[0] = 0.0  # a contact takes the larger of two, so the feet keep their own
        model = spec.compile()
    joints = [model.joint(name).id for name in joint_names]
    motors = np.arange(model.nu - len(joints), model.nu)
    return RobotModel(path, model, model.jnt_qposadr[joints], model.jnt_dofadr[joints], motors, root.id)


def _replace_motors(spec: mujoco.MjSpec, joint_names: Sequence[str], effort_limit: Iterable[float]) -> None:
    on_joints = (mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    replaced = [x for x in spec.actuators if x.trntype in on_joints and x.target in joint_names]
    sensors = [x for x in spec.sensors if x.name != ACCELEROMETER]
    for element in (*spec.keys, *sensors, *replaced):  # keys and sensors may refer to the actuators
        spec.delete(element)
    # Everything is set, since the model's own defaults may hold a gear or a ctrlrange.
    for name, limit in zip(joint_names, effort_limit):
        motor = spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target=name)
        motor.gear[0], motor.dyntype = 1.0, mujoco.mjtDyn.mjDYN_NONE
        motor.gaintype, motor.biastype = mujoco.mjtGain.mjGAIN_FIXED, mujoco.mjtBias.mjBIAS_AFFINE
        motor.gainprm[0], motor.biasprm[:3] = 0.0, (0.0, 0.0, 0.0)
        motor.ctrllimited, motor.inheritrange = mujoco.mjtLimited.mjLIMITED_FALSE, 0.0
        limit = max(limit, 1e-9)  # MuJoCo refuses an empty range
        motor.forcelimited, motor.forcerange = mujoco.mjtLimited.mjLIMITED_TRUE, (-limit, limit)


def set_gains(model: mujoco.MjModel, motors: np.ndarray, kp: Any, kd: Any, is_velocity: Any = False) -> None:
    """Give PD motors their stiffness and damping. Where `is_velocity`, a motor's control is a speed."""
    model.actuator_gainprm[motors, 0] = np.where(is_velocity, kd, kp)
    model.actuator_biasprm[motors, 1:3] = -np.column_stack([kp, kd])


def add_payload(model: mujoco.MjModel, body: int, mass_kg: float) -> None:
    """Add a point mass at a body's centre of mass."""
    if mass_kg:
        model.body_mass[body] += mass_kg
        mujoco.mj_setConst(model, mujoco.MjData(model))


class MujocoPlant:
    """One simulated robot, whose motors obey commands after a delay and lose torque with speed."""

    _limit_interval_s = 0.0
    """How often the torque limits follow the speeds. At 0, in every step."""

    def __init__(self, robot: RobotModel, velocity_limit: Any, imu: int, delay_s: float) -> None:
        self.model, self.data = robot.model, mujoco.MjData(robot.model)
        self.qpos_ids, self.dof_ids, self.motor_ids = robot.qpos_ids, robot.dof_ids, robot.motor_ids
        self.base, self._imu = robot.base, imu
        self.effort_limit = self.model.actuator_forcerange[self.motor_ids, 1]
        """Each motor's torque limit at rest. It may be changed in place."""
        self.velocity_limit = np.maximum(velocity_limit, 1e-9)
        """The speed at which each motor has no torque left. It may be changed in place too."""
        self.steps = 0
        self._delay_steps = round(delay_s / self.model.opt.timestep)
        self._pending: deque[tuple[int, Callable[[], None]]] = deque()

    @property
    def time_s(self) -> float:
        """Simulated time since the start."""
        return self.steps * float(self.model.opt.timestep)

    def advance(self, seconds: float) -> None:
        """Step the physics, and apply the commands that fall due meanwhile."""
        model, pending, dt = self.model, self._pending, self.model.opt.timestep
        end, stride = self.steps + round(seconds / dt), max(1, round(self._limit_interval_s / dt))
        at_rest, slope = self.effort_limit[:, None] * [-1, 1], [1.0, -1.0] / self.velocity_limit[:, None]
        while self.steps < end:
            while pending and pending[0][0] <= self.steps:
                pending.popleft()[1]()
            steps = min(end, self.steps + stride, pending[0][0] if pending else end) - self.steps
            left = (1 + self.data.qvel[self.dof_ids, None] * slope) / (1 - FULL_TORQUE_FRACTION)
            model.actuator_forcerange[self.motor_ids] = at_rest * np.minimum(np.maximum(left, 0), 1)
            self._step(steps)
            self.steps += steps
        self._place_bodies()

    def velocity(self, body: int, *, local: bool) -> np.ndarray:
        """A body's angular and then linear velocity at its origin, in its own axes or the world's."""
        result = np.zeros(6)
        mujoco.mj_objectVelocity(self.model, self.data, mujoco.mjtObj.mjOBJ_XBODY, body, result, local)
        return result

    def _step(self, steps: int) -> None:
        mujoco.mj_step(self.model, self.data, steps)

    def _after_delay(self, apply: Callable[[], None]) -> None:
        self._pending.append((self.steps + self._delay_steps, apply))

    def _place_bodies(self) -> None:
        """mj_step leaves poses and velocities as they were before its last step."""
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)
        mujoco.mj_comVel(self.model, self.data)

    def _read(self, noise: Callable[[str, int], Any], **others: np.ndarray) -> dict[str, np.ndarray]:
        """The sensor readings. `noise(name, size)` draws an error, which for the IMU's pose is a rotation."""
        readings = {
            "joint_pos": self.data.qpos[self.qpos_ids],
            "joint_vel": self.data.qvel[self.dof_ids],
            "imu_quat": self.data.xquat[self._imu].copy(),
            "imu_gyro": self.velocity(self._imu, local=True)[:3],
        } | others
        for name, values in readings.items():
            if (error := noise(name, 3 if name == "imu_quat" else len(values))) is None:
                continue
            if name == "imu_quat":
                mujoco.mju_quatIntegrate(values, error, 1.0)
            else:
                values += error
        return readings
