"""A policy file at the controls of one robot in plain MuJoCo, under given conditions."""

import copy
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import mujoco
import numpy as np

from footwork.formats.policy_file import NO_LIMIT, PolicyFile, PolicyInfo
from footwork.robots import Robot
from footwork.sim2real import plant, source_model
from footwork.sim2real.check.trained import sensor_noise
from footwork.sim2real.gait.plain import PlantMeter, find_soles
from footwork.sim2real.gait.soles import Soles
from footwork.tasks.scenario import Conditions, TrialFailed


class GaitLog:
    """Measures every trial of a scenario's plants, until it is closed."""

    def __init__(self) -> None:
        self.meters: list[PlantMeter] | None = []

    def close(self) -> dict[str, float]:
        """Stop measuring, and return each gait metric's mean over the trials that have it."""
        trials, self.meters = [meter.metrics() for meter in self.meters or ()], None
        names = dict.fromkeys(name for trial in sorted(trials, key=len, reverse=True) for name in trial)
        return {name: float(np.mean([x[name] for x in trials if name in x])) for name in names}


@dataclass(frozen=True)
class PolicyModel(plant.RobotModel):
    """A robot's model with a policy file's gains and torque limits. Scenarios know it as a `PlainModel`."""

    soles: Soles | None = None
    gait_log: GaitLog | None = field(default=None, repr=False)

    def plant(
        self,
        policy: PolicyFile,
        conditions: Conditions,
        carrier: int,
        *,
        noise: Mapping[str, float] | None = None,
        torque_fades: bool = True,
    ) -> "PolicyPlant":
        """Make a plant from a copy of the model. The body `carrier` bears the payload."""
        return PolicyPlant(self, policy, conditions, carrier, noise=noise, torque_fades=torque_fades)


def load(
    path: Path,
    info: PolicyInfo,
    *,
    floating: bool,
    add_scene: Callable[[mujoco.MjSpec], None] | None = None,
    robot: Robot | None = None,
    gait_log: GaitLog | None = None,
) -> PolicyModel:
    """Load an MJCF or URDF file for a policy. A robot with a `floating` base is set free, above a floor.

    `robot` says which links are feet. Without it, they are those that are lowest in the default pose.
    """
    spec = plant.read_spec(path, info.joint_names, f"{info.robot} ({info.variant})")
    with plant.loading(path):
        if robot and info.training.imported_robot and not path.samefile(robot.mjcf):
            source_model.align(spec, plant.root_body(spec, info.joint_names[0]), robot, path)
        if add_scene:
            add_scene(spec)
        built = plant.build_model(
            spec, path, info.joint_names, info.effort_limit, floating=floating, floor=floating
        )
    plant.set_time_step(built.model.opt, info.control_dt, path)
    plant.set_gains(built.model, built.motor_ids, info.kp, info.kd, info.is_velocity)
    soles = find_soles(built, info, robot) if floating else None
    return PolicyModel(**vars(built), soles=soles, gait_log=gait_log)


class PolicyPlant(plant.MujocoPlant):
    """A plant whose joint targets come from a policy file."""

    _limit_interval_s = 0.005

    def __init__(
        self,
        scene: PolicyModel,
        policy: PolicyFile,
        conditions: Conditions,
        carrier: int,
        *,
        noise: Mapping[str, float] | None = None,
        torque_fades: bool = True,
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
        no_load_speed = info.velocity_limit if torque_fades else [NO_LIMIT] * len(info.joint_names)
        super().__init__(replace(scene, model=model), no_load_speed, imu, conditions.delay / 1000)
        self._noise = noise or {name: conditions.noise * size for name, size in sensor_noise(info).items()}
        self._meters: list[PlantMeter] = []

    def start(self, qpos: np.ndarray, random: np.random.Generator) -> None:
        """Begin a trial at rest in this state. `random` draws the sensor noise."""
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos = qpos
        self.data.ctrl[self.motor_ids] = np.where(self._policy.info.is_velocity, 0.0, qpos[self.qpos_ids])
        self._random, self.steps = random, 0
        self._pending.clear()
        self._policy.reset()
        self._place_bodies()
        if self.scene.gait_log and (logged := self.scene.gait_log.meters) is not None:
            self._meters = [self._new_meter(resting=False)]
            logged += self._meters

    def tick(self, **inputs: np.ndarray) -> None:
        """Run one control step. The policy gets these inputs beside the robot's sensor readings."""
        readings = {name: x[None] for name, x in (self._read(self._draw_noise) | inputs).items()}
        target = self._policy(readings, check_values=False)[0]
        if not np.isfinite(target).all():
            raise TrialFailed("gave a target that is not finite")
        self._after_delay(partial(self._set_targets, target))
        self.advance(self._policy.info.control_dt)
        if self.data.warning.number.any():
            raise TrialFailed("made the simulation unstable")

    def branch(self) -> "PolicyPlant":
        """A copy that goes on from the present state, with the same sensor noise. It shares the model."""
        twin = copy.copy(self)
        twin.data, twin._policy, twin._meters = copy.copy(self.data), copy.copy(self._policy), []
        twin._policy.state, twin._random = copy.copy(self._policy.state), copy.deepcopy(self._random)
        twin._pending = deque((due, partial(twin._set_targets, *x.args)) for due, x in self._pending)  # type: ignore[attr-defined]
        return twin

    @contextmanager
    def measuring(self, *, resting: bool = False) -> Iterator[dict[str, float]]:
        """A block whose gait metrics fill the dictionary at its end. With `resting`, those at rest do too."""
        metrics: dict[str, float] = {}
        self._meters.append(meter := self._new_meter(resting=resting))
        try:
            yield metrics
        finally:
            self._meters = [x for x in self._meters if x is not meter]
        metrics |= meter.metrics()

    def _new_meter(self, *, resting: bool) -> PlantMeter:
        scene = replace(self.scene, model=self.model)
        return PlantMeter(scene, self._policy.info, scene.soles, resting=resting)

    def _set_targets(self, target: np.ndarray) -> None:
        self.data.ctrl[self.motor_ids] = target

    def _step(self, steps: int) -> None:
        if not self._meters:
            mujoco.mj_step(self.model, self.data, steps)
            return
        for _ in range(steps):
            mujoco.mj_step(self.model, self.data)
            self._place_bodies()
            for meter in self._meters:
                meter.sample(self.data)

    def _draw_noise(self, sensor: str, size: int) -> np.ndarray | None:
        half_width = self._noise[sensor]
        return self._random.uniform(-half_width, half_width, size) if half_width else None
