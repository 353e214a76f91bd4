"""A policy file at the controls of one robot in plain MuJoCo, under given conditions."""

import copy
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np

from footwork.formats.policy_file import PolicyFile, PolicyInfo
from footwork.sim2real import plant
from footwork.sim2real.check.trained import sensor_noise
from footwork.tasks.scenario import Conditions, TrialFailed


class PolicyModel(plant.RobotModel):
    """A robot's model with a policy file's gains and torque limits. Scenarios know it as a `PlainModel`."""

    def plant(self, policy: PolicyFile, conditions: Conditions, carrier: int) -> "PolicyPlant":
        """Make a plant from a copy of the model. The body `carrier` bears the payload."""
        return PolicyPlant(self, policy, conditions, carrier)


def load(
    path: Path, info: PolicyInfo, *, floating: bool, add_scene: Callable[[mujoco.MjSpec], None] | None = None
) -> PolicyModel:
    """Load an MJCF or URDF file for a policy. A robot with a `floating` base is set free, above a floor."""
    spec = plant.read_spec(path, info.joint_names, f"{info.robot} ({info.variant})")
    with plant.loading(path):
        if add_scene:
            add_scene(spec)
        robot = plant.build_model(
            spec, path, info.joint_names, info.effort_limit, floating=floating, floor=floating
        )
    plant.set_time_step(robot.model.opt, info.control_dt, path)
    plant.set_gains(robot.model, robot.motor_ids, info.kp, info.kd)
    return PolicyModel(**vars(robot))


class PolicyPlant(plant.MujocoPlant):
    """A plant whose joint targets come from a policy file."""

    _limit_interval_s = 0.005

    def __init__(
        self, scene: plant.RobotModel, policy: PolicyFile, conditions: Conditions, carrier: int
    ) -> None:
        self.scene, self._policy = scene, copy.copy(policy)  # shares the graph, but has a state of its own
        model, info = copy.copy(scene.model), policy.info
        if conditions.friction is not None:
            model.geom_friction[:, 0] = model.pair_friction[:, :2] = conditions.friction
        model.dof_frictionloss[scene.dof_ids] *= conditions.joint_friction
        for values in (model.actuator_gainprm, model.actuator_biasprm):
            values[scene.motor_ids] *= conditions.gain
        plant.add_payload(model, carrier, conditions.payload)
        imu = scene.body(info.imu_body, "carries the IMU") if info.imu_body else scene.base
        super().__init__(replace(scene, model=model), info.velocity_limit, imu, conditions.delay / 1000)
        self._noise = {name: conditions.noise * size for name, size in sensor_noise(info).items()}

    def start(self, qpos: np.ndarray, random: np.random.Generator) -> None:
        """Begin a trial at rest in this state. `random` draws the sensor noise."""
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos = qpos
        self.data.ctrl[self.motor_ids] = qpos[self.qpos_ids]
        self._random, self.steps = random, 0
        self._pending.clear()
        self._policy.reset()
        self._place_bodies()

    def tick(self, **inputs: np.ndarray) -> None:
        """Run one control step. The policy gets these inputs beside the robot's sensor readings."""
        readings = {name: x[None] for name, x in (self._read(self._draw_noise) | inputs).items()}
        target = self._policy(readings, check_values=False)[0]
        if not np.isfinite(target).all():
            raise TrialFailed("gave a target that is not finite")
        self._after_delay(lambda: self.data.ctrl.put(self.motor_ids, target))
        self.advance(self._policy.info.control_dt)
        if self.data.warning.number.any():
            raise TrialFailed("made the simulation unstable")

    def _draw_noise(self, sensor: str, size: int) -> np.ndarray | None:
        half_width = self._noise[sensor]
        return self._random.uniform(-half_width, half_width, size) if half_width else None
