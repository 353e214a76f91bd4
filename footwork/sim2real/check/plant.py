"""One robot in MuJoCo under given conditions, with a policy file at its controls."""

import copy
from collections import deque

import mujoco
import numpy as np

from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.check.conditions import Conditions
from footwork.sim2real.check.scene import Scene
from footwork.sim2real.check.trained import sensor_noise

READINGS = ("joint_pos", "joint_vel", "imu_quat", "imu_gyro", "command")
FULL_TORQUE_SHARE = 0.5
"""A motor has all its torque up to this share of `velocity_limit`, and none to speed up with at the limit."""
_LIMIT_INTERVAL_S = 0.005
"""How often the torque limits follow the speeds."""


class Broken(Exception):
    """A trial that cannot go on. The message says why."""


class Plant:
    def __init__(self, scene: Scene, policy: PolicyFile, conditions: Conditions, carrier: int) -> None:
        """`carrier` is the body that bears the payload."""
        self.scene, self._policy = scene, copy.copy(policy)  # shares the graph, but has a state of its own
        self.model = model = _changed(scene, conditions, carrier)
        self.data = mujoco.MjData(model)
        info = policy.info
        self._imu = scene.body(info.imu_body, "carries the IMU") if info.imu_body else scene.base
        self._noise = {name: conditions.noise * size for name, size in sensor_noise(info).items()}
        self._steps = round(info.control_dt / model.opt.timestep)
        self._stride = max(1, round(_LIMIT_INTERVAL_S / model.opt.timestep))
        self._delay_steps = round(conditions.delay / 1000 / model.opt.timestep)
        self._torque_range = model.actuator_forcerange[scene.motor_ids]
        self._slope = np.array([1.0, -1.0]) / np.maximum(info.velocity_limit, 1e-9)[:, None]

    def start(self, qpos: np.ndarray, random: np.random.Generator) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos = qpos
        self.data.ctrl[self.scene.motor_ids] = qpos[self.scene.qpos_ids]
        self._random, self._step = random, 0
        self._under_way: deque[tuple[int, np.ndarray]] = deque()
        self._policy.reset()
        self._place_bodies()

    def tick(self, **inputs: np.ndarray) -> None:
        """One call of the policy, with these beside the robot's readings, and the physics up to the next."""
        readings = {name: x[None] for name, x in (self._read() | inputs).items()}
        target = self._policy(readings, check_values=False)[0]
        if not np.isfinite(target).all():
            raise Broken("gave a target that is not finite")
        self._under_way.append((self._step + self._delay_steps, target))
        end = self._step + self._steps
        while self._step < end:
            if self._under_way and self._under_way[0][0] <= self._step:
                self.data.ctrl[self.scene.motor_ids] = self._under_way.popleft()[1]
            self._advance(min(end, self._under_way[0][0] if self._under_way else end) - self._step)
        if self.data.warning.number.any():
            raise Broken("made the simulation unstable")
        self._place_bodies()

    def velocity(self, body: int, *, local: bool) -> np.ndarray:
        """Angular, then linear at the body's origin, in its own axes or the world's."""
        result = np.zeros(6)
        mujoco.mj_objectVelocity(self.model, self.data, mujoco.mjtObj.mjOBJ_XBODY, body, result, local)
        return result

    def _advance(self, most_steps: int) -> None:
        steps = min(most_steps, self._stride)
        left = (1 + self.data.qvel[self.scene.dof_ids, None] * self._slope) / (1 - FULL_TORQUE_SHARE)
        self.model.actuator_forcerange[self.scene.motor_ids] = self._torque_range * left.clip(0, 1)
        mujoco.mj_step(self.model, self.data, steps)
        self._step += steps

    def _place_bodies(self) -> None:
        """mj_step leaves poses and velocities as they were before its last step."""
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)
        mujoco.mj_comVel(self.model, self.data)

    def _read(self) -> dict[str, np.ndarray]:
        readings = {
            "joint_pos": self.data.qpos[self.scene.qpos_ids],
            "joint_vel": self.data.qvel[self.scene.dof_ids],
            "imu_quat": self.data.xquat[self._imu].copy(),
            "imu_gyro": self.velocity(self._imu, local=True)[:3],
        }
        for name, size in self._noise.items():
            if size and name == "imu_quat":
                mujoco.mju_quatIntegrate(readings[name], self._random.uniform(-size, size, 3), 1.0)
            elif size:
                readings[name] += self._random.uniform(-size, size, len(readings[name]))
        return readings


def _changed(scene: Scene, conditions: Conditions, carrier: int) -> mujoco.MjModel:
    model = copy.copy(scene.model)
    if conditions.friction is not None:
        model.geom_friction[:, 0] = model.pair_friction[:, :2] = conditions.friction
    model.dof_frictionloss[scene.dof_ids] *= conditions.joint_friction
    for values in (model.actuator_gainprm, model.actuator_biasprm):
        values[scene.motor_ids] *= conditions.gain
    if conditions.payload:
        model.body_mass[carrier] += conditions.payload
        mujoco.mj_setConst(model, mujoco.MjData(model))
    return model
