"""What a robot is: a model, and the facts that tasks need to know about it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import mujoco
import numpy as np

from footwork.errors import UserError, unknown
from footwork.robots import linkages

MIRROR_COS = 0.95
"""The least cosine between a joint's axis and that of its mirror image."""


@dataclass(frozen=True)
class Joint:
    """A joint's settings that MJCF has no place for. Torque limits are in the MJCF."""

    default_pos: float
    velocity_limit: float
    """The motor's no-load speed, at which it has no torque left, in rad/s."""
    action_scale: float
    """How far a full action moves the target, in rad. At 0 the joint holds its default."""
    kp: float | None = None
    kd: float | None = None
    """PD gains that replace the MJCF's."""
    mode: Literal["position", "velocity"] = "position"
    """A wheel's target is a speed: torque = kd (target - velocity), and `action_scale` is in rad/s."""


@dataclass(frozen=True)
class Gripper:
    """A gripper with two fingers and one motor."""

    joint: str
    open_pos: float
    closed_pos: float
    """The joint's position with the fingers wide open, and with them together."""
    pads: tuple[str, str]
    """The geoms with which the two fingers grip."""


@dataclass(frozen=True)
class Servo:
    """A servo motor, which runs its own position loop, so that its gains only describe it."""

    tick_rad: float
    """The resolution of its encoder and of its target."""
    backlash_rad: float
    """The total backlash of its gears."""


@dataclass(frozen=True)
class Gearing:
    """Another gearing that some units of a robot have at some joints. Training covers it as well."""

    joints: tuple[str, ...]
    armature: float
    """The rotor's inertia as seen through the gears, in kg m^2."""
    effort_limit: float
    """The torque limit, in N m."""
    velocity_limit: float
    """The no-load speed, in rad/s."""


@dataclass(frozen=True, eq=False)
class Robot:
    """A robot: its MJCF, joints and named parts. Per-joint arrays are in the order of `joints`."""

    name: str
    variant: str
    mjcf: Path
    """The robot alone, with a position or velocity actuator on each of `joints`."""
    base: str
    joints: Mapping[str, Joint]
    feet: tuple[str, ...] = ()
    """Bodies that carry the soles, or that are wheels, and have no other collider."""
    foot_height_m: float = 0.0
    """The height of a foot's origin above the ground that it stands on."""
    imu_body: str | None = None
    """The link that carries the IMU, when that is not the base."""
    sides: tuple[tuple[str, str], ...] = ()
    """Prefixes of the names of left and right parts."""
    servo: Servo | None = None
    lying_joint_pos: tuple[float, ...] | None = None
    """The pose of a robot that is switched on while it lies on the floor, in the order of `joints`."""
    lying_height_m: float = 0.0
    """The height of its base in that pose."""
    end_effector: str | None = None
    """The site at an arm's tool centre point. Its z axis lies along the fingers."""
    other_gearings: tuple[Gearing, ...] = ()
    """Gearings that are sold beside the model's. `legged_randomizers` draws among them."""
    more_colliders: Callable[[mujoco.MjSpec], None] | None = None
    """Adds the colliders and self-collision that only lying and rolling need, since each costs time."""
    has_all_colliders: bool = False
    """Whether `spec` applies `more_colliders`."""
    gripper: Gripper | None = None

    def __post_init__(self) -> None:
        bodies = [self.model.body(i).name for i in range(self.model.nbody)]
        for body in (self.base, *self.feet, self.imu_body or self.base):
            if body not in bodies:
                raise unknown(f"body of {self.name}", body, bodies)
        driven = [self.model.joint(i).name for i in self.model.actuator_trnid[:, 0]]
        for joint in (*self.joints, *(name for other in self.other_gearings for name in other.joints)):
            if joint not in driven:
                raise unknown(f"actuated joint of {self.name}", joint, driven)
        if len(driven) != len(self.joints):
            raise UserError(f"{self.name} has {len(driven)} actuators but lists {len(self.joints)} joints")
        self._check_modes()
        if (self.model.actuator_gear[:, 0] != 1).any():
            raise UserError(f"{self.name} needs gear=1 on its actuators, since targets are joint angles")
        self._check_limits()
        self._check_hand()

    def _check_modes(self) -> None:
        gains = self.model.actuator_gainprm[self.actuator_ids, 0]
        for (name, joint), gain, kp, kd, (low, high) in zip(
            self.joints.items(), gains, self.kp, self.kd, self.joint_limits
        ):
            if joint.mode == "position" and gain != kp:
                raise UserError(f"{self.name} needs position actuators, since policies give joint targets")
            if joint.mode == "velocity" and (kp or gain != kd or not kd > 0):
                raise UserError(f"{name} takes speed targets, so give it a <velocity> actuator with a kv")
            if joint.mode == "velocity" and (low < high or joint.default_pos):
                raise UserError(f"{name} takes speed targets, so give it no range and a default_pos of 0")

    def _check_hand(self) -> None:
        model, gripper = self.model, self.gripper
        sites = [model.site(i).name for i in range(model.nsite)]
        if self.end_effector and self.end_effector not in sites:
            raise unknown(f"site of {self.name}", self.end_effector, sites)
        if gripper and gripper.joint not in self.joints:
            raise unknown(f"actuated joint of {self.name}", gripper.joint, self.joints)
        geoms = [name for i in range(model.ngeom) if (name := model.geom(i).name)]
        for pad in gripper.pads if gripper else ():
            if pad not in geoms:
                raise unknown(f"geom of {self.name}", pad, geoms)

    def _check_limits(self) -> None:
        """A limit that the policy file does not state would hold in training, but not on the robot."""
        name, model, motors, joints = self.name, self.model, self.actuator_ids, self.joint_ids
        if not model.actuator_forcelimited.all() or model.actuator_forcerange.sum(1).any():
            raise UserError(f"{name} needs a symmetric forcerange on each actuator: its torque limit")
        tighter = np.abs(model.jnt_actfrcrange[joints]).min(1) < self.effort_limit
        if (tighter & model.jnt_actfrclimited[joints]).any():
            raise UserError(f"{name} has an actuatorfrcrange inside its forcerange; keep only the latter")
        inside = ((model.actuator_ctrlrange[motors] - self.joint_limits) * [1, -1] > 1e-6).any(1)
        if ((inside | ~model.jnt_limited[joints].astype(bool)) & model.actuator_ctrllimited[motors]).any():
            raise UserError(f"{name} has a ctrlrange inside its joint's range; narrow the joint's instead")

    def spec(self) -> mujoco.MjSpec:
        """Load a fresh copy of the MJCF, with this robot's gains, to build a scene around."""
        spec = mujoco.MjSpec.from_file(str(self.mjcf))
        for motor in spec.actuators:
            joint = self.joints.get(motor.target)
            if joint and joint.mode == "velocity":
                motor.gainprm[0] = motor.gainprm[0] if joint.kd is None else joint.kd
            elif joint and joint.kp is not None:
                motor.gainprm[0], motor.biasprm[1] = joint.kp, -joint.kp
            if joint and joint.kd is not None:
                motor.biasprm[2] = -joint.kd
        if self.more_colliders and self.has_all_colliders:
            self.more_colliders(spec)
        return spec

    def fully_colliding(self) -> "Robot":
        """Return this robot with its `more_colliders`, for a task in which any part may touch."""
        return replace(self, has_all_colliders=True) if self.more_colliders else self

    @cached_property
    def model(self) -> mujoco.MjModel:
        """The compiled model of the robot alone."""
        return self.spec().compile()

    @property
    def joint_names(self) -> list[str]:
        """The names of the actuated joints."""
        return list(self.joints)

    @cached_property
    def joint_ids(self) -> np.ndarray:
        """Each joint's id in `model`."""
        return np.array([self.model.joint(name).id for name in self.joints])

    @cached_property
    def actuator_ids(self) -> np.ndarray:
        """The id of each joint's actuator in `model`."""
        driven = self.model.actuator_trnid[:, 0].tolist()
        return np.array([driven.index(joint) for joint in self.joint_ids])

    @property
    def default_joint_pos(self) -> np.ndarray:
        """The default joint positions, in rad or m."""
        return np.array([joint.default_pos for joint in self.joints.values()])

    @property
    def action_scale(self) -> np.ndarray:
        """How far a full action moves each joint's target."""
        return np.array([joint.action_scale for joint in self.joints.values()])

    @property
    def velocity_limit(self) -> np.ndarray:
        """The motors' no-load speeds."""
        return np.array([joint.velocity_limit for joint in self.joints.values()])

    @property
    def kp(self) -> np.ndarray:
        """The PD controllers' position gains, which are 0 for a wheel."""
        return 0.0 - self.model.actuator_biasprm[self.actuator_ids, 1]

    @property
    def is_velocity(self) -> np.ndarray:
        """Mask of the joints whose targets are speeds, as a wheel's are."""
        return np.array([joint.mode == "velocity" for joint in self.joints.values()])

    @property
    def kd(self) -> np.ndarray:
        """The PD controllers' velocity gains."""
        return -self.model.actuator_biasprm[self.actuator_ids, 2]

    @property
    def effort_limit(self) -> np.ndarray:
        """The motors' torque limits, in N m, or in N for a slide."""
        return self.model.actuator_forcerange[self.actuator_ids, 1]

    @property
    def joint_limits(self) -> np.ndarray:
        """The joints' lower and upper position limits, (J, 2)."""
        return self.model.jnt_range[self.joint_ids]

    @cached_property
    def default_qpos(self) -> np.ndarray:
        """The qpos of the default pose, with the lowest foot on the plane z = 0."""
        data = mujoco.MjData(self.model)
        linkages.move(self.model, data, self.model.jnt_qposadr[self.joint_ids], self.default_joint_pos)
        if self.feet:
            mujoco.mj_kinematics(self.model, data)
            data.qpos[2] -= min(data.body(foot).xpos[2] for foot in self.feet) - self.foot_height_m
        return data.qpos.copy()

    def last_link(self) -> str:
        """Return the body that bears an arm's payload: the end effector's, or the last before any jaw."""
        model = self.model
        if self.end_effector:
            return str(model.body(model.site(self.end_effector).bodyid[0]).name)
        if self.gripper:
            return str(model.body(model.body_parentid[model.joint(self.gripper.joint).bodyid[0]]).name)
        return str(model.body(model.jnt_bodyid[self.joint_ids.max()]).name)

    def place_followers(self, qpos: np.ndarray) -> None:
        """Set the mimic joints from the joints that they follow. `qpos` is (nq,) or (nq, poses)."""
        linkages.place_followers(self.model, qpos)

    def opposite(self, name: str) -> str:
        """Return the name of the same part on the other side. A part in the middle is its own opposite."""
        others = {this: other for pair in self.sides for this, other in (pair, pair[::-1])}
        this = max(filter(name.startswith, others), key=len, default=None)
        return name if this is None else others[this] + name.removeprefix(this)

    @cached_property
    def joint_mirror(self) -> dict[str, tuple[str, float]]:
        """The left-right symmetry: each joint's opposite, and the sign between their angles."""
        data = mujoco.MjData(self.model)
        mujoco.mj_kinematics(self.model, data)
        mirror = {}
        for name in self.joints:
            hinge = self.model.joint(name).type[0] == mujoco.mjtJoint.mjJNT_HINGE
            reflected = data.joint(name).xaxis * ([-1, 1, -1] if hinge else [1, -1, 1])
            agreement = reflected @ data.joint(self.opposite(name)).xaxis
            if (
                abs(agreement) < MIRROR_COS
                and self.opposite(name) == name
                and not self.joints[name].action_scale
            ):
                agreement = 1.0  # it is held, so it reads about the same in a mirror
            if abs(agreement) < MIRROR_COS:
                raise UserError(f"{self.name} is not symmetric at {name}; leave `sides` empty")
            mirror[name] = (self.opposite(name), float(np.sign(agreement)))
        return mirror


STAND_IN: ContextVar[Callable[[], Robot] | None] = ContextVar("STAND_IN", default=None)
"""The variant that `robots.standing_in` has put in the place of its robot."""


@contextmanager
def without_warnings() -> Iterator[None]:
    """Keep MuJoCo from printing warnings and writing a log file. `MjData.warning` still counts them."""
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(before)
