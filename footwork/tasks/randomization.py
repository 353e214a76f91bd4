"""Domain randomization. Each episode draws afresh from the nominal model, so nothing accumulates."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.settings import Delays, Factors, Settings
from footwork.physics import Parameter
from footwork.tasks.sensing import Sensing
from footwork.tasks.world import World, selection

Range = tuple[float, float]
_BODY = {Parameter.BODY_MASS, Parameter.BODY_COM, Parameter.BODY_INERTIA, Parameter.EXTERNAL_WRENCH}
_DOF = {Parameter.ARMATURE, Parameter.DAMPING, Parameter.JOINT_FRICTION}
_GEOM = {Parameter.FRICTION, Parameter.GEOM_SIZE}
_MOTOR = {Parameter.KP, Parameter.KD, Parameter.STRENGTH}


@dataclass(frozen=True)
class Ramp:
    """A schedule: a factor that rises from `initial` to 1 between two step counts. Outside training, 1."""

    begin_steps: int
    end_steps: int
    initial: float = 0.0

    def __call__(self, world: World) -> float:
        return world.scheduled(lambda: self._factor(world))  # type: ignore[no-any-return]

    def _factor(self, world: World) -> float:
        if not world.training or world.steps >= self.end_steps:
            return 1.0
        done = max(world.steps - self.begin_steps, 0) / max(self.end_steps - self.begin_steps, 1)
        return self.initial + (1 - self.initial) * done


class Draw:
    """The physical parameters of the episodes that are about to start. Randomizers change them in turn."""

    def __init__(self, world: World, sensing: Sensing, ids: Tensor) -> None:
        self.world, self.sensing, self.ids = world, sensing, ids
        self._parameters: dict[Parameter, Tensor] = {}
        for errors in (sensing.bias, sensing.encoder_offset, sensing.delay_steps):
            errors[ids] = 0.0

    def __getitem__(self, parameter: Parameter) -> Tensor:
        """One row for each of `ids`, nominal at first. Change it in place."""
        if parameter not in self._parameters:
            nominal = self.world.sim.nominal(parameter)
            self._parameters[parameter] = nominal.expand(len(self.ids), *nominal.shape).clone()
        return self._parameters[parameter]

    def uniform(self, bounds: Range, *shape: int) -> Tensor:
        """Uniform random numbers of shape (len(ids), *shape)."""
        return self.world.uniform(*bounds, len(self.ids), *shape)

    def apply(self) -> None:
        """Write the changed parameters to the simulator."""
        for parameter, values in self._parameters.items():
            self.world.sim.set_parameter(parameter, values, self.ids)


class Randomizer:
    """Base class of randomizers. Subclass it as a frozen dataclass; its fields go into the policy file."""

    @property
    def max_motor_delay_s(self) -> float:
        """The longest action latency that this adds."""
        return 0.0

    @property
    def max_sensor_delay_s(self) -> float:
        """The longest sensor latency that this adds."""
        return 0.0

    def setup(self, world: World, sensing: Sensing) -> None:
        """Prepare, once, before the first episode."""

    def reset(self, draw: Draw) -> None:
        """Randomize the episodes that are about to start."""

    def step(self, world: World) -> None:
        """Disturb the world before a control step."""


def matching(world: World, parameter: Parameter, pattern: str) -> slice | Tensor:
    """The indices in `parameter` of the bodies, geoms or joints whose names fit a shell pattern.

    A pattern that fits a motor's joint is about motors alone, so `*` leaves a drawer or a loose object be.
    """

    def find() -> slice | Tensor:
        model = world.sim.model
        if parameter in _BODY:
            kind, named = "body", [(model.body(i).name, i) for i in range(1, model.nbody)]
        elif parameter in _DOF:
            kind, named = "joint", list(zip(world.robot.joints, model.jnt_dofadr[world.joint_ids]))
            if not any(fnmatchcase(name, pattern) for name, _ in named):
                named = [(model.joint(joint).name, dof) for dof, joint in enumerate(model.dof_jntid)]
        elif parameter in _MOTOR:
            kind, named = "joint", list(zip(world.robot.joints, world.actuators))
        elif parameter in _GEOM:
            kind, named = "geom", [(model.geom(i).name, i) for i in range(model.ngeom)]
        else:
            raise UserError(f"{parameter} has no parts to choose from; use ActionDelay")
        found = [i for name, i in named if fnmatchcase(name, pattern)]
        if not found:
            names = ", ".join(dict.fromkeys(name for name, _ in named if name))
            raise UserError(f"no {kind} fits {pattern!r} for {parameter}; there are: {names}")
        return selection(sorted(found), world.device)

    return world.constant((parameter, pattern), find)


@dataclass(frozen=True)
class Scale(Randomizer):
    """Multiply a parameter of each part whose name fits `names`. Inertia follows mass."""

    parameter: Parameter
    factor: Range
    names: str = "*"
    shared: bool = False
    """One draw for all of the parts."""

    def setup(self, world: World, sensing: Sensing) -> None:
        if not world.sim.nominal(self.parameter)[matching(world, self.parameter, self.names)].any():
            raise UserError(
                f"scaling {self.parameter} of {self.names!r} does nothing, since it is 0; use Shift"
            )

    def reset(self, draw: Draw) -> None:
        parts, values = matching(draw.world, self.parameter, self.names), draw[self.parameter]
        factor = draw.uniform(self.factor, 1 if self.shared else values[:, parts].shape[1])
        # One factor for a body's three moments, which keeps them those of a possible solid.
        values[:, parts] *= factor if values.dim() == 2 else factor[..., None]
        if self.parameter == Parameter.BODY_MASS:
            draw[Parameter.BODY_INERTIA][:, parts] *= factor[..., None]


@dataclass(frozen=True)
class Shift(Randomizer):
    """Add to each element of a parameter, such as a payload's kilograms or a centre of mass's metres."""

    parameter: Parameter
    amount: Range
    names: str = "*"

    def reset(self, draw: Draw) -> None:
        parts, values = matching(draw.world, self.parameter, self.names), draw[self.parameter]
        values[:, parts] += draw.uniform(self.amount, *values[:, parts].shape[1:])


@dataclass(frozen=True)
class SteadyForce(Randomizer):
    """A force and a torque that last the episode, each element up to the given size."""

    names: str
    force_n: float
    torque_nm: float = 0.0

    def reset(self, draw: Draw) -> None:
        wrench = draw[Parameter.EXTERNAL_WRENCH]
        parts = matching(draw.world, Parameter.EXTERNAL_WRENCH, self.names)
        sizes = draw.world.tensor([self.force_n] * 3 + [self.torque_nm] * 3)
        wrench[:, parts] += sizes * draw.uniform((-1, 1), *wrench[:, parts].shape[1:])


@dataclass(frozen=True)
class ActionDelay(Randomizer):
    """Latency from the policy's output to the motors, in whole physics steps."""

    seconds: Range

    @property
    def max_motor_delay_s(self) -> float:
        return self.seconds[1]

    def reset(self, draw: Draw) -> None:
        draw[Parameter.DELAY].add_(draw.uniform(self.seconds))


@dataclass(frozen=True)
class SensorDelay(Randomizer):
    """Latency from the sensors to the policy. Between control steps, readings are interpolated."""

    seconds: Range

    @property
    def max_sensor_delay_s(self) -> float:
        return self.seconds[1]

    def reset(self, draw: Draw) -> None:
        draw.sensing.delay_steps[draw.ids] += draw.uniform(self.seconds, 1) / draw.world.control_dt


@dataclass(frozen=True)
class SensorError(Randomizer):
    """Uniform sensor noise for each step, and a bias for each episode. Both are given as half-widths."""

    sensor: str
    noise: float = 0.0
    bias: float = 0.0

    def setup(self, world: World, sensing: Sensing) -> None:
        sensing.noise[sensing.columns(self.sensor)] += self.noise

    def reset(self, draw: Draw) -> None:
        if self.bias:
            columns = draw.sensing.columns(self.sensor)
            size = columns.stop - columns.start
            draw.sensing.bias[draw.ids, columns] += draw.uniform((-self.bias, self.bias), size)


@dataclass(frozen=True)
class EncoderOffset(Randomizer):
    """An error in each joint's zero, which affects both its reading and its motor's position loop."""

    radians: float

    def reset(self, draw: Draw) -> None:
        offset = draw.sensing.encoder_offset
        offset[draw.ids] += draw.uniform((-self.radians, self.radians), offset.shape[1])


@dataclass(frozen=True)
class Pushes(Randomizer):
    """Random velocity kicks to a floating base: along x and y in m/s, and about its own axes in rad/s."""

    speed: float
    spin: float = 0.0
    mean_interval_s: float = 3.0
    ramp: Ramp | None = None
    factor: Callable[[World], Tensor] | None = None
    """A further factor on each environment's pushes, (N,), as from a curriculum."""

    def setup(self, world: World, sensing: Sensing) -> None:
        if not world.floating:
            raise UserError(f"{world.robot.name} has a fixed base, which cannot be pushed; use SteadyForce")
        last_push(world)

    def step(self, world: World) -> None:
        fraction = self.ramp(world) if self.ramp else 1.0
        ids, pushed = world.select_or_all(world.happens(self.mean_interval_s))
        if len(ids):
            kick, first = torch.zeros(len(ids), world.sim.model.nv, device=world.device), world.base_dof
            sizes = fraction * world.tensor([self.speed, self.speed, 0.0] + [self.spin] * 3)
            sizes = sizes * self.factor(world)[ids, None] if self.factor else sizes
            kick[:, first : first + 6] = pushed * sizes * world.uniform(-1, 1, len(ids), 6)
            world.sim.push(kick, ids)
            record = torch.stack([world.episode_steps[ids], kick[:, first : first + 2].norm(dim=1)], 1)
            last_push(world)[ids] = record.where(pushed, last_push(world)[ids])


def last_push(world: World) -> Tensor:
    """The step and the speed of the episode's latest push, (N, 2). Zeros before the first."""
    return world.buffer("last_push", 2, episodic=True)


class MotorRandomization(Settings):
    """Domain randomization of motors and encoders. Ranges are uniform, and drawn for each episode."""

    enabled: bool = True
    """Whether anything is randomized."""
    kp: Factors = (0.9, 1.1)
    """Factor on the motors' stiffness."""
    kd: Factors = (0.8, 1.2)
    """Factor on the motors' damping gain."""
    strength: Factors = (0.85, 1.1)
    """One factor on all motors' torque, as from a low battery."""
    armature: Factors = (0.6, 1.5)
    """Factor on each joint's reflected rotor inertia."""
    damping: Factors = (0.3, 2.0)
    """Factor on each joint's viscous friction."""
    joint_friction: Factors = (0.0, 2.0)
    """Factor on each joint's dry friction."""
    action_delay_s: Delays = (0.0, 0.025)
    """Latency from the policy to the motors."""
    encoder_offset_rad: NonNegativeFloat = 0.03
    """The largest error of a joint's zero."""
    joint_pos_noise: NonNegativeFloat = 0.01
    """The largest noise on a joint's angle, in rad."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        for name, inherited in MotorRandomization.model_fields.items():  # a new default keeps the help
            cls.model_fields[name].description = cls.model_fields[name].description or inherited.description


def motor_randomizers(ranges: MotorRandomization, *, shared_kp: bool = False) -> dict[str, Randomizer]:
    """Randomizers of motors and encoders. With `shared_kp`, one factor serves all motors' stiffness."""
    scales = {
        "kp": Scale(Parameter.KP, ranges.kp, shared=shared_kp),
        "kd": Scale(Parameter.KD, ranges.kd),
        "strength": Scale(Parameter.STRENGTH, ranges.strength, shared=True),
        "armature": Scale(Parameter.ARMATURE, ranges.armature),
        "damping": Scale(Parameter.DAMPING, ranges.damping),
        "joint_friction": Scale(Parameter.JOINT_FRICTION, ranges.joint_friction),
    }
    return {
        **{name: scale for name, scale in scales.items() if scale.factor != (1, 1)},
        "action_delay": ActionDelay(ranges.action_delay_s),
        "encoder_offset": EncoderOffset(ranges.encoder_offset_rad),
        "joint_pos_error": SensorError("joint_pos", ranges.joint_pos_noise),
    }
