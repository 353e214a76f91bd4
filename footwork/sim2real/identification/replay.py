"""The parameters to identify, and the replay of a log's windows under many candidate values at once."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace

import mujoco
import numpy as np

from footwork import physics
from footwork.physics import Motors, Parameter, Simulator
from footwork.robots import Robot
from footwork.sim2real.identification.linkages import close_loops
from footwork.sim2real.identification.windows import STEP_S, Windows

_BASE_YAW = 5


@dataclass(frozen=True)
class Unknown:
    """A parameter to identify, and the bounds of its search."""

    unit: str
    nominal: float
    """The value in the robot's own model."""
    low: float
    high: float
    """The ends of the search."""
    useful: float
    """An estimate that may be off by more than this says nothing that training's ranges do not."""


def unknowns_of(robot: Robot) -> dict[str, Unknown]:
    """List the parameters to identify on this robot."""
    legged, mass_kg = bool(robot.feet), float(robot.model.body_mass.sum())
    lightest_kg = -0.5 * float(robot.model.body_mass[carrier(robot)])
    found = {
        "delay": Unknown("ms", 0.0, 0.0, *((100.0, 6.0) if legged else (250.0, 15.0))),
        "strength": Unknown("x", 1.0, 0.4, 1.8, 0.12),
        "damping": Unknown("x", 1.0, 0.0, 20.0, 0.85),
        "joint_friction": Unknown("x", 1.0, 0.0, 12.0, 1.0),
        "armature": Unknown("x", 1.0, 0.2, 4.0, 0.45),
        "payload": Unknown("kg", 0.0, lightest_kg, 0.75 * mass_kg, 0.08 * mass_kg),
    }
    if legged:  # a payload off the centre, or a slippery floor, would otherwise be blamed on the motors
        found["base_com_x"] = found["base_com_y"] = Unknown("m", 0.0, -0.15, 0.15, 0.03)
        found["ground_friction"] = Unknown("", 0.8, 0.15, 2.0, 0.3)
        found["spin_friction"] = Unknown("m", 0.0, 0.0, 0.1, 0.015)
    if robot.servo:  # its gain is a setting whose physical value is not published
        found["kp"] = Unknown("x", 1.0, 0.25, 5.0, 0.4)
        found["backlash"] = Unknown("rad", robot.servo.backlash_rad, 0.0, 0.06, 0.008)
    return found


def carrier(robot: Robot) -> int:
    """The body that bears a payload: the base, or an arm's last link."""
    return int(robot.model.body(robot.base if robot.feet else robot.last_link()).id)


def set_parameters(
    sim: Simulator, robot: Robot, values: dict[str, np.ndarray], gains: np.ndarray | None = None
) -> None:
    """Give each environment its candidate's parameters, and its kp and kd from `gains`, (envs, 2, joints).

    Delay and backlash act on the targets instead.
    """

    def nominal(parameter: Parameter) -> np.ndarray:
        return np.repeat(sim.nominal(parameter).numpy()[None], sim.num_envs, axis=0)

    dofs, body = sim.model.jnt_dofadr[robot.joint_ids], carrier(robot)
    for name, parameter, parts in (
        ("strength", Parameter.STRENGTH, robot.actuator_ids),
        ("damping", Parameter.DAMPING, dofs),
        ("joint_friction", Parameter.JOINT_FRICTION, dofs),
        ("armature", Parameter.ARMATURE, dofs),
    ):
        scaled = nominal(parameter)
        scaled[:, parts] *= values[name][:, None]
        if robot.feet and parameter == Parameter.JOINT_FRICTION:
            # As in training, twisting feet brake the base's yaw, by this lever on the model's weight.
            scaled[:, _BASE_YAW] = values["spin_friction"] * 9.81 * robot.model.body_mass.sum()
        sim.set_parameter(parameter, scaled)
    if robot.servo:  # it ignores the gains that it is sent
        sim.set_parameter(Parameter.KP, nominal(Parameter.KP) * values["kp"][:, None])
    else:
        for row, parameter in enumerate((Parameter.KP, Parameter.KD)):
            by_motor = nominal(parameter)
            if gains is not None:
                by_motor[:, robot.actuator_ids] = gains[:, row]
            sim.set_parameter(parameter, by_motor)
    mass = nominal(Parameter.BODY_MASS)
    mass[:, body] += values["payload"]
    sim.set_parameter(Parameter.BODY_MASS, mass)
    if robot.feet:
        com = nominal(Parameter.BODY_COM)
        com[:, body, :2] += np.stack([values["base_com_x"], values["base_com_y"]], axis=1)
        sim.set_parameter(Parameter.BODY_COM, com)
        sim.set_parameter(
            Parameter.FRICTION, np.repeat(values["ground_friction"][:, None], sim.model.ngeom, 1)
        )


_SINKING_M = 0.003
"""Into MuJoCo's soft ground."""
_STANCE_M = 0.003
"""A sole counts for 1/e as much for each such height above the lowest."""


def start_states(model: mujoco.MjModel, robot: Robot, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """Estimate each window's first qpos and qvel by leg odometry, on level ground and with no slip."""
    qpos, qvel = np.tile(robot.default_qpos, (len(windows), 1)), np.zeros((len(windows), model.nv))
    first = {name: values[:, 0] for name, values in windows.readings.items()}
    qpos[:, model.jnt_qposadr[robot.joint_ids]] = first["joint_pos"]
    qvel[:, model.jnt_dofadr[robot.joint_ids]] = first["joint_vel"]
    data = mujoco.MjData(model)
    for row in range(len(windows) if model.neq else 0):
        data.qpos, data.qvel = qpos[row], qvel[row]
        close_loops(model, data, robot.joint_ids)
        qpos[row], qvel[row] = data.qpos, data.qvel
    if robot.feet:
        qpos[:, 3:7], qvel[:, 3:6] = first["imu_quat"], first["imu_gyro"]
        feet = [model.body(foot).id for foot in robot.feet]
        soles = np.flatnonzero(np.isin(model.geom_bodyid, feet) & (model.geom_contype > 0))
        for row in range(len(windows)):
            data.qpos, data.qvel = qpos[row], qvel[row]
            height_m, velocity_w = _stance(model, data, soles)
            qpos[row, 2] -= height_m + _SINKING_M
            qvel[row, :3] -= velocity_w
    return qpos, qvel


def imu_on_base(robot: Robot, windows: Windows) -> Windows:
    """The windows as an IMU on the base would have read them, for a robot that has it on another link."""
    if "imu_quat" not in windows.readings or robot.imu_body in (None, robot.base):
        return windows
    model, data, readings = robot.model, mujoco.MjData(robot.model), windows.readings
    imu, ids = data.body(robot.imu_body), robot.joint_ids
    quat, gyro, turned = readings["imu_quat"].copy(), readings["imu_gyro"].copy(), np.zeros(4)
    data.qpos[3:7] = 1, 0, 0, 0  # with the base level and at rest, the world's axes are its own
    for at in np.ndindex(*windows.seen.shape):
        data.qpos[model.jnt_qposadr[ids]] = readings["joint_pos"][at]
        data.qvel[model.jnt_dofadr[ids]] = readings["joint_vel"][at]
        close_loops(model, data, ids)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        mujoco.mju_mulQuat(turned, quat[at].astype(float), imu.xquat * [1, -1, -1, -1])
        quat[at], gyro[at] = turned, imu.xmat.reshape(3, 3) @ gyro[at] - imu.cvel[:3]
    return replace(windows, readings=readings | {"imu_quat": quat, "imu_gyro": gyro})


def _stance(model: mujoco.MjModel, data: mujoco.MjData, soles: np.ndarray) -> tuple[float, np.ndarray]:
    """The height of the lowest sole, which is a sphere or a wheel, and the velocity of those near it."""
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    points_w = data.geom_xpos[soles] - model.geom_size[soles, :1] * [0, 0, 1]
    jacobian, velocities_w = np.zeros((3, model.nv)), []
    for geom, point_w in zip(soles, points_w):
        mujoco.mj_jac(model, data, jacobian, None, point_w, model.geom_bodyid[geom])
        velocities_w.append(jacobian @ data.qvel)
    lowest_m = float(points_w[:, 2].min())
    return lowest_m, np.average(velocities_w, axis=0, weights=np.exp((lowest_m - points_w[:, 2]) / _STANCE_M))


Errors = dict[str, np.ndarray]
"""By sensor, predictions less readings (candidates, windows, steps, size); 0 where no state came, and
for a wheel's angle, which a robot may wrap."""


def _on_level_ground(robot: Robot) -> mujoco.MjModel:
    spec = robot.spec()
    plane = {"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": (0, 0, 1)}
    spec.worldbody.add_geom(name="ground", contype=0, conaffinity=1, **plane)
    return spec.compile()


class Replay:
    """Simulates a log's targets, with one environment for each candidate and window."""

    def __init__(self, robot: Robot, known: Mapping[str, float], backend: str, threads: int | None) -> None:
        """A candidate has a value for each of `unknowns`, which leaves out the `known` ones."""
        self.robot, self.known = robot, known
        self.unknowns = {name: x for name, x in unknowns_of(robot).items() if name not in known}
        self.model = _on_level_ground(robot) if robot.feet else copy.copy(robot.model)
        self.model.opt.timestep = STEP_S
        self._by_motor = robot.actuator_ids.argsort()
        self._backend, self._threads = backend, threads
        self._sims: dict[int, Simulator] = {}

    def __call__(self, candidates: np.ndarray, windows: Windows, nudges: np.ndarray | None = None) -> Errors:
        """`nudges` (candidates, windows, 4) are added to the height and velocity that a base starts with."""
        count, values = len(candidates), dict(zip(self.unknowns, candidates.T))
        values |= {name: np.full(count, value) for name, value in self.known.items()}
        sim = self._simulator(count * len(windows))
        gains = None if windows.gains is None else np.tile(windows.gains, (count, 1, 1))
        set_parameters(sim, self.robot, {name: x.repeat(len(windows)) for name, x in values.items()}, gains)
        qpos, qvel = (np.tile(x, (count, 1)) for x in start_states(self.model, self.robot, windows))
        if nudges is not None and self.robot.feet:
            qpos[:, 2] += nudges[..., 0].ravel()
            qvel[:, :3] += nudges[..., 1:].reshape(-1, 3)
        sim.set_state(qpos, qvel)
        targets = np.concatenate(
            [windows.targets.between(windows.time_s - x / 1000) for x in values["delay"]]
        )
        sources = {name: source for name, source in self._sources(sim).items() if name in windows.readings}
        traces = {name: np.empty((windows.steps, *x.T.shape), np.float32) for name, (x, _) in sources.items()}
        joint_pos, joint_columns = sources["joint_pos"]
        play_rad = values["backlash"].repeat(len(windows))[:, None] / 2 if self.robot.servo else None
        for step in range(windows.steps):
            target = targets[:, step]
            if play_rad is not None:  # as Motors.backlash does, which is the same for all environments
                target = target - (target - joint_pos[:, joint_columns]).clip(-play_rad, play_rad)
            sim.step(target[:, self._by_motor])
            for name, (live, _) in sources.items():
                traces[name][step] = live.T
        errors = {}
        for name, (_, columns) in sources.items():
            predicted = (
                traces[name][:, columns].transpose(2, 0, 1).reshape(count, len(windows), windows.steps, -1)
            )
            errors[name] = (predicted - windows.readings[name][:, 1:]) * windows.seen[:, 1:, None]
        errors["joint_pos"][..., self.robot.is_velocity] = 0
        return errors

    def _sources(self, sim: Simulator) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each sensor, a view that the simulator keeps fresh, and its columns there."""
        model, joints = self.model, self.robot.joint_ids
        return {
            "joint_pos": (sim.qpos.numpy(), model.jnt_qposadr[joints]),
            "joint_vel": (sim.qvel.numpy(), model.jnt_dofadr[joints]),
            "joint_torque": (sim.motor_torque.numpy(), self.robot.actuator_ids),
            "imu_gyro": (sim.qvel.numpy(), np.arange(3, 6)),
        }

    def _simulator(self, count: int) -> Simulator:
        if count not in self._sims:
            motors = Motors(no_load_speed=tuple(self.robot.velocity_limit[self._by_motor].tolist()))
            self._sims[count] = physics.create(self._backend, self.model, count, self._threads, motors)
        return self._sims[count]
