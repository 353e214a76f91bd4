"""The emulated robot's body: MuJoCo, with the delay, noise and faults that a user asks for."""

from collections import deque
from pathlib import Path
from typing import Literal

import mujoco
import numpy as np
from pydantic import Field

from footwork.formats.settings import Settings
from footwork.physics.motors import Motors
from footwork.robots import Robot
from footwork.sim2real.emulator import scene
from footwork.sim2real.emulator.gantry import Gantry
from footwork.sim2real.emulator.scene import STEP_S
from footwork.sim2real.runtime.driver import MotorCommand, State

FAULTS = ("stale_state", "not_finite", "tilt")
"""The robot falls silent, reads NaN for a joint, or is rolled onto its side."""
_NOISE = {"joint_pos": 0.001, "joint_vel": 0.05, "joint_torque": 0.1, "imu_gyro": 0.01, "imu_accel": 0.1}
_TILT_NOISE = 0.002
_LYING = {"go2": (0.0, 1.36, -2.65) * 4}
"""The joints of robots that are switched on while they lie on the floor."""


class PlantSettings(Settings):
    model: Path | None = None
    """An MJCF file of the robot, such as the maker's. Joints go by name, and its actuators are replaced."""
    delay_ms: float = Field(default=0.0, ge=0, le=1000)
    """From a command's arrival to its effect, in whole milliseconds."""
    loss: float = Field(default=0.0, ge=0, le=1)
    """The share of packets that are lost, each way."""
    noise: float = Field(default=0.0, ge=0, le=100)
    """Sensor noise. At 1, its deviation is 0.001 rad and 0.05 rad/s at joints, and 0.01 rad/s at the gyro."""
    payload_kg: float = Field(default=0.0, ge=0, le=100)
    """A mass at the base's origin, or on an arm's hand."""
    gantry: Literal["auto", "always", "never"] = "auto"
    """auto holds a biped until the policy runs, and catches it when it is damped."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Fixes the noise and the losses."""


class Plant:
    """Per-joint arrays are in the order of `robot.joint_names`. The motors start with no torque."""

    def __init__(
        self, robot: Robot, settings: PlantSettings | None = None, furnish: scene.Furnish | None = None
    ) -> None:
        self.robot, self.settings = robot, settings or PlantSettings()
        self.model = scene.build(robot, self.settings.model, self.settings.payload_kg, furnish)
        self.data = mujoco.MjData(self.model)
        self.faults: set[str] = set()
        """Those that have been injected."""
        self.steps = 0
        self.powered_s: float | None = None
        """When a motor was first given stiffness."""
        joints = [self.model.joint(name) for name in robot.joint_names]
        self.qpos_ids = np.array([joint.qposadr[0] for joint in joints])
        self.dof_ids = np.array([joint.dofadr[0] for joint in joints])
        self.base = int(self.model.body_rootid[joints[0].bodyid[0]])
        zeros = np.zeros(len(joints))
        self.applied = MotorCommand(zeros, zeros, zeros, torque_on=False)
        """The command that the motors obey now."""
        self._imu = self.model.site(scene.ACCELEROMETER).bodyid[0]
        self.effort_limit = self.model.actuator_forcerange[:, 1].copy()
        """At rest. A front may change it, as a servo's torque limit does."""
        self._no_load_speed = robot.velocity_limit
        self._pending: deque[tuple[int, MotorCommand, np.ndarray | float]] = deque()
        self._random = np.random.default_rng(self.settings.seed)
        self._place()
        held = self.settings.gantry == "always" or (self.settings.gantry == "auto" and len(robot.feet) == 2)
        self.gantry = None
        if held and robot.feet:
            self.gantry = Gantry(self.model, self.data, self._root, lets_go=self.settings.gantry == "auto")
        self._apply(self.applied)
        mujoco.mj_forward(self.model, self.data)

    @property
    def time_s(self) -> float:
        return self.steps * STEP_S

    def command(self, command: MotorCommand, feedforward: np.ndarray | float = 0.0) -> None:
        """Takes effect after the delay, and holds until the next. For a servo, pass the robot's own gains."""
        self._pending.append(
            (self.steps + round(self.settings.delay_ms / 1000 / STEP_S), command, feedforward)
        )

    def lost(self) -> bool:
        """Whether to drop the packet at hand."""
        return self.settings.loss > 0 and self._random.random() < self.settings.loss

    def inject(self, fault: str) -> None:
        self.faults.add(fault)
        if fault == "tilt" and self.robot.feet:
            if self.gantry:
                self.gantry.remove()
            self._root[2] += 0.2
            mujoco.mju_quatIntegrate(self._root[3:], np.array([1.0, 0.0, 0.0]), 1.5)

    def sense(self) -> State:
        """With noise. Call it once for each packet."""
        data, quat = self.data, self.data.xquat[self._imu].copy()
        spin = np.zeros(6)
        mujoco.mj_objectVelocity(self.model, data, mujoco.mjtObj.mjOBJ_XBODY, self._imu, spin, 1)
        values = {
            "joint_pos": data.qpos[self.qpos_ids],
            "joint_vel": data.qvel[self.dof_ids],
            "joint_torque": data.actuator_force.copy(),
            "imu_gyro": spin[:3],
            "imu_accel": data.sensor(scene.ACCELEROMETER).data.copy(),
        }
        if scale := self.settings.noise:
            for name, x in values.items():
                x += self._random.normal(0, scale * _NOISE[name], len(x))
            mujoco.mju_quatIntegrate(quat, self._random.normal(0, scale * _TILT_NOISE, 3), 1.0)
        if "not_finite" in self.faults:
            values["joint_pos"][0] = np.nan
        return State(imu_quat=quat, robot_time_s=self.time_s, **values)

    def advance(self, seconds: float) -> None:
        model, data = self.model, self.data
        for _ in range(round(seconds / STEP_S)):
            while self._pending and self._pending[0][0] <= self.steps:
                self._apply(*self._pending.popleft()[1:])
            # The torque that is left for speeding up falls with speed, as in training.
            speed = data.qvel[self.dof_ids] / self._no_load_speed
            for side, sign in enumerate((-1, 1)):
                share = np.minimum(np.maximum((1 - sign * speed) / (1 - Motors.knee), 0), 1)
                model.actuator_forcerange[:, side] = sign * share * self.effort_limit
            # In this order, poses and velocities are those of the end of the step.
            mujoco.mj_step2(model, data)
            mujoco.mj_step1(model, data)
            self.steps += 1

    @property
    def _root(self) -> np.ndarray:
        """The base's position and quaternion within qpos."""
        start = self.model.jnt_qposadr[self.model.body_jntadr[self.base]]
        return np.asarray(self.data.qpos[start : start + 7])

    def _apply(self, command: MotorCommand, feedforward: np.ndarray | float = 0.0) -> None:
        self.applied = command
        self.model.actuator_biasprm[:, 0] = feedforward
        kp, kd = command.kp * command.torque_on, command.kd * command.torque_on
        self.model.actuator_gainprm[:, 0], self.data.ctrl[:] = kp, np.where(kp > 0, command.target, 0)
        self.model.actuator_biasprm[:, 1], self.model.actuator_biasprm[:, 2] = -kp, -kd
        if self.powered_s is None and kp.any():
            self.powered_s = self.time_s
        if self.gantry:
            self.gantry.follow(self.time_s, command.target if kp.any() else None)

    def _place(self) -> None:
        lying = _LYING.get(self.robot.name)
        self.data.qpos[self.qpos_ids] = lying or self.robot.default_joint_pos
        if not self.robot.feet:
            return
        if self.settings.gantry == "always":
            self._root[2] = self.robot.default_qpos[2] + 0.2  # with its feet in the air
        else:
            self._root[2] = 0.13 if lying else self.robot.default_qpos[2]
