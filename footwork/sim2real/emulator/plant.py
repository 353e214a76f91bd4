"""The emulated robot's body: MuJoCo, with the delay, noise and faults that a user asks for."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import mujoco
import numpy as np
from pydantic import Field, NonNegativeFloat

from footwork.errors import UserError
from footwork.formats.settings import Settings
from footwork.robots import Robot
from footwork.robots.robot import Gearing
from footwork.sim2real import plant
from footwork.sim2real.emulator.gantry import Gantry, add_gantry
from footwork.sim2real.plant import ACCELEROMETER
from footwork.sim2real.runtime.driver import MotorCommand, State

STEP_S = 0.001
FAULTS = ("stale_state", "not_finite", "tilt")
"""The robot falls silent, reads NaN for a joint, or is rolled onto its side."""
_NOISE = {
    "joint_pos": 0.001,
    "joint_vel": 0.05,
    "joint_torque": 0.1,
    "imu_quat": 0.002,
    "imu_gyro": 0.01,
    "imu_accel": 0.1,
}
PUSH_S, MAX_PUSH = 0.1, 20.0
_DROP_S = 1.5

AddScene = Callable[[mujoco.MjSpec], mujoco.MjSpec]


class PlantSettings(Settings):
    """The emulated robot's model and imperfections."""

    model: Path | None = None
    """An MJCF or URDF file of the robot, such as the maker's. Joints go by name; actuators are replaced."""
    delay_ms: float = Field(default=0.0, ge=0, le=1000)
    """From a command's arrival to its effect, in whole milliseconds."""
    loss: float = Field(default=0.0, ge=0, le=1)
    """The fraction of packets that are lost, each way."""
    noise: float = Field(default=0.0, ge=0, le=100)
    """Sensor noise. At 1, its deviation is 0.001 rad and 0.05 rad/s at joints, and 0.01 rad/s at the gyro."""
    payload_kg: float = Field(default=0.0, ge=0, le=100)
    """A point mass on the base, or on the link of an arm's end effector."""
    gantry: Literal["auto", "always", "never"] = "auto"
    """auto holds a biped or an imported robot until the policy runs, and catches it when it is damped."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Random seed of the noise, the losses and the objects' layout."""
    fallen: bool = False
    """Start a legged robot lying on its back, with no gantry."""
    push: float = Field(default=0.5, gt=0, le=MAX_PUSH)
    """The size of a push on the base: its impulse over the robot's mass, in m/s. It lasts 0.1 s."""
    push_angle: float = Field(default=90.0, ge=-360, le=360)
    """Its direction from the robot's heading, in degrees: 0 is forward, and 90 to the left."""
    push_at: tuple[NonNegativeFloat, ...] = ()
    """When to push, in seconds from the start of the ramp. Typing push does it at once."""


class Plant(plant.MujocoPlant):
    """The emulated robot. Arrays are in the order of `robot.joint_names`, and the motors start limp."""

    def __init__(
        self,
        robot: Robot,
        settings: PlantSettings | None = None,
        add_scene: AddScene | None = None,
        spec: mujoco.MjSpec | None = None,
    ) -> None:
        """`spec` is the robot in a whole scene, in place of the model that the settings name."""
        if robot.imu_body == robot.base:  # policy files, and so drivers, leave the root link unnamed
            robot = replace(robot, imu_body=None)
        self.robot, self.settings = robot, settings or PlantSettings()
        if not robot.feet and (self.settings.fallen or self.settings.push_at):
            raise UserError(f"the {robot.name} has a fixed base; leave out --fallen and --push-at")
        if self.settings.fallen and self.settings.gantry == "always":
            raise UserError("a robot cannot both lie and hang; give --fallen or --gantry always")
        built = _load(robot, self.settings.model, self.settings.payload_kg, add_scene, spec)
        imu = built.model.site(ACCELEROMETER).bodyid[0]
        super().__init__(built, robot.velocity_limit, imu, self.settings.delay_ms / 1000)
        self.faults: set[str] = set()
        """Those that have been injected."""
        self.powered_s: float | None = None
        """When a driver first gave a motor stiffness."""
        zeros = np.zeros(len(robot.joints))
        self.applied = MotorCommand(zeros, zeros, zeros, torque_on=False)
        """The command that the motors obey now."""
        self._random = np.random.default_rng(self.settings.seed)
        self._push_steps = 0
        self._place()
        gets_up = len(robot.feet) > 2 and robot.lying_joint_pos
        needs_holding = not (gets_up or robot.is_velocity.all())  # on wheels alone, nothing can fold
        held = self.settings.gantry == "always" or (self.settings.gantry == "auto" and needs_holding)
        self.gantry = None
        if held and robot.feet and not self.settings.fallen:
            self.gantry = Gantry(self.model, self.data, self._root, lets_go=self.settings.gantry == "auto")
        self._apply(self.applied)
        mujoco.mj_forward(self.model, self.data)

    def command(self, command: MotorCommand, feedforward: np.ndarray | float = 0.0) -> None:
        """Send a command, which takes effect after the delay. For a servo, pass the robot's own gains."""
        self._after_delay(lambda: self._apply(command, feedforward))

    def command_built_in(self, command: MotorCommand) -> None:
        """Apply a command of the robot's own controller. It has no delay, and does not set `powered_s`."""
        powered_s = self.powered_s
        self._pending.clear()
        self._apply(command)
        self.powered_s = powered_s

    def rebuild(self, robot: Robot) -> None:
        """Before the first step, become another robot under the same settings."""
        Plant.__init__(self, robot, self.settings)

    def regear(self, gearing: Gearing) -> None:
        """Give some joints another gearing. A user's own model keeps its armatures and torque limits."""
        robot, speed = self.robot, gearing.velocity_limit
        changed = {name: replace(robot.joints[name], velocity_limit=speed) for name in gearing.joints}
        self.robot = replace(robot, joints={**robot.joints, **changed})
        at = [robot.joint_names.index(name) for name in gearing.joints]
        self.velocity_limit[at] = speed
        if not self.settings.model:
            self.model.dof_armature[self.dof_ids[at]] = gearing.armature
            self.effort_limit[at] = gearing.effort_limit

    def lay_down(self, pose: Mapping[str, float]) -> None:
        """Before the first step, take the robot off any gantry, and put it on the floor in this pose."""
        if self.gantry:
            self.gantry.remove()
        self.data.qpos[self.qpos_ids] = [pose.get(name, 0.0) for name in self.robot.joint_names]
        self._lower()

    def lost(self) -> bool:
        """Whether to drop the packet at hand."""
        return self.settings.loss > 0 and self._random.random() < self.settings.loss

    def inject(self, fault: str) -> None:
        """Begin a fault, which lasts from here on."""
        self.faults.add(fault)
        if fault == "tilt" and self.robot.feet:
            if self.gantry:
                self.gantry.remove()
            self._root[2] += 0.2
            mujoco.mju_quatIntegrate(self._root[3:], np.array([1.0, 0.0, 0.0]), 1.5)

    def push(self, speed: float | None = None, angle_deg: float | None = None) -> None:
        """Push the base, by default as the settings `push` and `push_angle` say."""
        speed = self.settings.push if speed is None else speed
        angle_deg = self.settings.push_angle if angle_deg is None else angle_deg
        if not self.robot.feet:
            raise UserError(f"the {self.robot.name} has a fixed base, which cannot be pushed")
        if not (0 < speed <= MAX_PUSH and math.isfinite(angle_deg)):
            raise UserError(f"a push must be above 0 and at most {MAX_PUSH:g} m/s, at a finite angle")
        rotation = self.data.xmat[self.base]
        angle = math.atan2(rotation[3], rotation[0]) + math.radians(angle_deg)
        force_n = self.model.body_subtreemass[self.base] * speed / PUSH_S
        self.data.xfrc_applied[self.base, :2] = force_n * math.cos(angle), force_n * math.sin(angle)
        self._push_steps = round(PUSH_S / STEP_S)

    def sense(self) -> State:
        """Read the sensors, with noise. Call it once for each packet."""
        values: dict[str, Any] = self._read(
            self._draw_noise,
            joint_torque=self.data.actuator_force[self.motor_ids],
            imu_accel=self.data.sensor(ACCELEROMETER).data.copy(),
        )
        if "not_finite" in self.faults:
            values["joint_pos"][0] = np.nan
        return State(robot_time_s=self.time_s, **values)

    def _step(self, steps: int) -> None:
        super()._step(steps)
        if self._push_steps:
            self._push_steps = max(self._push_steps - steps, 0)
            self.data.xfrc_applied[self.base] *= bool(self._push_steps)

    def _draw_noise(self, sensor: str, size: int) -> np.ndarray | None:
        scale = self.settings.noise
        return self._random.normal(0, scale * _NOISE[sensor], size) if scale else None

    @property
    def _root(self) -> np.ndarray:
        """The base's position and quaternion within qpos."""
        start = self.model.jnt_qposadr[self.model.body_jntadr[self.base]]
        return np.asarray(self.data.qpos[start : start + 7])

    def _apply(self, command: MotorCommand, feedforward: np.ndarray | float = 0.0) -> None:
        self.applied = command
        kp, kd = command.kp * command.torque_on, command.kd * command.torque_on
        plant.set_gains(self.model, self.motor_ids, kp, kd)
        self.model.actuator_biasprm[self.motor_ids, 0] = feedforward + kd * command.speeds
        self.data.ctrl[self.motor_ids] = np.where(kp > 0, command.target, 0)
        if self.powered_s is None and kp.any():
            self.powered_s = self.time_s
        if self.gantry:
            resting = command.target + feedforward / np.where(kp > 0, kp, np.inf)  # where no torque is left
            self.gantry.follow(self.time_s, resting if kp.any() else None)

    def _place(self) -> None:
        lying = self.robot.lying_joint_pos
        own, model = self.robot.model, self.model
        for joint in (own.joint(i) for i in range(own.njnt)):  # such as mimic joints, and a linkage's
            there = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, joint.name)
            if there >= 0 and model.jnt_type[there] == joint.type[0] != mujoco.mjtJoint.mjJNT_FREE:
                qpos = self.data.joint(there).qpos
                qpos[:] = self.robot.default_qpos[joint.qposadr[0] :][: len(qpos)]
        self.data.qpos[self.qpos_ids] = lying or self.robot.default_joint_pos
        if not self.robot.feet:
            return
        if self.settings.fallen:
            self._drop()
        elif self.settings.gantry == "always":
            self._root[2] = self.robot.default_qpos[2] + 0.2  # with its feet in the air
        else:
            self._root[2] = self.robot.lying_height_m if lying else self.robot.default_qpos[2]

    def _drop(self) -> None:
        """Let the limp robot down onto its back in its start pose, and leave it until it lies still."""
        self.data.qpos[self.qpos_ids] = self.robot.default_joint_pos
        self._root[2:] = self.robot.default_qpos[2], 0.0, 1.0, 0.0, 0.0
        if len(self.robot.feet) == 2:  # a biped's back is behind it, not on top
            self._root[3:] = math.sqrt(0.5), 0.0, -math.sqrt(0.5), 0.0
        self._lower()

    def _lower(self) -> None:
        mujoco.mj_forward(self.model, self.data)
        while self._root[2] > 0 and not (self.model.geom_bodyid[self.data.contact.geom] == 0).any():
            self._root[2] -= 0.005
            mujoco.mj_forward(self.model, self.data)
        mujoco.mj_step(self.model, self.data, round(_DROP_S / STEP_S))
        self.data.time = 0.0


def roll_pitch_yaw(quat: Any) -> tuple[float, float, float]:
    """The angles that an IMU reports beside, or in place of, its quaternion."""
    w, x, y, z = map(float, quat)
    return (
        math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        math.asin(min(max(2 * (w * y - z * x), -1.0), 1.0)),
        math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    )


def _load(
    robot: Robot,
    file: Path | None,
    payload_kg: float,
    add_scene: AddScene | None,
    whole: mujoco.MjSpec | None,
) -> plant.RobotModel:
    path, joints = file or robot.mjcf, robot.joint_names
    spec = whole or (plant.read_spec(file, joints, robot.name) if file else robot.fully_colliding().spec())
    with plant.loading(path):
        effort_limit = _effort_limits(robot, spec.compile())
        base = plant.root_body(spec, joints[0])
        imu = spec.body(robot.imu_body) if robot.imu_body else base
        if imu is None:
            raise UserError(f"{path} has no body {robot.imu_body!r}, which carries the IMU; name the link so")
        imu.add_site(name=ACCELEROMETER, group=5)
        kinds = {"type": mujoco.mjtSensor.mjSENS_ACCELEROMETER, "objtype": mujoco.mjtObj.mjOBJ_SITE}
        spec.add_sensor(name=ACCELEROMETER, objname=ACCELEROMETER, **kinds)
        if robot.feet:
            base.name = base.name or robot.base
            add_gantry(spec, base.name)
        spec = add_scene(spec) if add_scene else spec
        spec.option.timestep = STEP_S
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST  # stable under any commanded damping
        built = plant.build_model(
            spec, path, joints, effort_limit, floating=bool(robot.feet), floor=not whole
        )
    plant.add_payload(built.model, built.base if robot.feet else _last_link(robot, built), payload_kg)
    return built


def _last_link(robot: Robot, built: plant.RobotModel) -> int:
    """Find it through the joint that moves it, since a maker's model shares only the joints' names."""
    ours, name = robot.model, robot.last_link()
    body, moved = ours.body(name).id, dict(zip(ours.jnt_bodyid[robot.joint_ids], robot.joints))
    if body not in moved and (same := mujoco.mj_name2id(built.model, mujoco.mjtObj.mjOBJ_BODY, name)) >= 0:
        return int(same)
    while body and body not in moved:
        body = ours.body_parentid[body]
    return int(built.model.joint(moved[body]).bodyid[0]) if body else built.base


def _effort_limits(robot: Robot, model: mujoco.MjModel) -> np.ndarray:
    """The model's own where it states them, and otherwise the robot's."""
    limits = dict(zip(robot.joint_names, robot.effort_limit))
    for i in np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT):
        name, gear = model.joint(model.actuator_trnid[i, 0]).name, abs(model.actuator_gear[i, 0])
        if model.actuator_forcelimited[i]:
            limits[name] = gear * model.actuator_forcerange[i, 1]
        elif model.actuator_ctrllimited[i] and model.actuator_biastype[i] == mujoco.mjtBias.mjBIAS_NONE:
            limits[name] = gear * model.actuator_gainprm[i, 0] * model.actuator_ctrlrange[i, 1]
    return np.array([limits[name] for name in robot.joint_names])
