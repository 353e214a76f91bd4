"""Parts for any task with a legged robot: flat ground, a standing start, and domain randomization."""

import math
from dataclasses import dataclass
from typing import Annotated

import mujoco
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.settings import ORDERED, Amounts, Delays, Factors
from footwork.physics import Parameter
from footwork.robots import Gearing, Robot, linkages
from footwork.tasks import randomization as dr
from footwork.tasks import rotations
from footwork.tasks.recipe import SCHEDULE
from footwork.tasks.world import World

GROUND_FRICTION = 0.8


def flat_ground(spec: mujoco.MjSpec) -> None:
    """A scene of one plane at z = 0, which is geom 0 and is named `ground`."""
    plane = {"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": [0, 0, 1]}
    spec.worldbody.add_geom(name="ground", contype=0, conaffinity=1, **plane).friction[0] = GROUND_FRICTION
    if not len(spec.sensors):  # MuJoCo's batches sum contact forces only for a model with such a sensor
        spec.worldbody.first_body().add_site(name="force_probe", group=5)
        kinds = {"type": mujoco.mjtSensor.mjSENS_ACCELEROMETER, "objtype": mujoco.mjtObj.mjOBJ_SITE}
        spec.add_sensor(objname="force_probe", **kinds)


def standing_start(world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
    """An initial state near the default pose, at any heading, just above the world's origin."""
    count, model = len(ids), world.sim.model
    qpos = world.tensor(world.robot.default_qpos).repeat(count, 1)
    qpos[:, 2] += world.uniform(0, 0.02, count)
    qpos[:, 3:7] = rotations.from_yaw(world.uniform(-math.pi, math.pi, count))
    # Noise on a ball joint, a mimic joint or the joints of a closed loop would break their constraints.
    independent = world.tensor(linkages.independent_qpos(model)[7:].astype(float))
    qpos[:, 7:] += world.uniform(-0.05, 0.05, count, model.nq - 7) * independent
    return qpos, world.uniform(-0.1, 0.1, count, model.nv)


class LeggedRandomization(dr.MotorRandomization):
    """Domain randomization of a legged robot. Ranges are uniform, and drawn for each episode."""

    friction: Factors = (0.35, 1.7)
    """Factor on the ground's friction of 0.8."""
    spin_friction_m: NonNegativeFloat = 0.02
    """The largest torsional friction of the feet, in metres: its torque over the robot's weight."""
    link_mass: Factors = (0.85, 1.15)
    """Factor on each link's mass and inertia."""
    inertia: Factors = (0.8, 1.2)
    """A further factor on each link's inertia."""
    payload: Amounts = (-0.05, 0.2)
    """Mass added to the base, as a fraction of the robot's."""
    base_com_m: NonNegativeFloat = 0.03
    """The largest shift of the base's centre of mass along each axis."""
    steady_force: NonNegativeFloat = 0.02
    """The largest constant force on the base along each axis, as a fraction of the robot's weight."""
    sensor_delay_s: Delays = (0.0, 0.005)
    """Latency from the sensors to the policy."""
    joint_vel_noise: NonNegativeFloat = 0.7
    """The largest noise on a joint's velocity, in rad/s."""
    tilt_noise: NonNegativeFloat = 0.025
    """The largest noise on the IMU's orientation, in rad."""
    tilt_bias: NonNegativeFloat = 0.02
    """The largest bias of the IMU's orientation, in rad."""
    gyro_noise: NonNegativeFloat = 0.15
    """The largest noise on the gyro, in rad/s."""
    gyro_bias: NonNegativeFloat = 0.02
    """The largest bias of the gyro, in rad/s."""
    push_speed: NonNegativeFloat = 0.9
    """The largest velocity that a push adds along x and y, in m/s."""
    push_spin: NonNegativeFloat = 0.5
    """The largest angular velocity that a push adds about each axis, in rad/s."""
    push_interval_s: PositiveFloat = 3.0
    """The mean time between pushes."""
    push_ramp_steps: Annotated[tuple[NonNegativeInt, NonNegativeInt], ORDERED, SCHEDULE] = (0, 700_000)
    """Pushes grow from nothing to their full size between these step counts."""


@dataclass(frozen=True)
class SpinFriction(dr.Randomizer):
    """Torsional friction, as when rubber feet twist on the ground. Point contacts have none of their own."""

    torque_nm: float

    def reset(self, draw: dr.Draw) -> None:
        draw[Parameter.JOINT_FRICTION][:, draw.world.base_dof + 5] += draw.uniform((0, self.torque_nm))


@dataclass(frozen=True)
class OtherGearing(dr.Randomizer):
    """In a fraction of the episodes, some joints have another gearing's armature, torque and speed.

    A simulator has one torque-speed curve for a motor, so each control step rescales its torque limit.
    """

    gearing: Gearing
    fraction: float = 0.5

    def reset(self, draw: dr.Draw) -> None:
        world, chosen = draw.world, draw.uniform((0, 1), 1) < self.fraction
        dofs, _, armature, _, _ = self._own(world)
        draw[Parameter.ARMATURE][:, dofs] *= torch.where(chosen, self.gearing.armature / armature, 1.0)
        for parameter in (Parameter.STRENGTH, Parameter.KP, Parameter.KD):
            draw[parameter]  # they start from nominal even if nothing else randomizes them
        state = self._state(world)
        state[draw.ids, :1], state[draw.ids, 1:] = chosen.float(), 1.0

    def step(self, world: World) -> None:
        sim, other, state = world.sim, self.gearing, self._state(world)
        dofs, motors, _, effort_limit, velocity_limit = self._own(world)
        speed = sim.qvel[:, dofs] * sim.motor_torque[:, motors].sign()  # negative while it brakes

        def left(no_load_speed: Tensor | float) -> Tensor:
            return ((1 - speed / no_load_speed) / (1 - sim.motors.knee)).clamp(0.02, 1)

        ratio = other.effort_limit * left(other.velocity_limit) / (effort_limit * left(velocity_limit))
        ratio = torch.where(state[:, :1] > 0, ratio.nan_to_num(1.0), 1.0)
        if not len(ids := world.select_or_all((ratio != state[:, 1:]).any(1))[0]):
            return
        change, state[ids, 1:] = ratio[ids] / state[ids, 1:], ratio[ids]
        # Strength scales the gains along with the limit, and they must stay as they are.
        for parameter, power in ((Parameter.STRENGTH, 1), (Parameter.KP, -1), (Parameter.KD, -1)):
            values = sim.parameter(parameter)[ids]
            values[:, motors] *= change**power
            sim.set_parameter(parameter, values, ids)

    def _state(self, world: World) -> Tensor:
        """Whether an episode has this gearing, and then the factor on each motor's torque limit."""
        return world.buffer(f"gearing of {self.gearing.joints[0]}", 1 + len(self.gearing.joints))

    def _own(self, world: World) -> tuple[Tensor, ...]:
        """The joints' dofs and actuators, and the robot's own armatures, torque limits and speeds."""

        def find() -> tuple[Tensor, ...]:
            robot, names = world.robot, self.gearing.joints
            at = [robot.joint_names.index(name) for name in names]
            ids = ([world.sim.model.joint(x).dofadr[0] for x in names], [world.actuators[i] for i in at])
            armature = [robot.model.joint(name).armature[0] for name in names]
            figures = (armature, robot.effort_limit[at], robot.velocity_limit[at])
            return *(torch.tensor(x, device=world.device).long() for x in ids), *map(world.tensor, figures)

        return world.constant(self, find)


@dataclass(frozen=True)
class PushCurriculum:
    """A curriculum that gives each environment the hardest pushes that it survives four times in five."""

    least: float
    """The smallest `factor`."""

    def __call__(self, world: World, ids: Tensor) -> Tensor:
        """Update the levels of the environments whose episodes have ended, and return their factors."""
        levels = world.buffer("push_level")
        levels[ids] = (levels[ids] + 0.1 - 0.5 * world.terminated[ids]).clamp(0, 1)
        return self.factor(world)[ids]

    def factor(self, world: World) -> Tensor:
        """Each environment's factor on its pushes, for `Pushes`. Outside training it is 1."""
        levels = world.buffer("push_level")
        return self.least + (1 - self.least) * levels if world.training else torch.ones_like(levels)


def legged_randomizers(robot: Robot, ranges: LeggedRandomization | None = None) -> dict[str, dr.Randomizer]:
    """Randomizers of the ground, the links, the motors and the sensors, and pushes."""
    if not (ranges := ranges or LeggedRandomization()).enabled:
        return {}
    mass_kg, (least, most) = float(robot.model.body_mass.sum()), ranges.payload
    if robot.model.body(robot.base).mass[0] * ranges.link_mass[0] + least * mass_kg <= 0:
        raise UserError(
            "randomization.payload and link_mass could leave the base no mass; raise their lower bounds"
        )
    spin_nm, motors = ranges.spin_friction_m * 9.81 * mass_kg, dr.motor_randomizers(ranges)
    # Randomizers draw in this order, on which seeded results depend.
    delay, offset, noise = map(motors.pop, ("action_delay", "encoder_offset", "joint_pos_error"))
    return {
        **({"spin_friction": SpinFriction(spin_nm)} if spin_nm else {}),
        "friction": dr.Scale(Parameter.FRICTION, ranges.friction, shared=True),
        "link_mass": dr.Scale(Parameter.BODY_MASS, ranges.link_mass),
        "inertia": dr.Scale(Parameter.BODY_INERTIA, ranges.inertia),
        "payload": dr.Shift(Parameter.BODY_MASS, (least * mass_kg, most * mass_kg), robot.base),
        "base_com": dr.Shift(Parameter.BODY_COM, (-ranges.base_com_m, ranges.base_com_m), robot.base),
        **motors,
        **{f"gearing_{other.joints[0]}": OtherGearing(other) for other in robot.other_gearings},
        "steady_force": dr.SteadyForce(robot.base, ranges.steady_force * 9.81 * mass_kg),
        "action_delay": delay,
        "sensor_delay": dr.SensorDelay(ranges.sensor_delay_s),
        "encoder_offset": offset,
        "joint_pos": noise,
        "joint_vel": dr.SensorError("joint_vel", ranges.joint_vel_noise),
        "tilt": dr.SensorError("imu_quat", ranges.tilt_noise, ranges.tilt_bias),
        "gyro": dr.SensorError("imu_gyro", ranges.gyro_noise, ranges.gyro_bias),
        "pushes": dr.Pushes(
            ranges.push_speed, ranges.push_spin, ranges.push_interval_s, dr.Ramp(*ranges.push_ramp_steps)
        ),
    }
