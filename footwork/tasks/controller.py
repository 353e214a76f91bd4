"""The task's part of the deployed function: readings to observations, and actions to joint targets.

Training calls these functions and export traces them, so they are pure and see nothing but their arguments.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.policy_file import STANDARD_INPUTS
from footwork.robots import Robot
from footwork.tasks import mirrors
from footwork.tasks.constant import Constant
from footwork.tasks.interface import Mirror


@dataclass(frozen=True)
class Sensors:
    """Raw sensor readings, as in the policy file. Joints are in the robot's order."""

    joint_pos: Tensor
    joint_vel: Tensor
    imu_quat: Tensor
    imu_gyro: Tensor
    command: Tensor
    others: Mapping[str, Tensor] = field(default_factory=dict)

    @staticmethod
    def from_inputs(inputs: Mapping[str, Tensor]) -> "Sensors":
        """Gather readings that are keyed by the policy file's input names."""
        others = dict(inputs)
        standard = {name: others.pop(name) for name in STANDARD_INPUTS}
        return Sensors(**standard, others=others)

    def inputs(self) -> dict[str, Tensor]:
        """The readings, keyed by the policy file's input names."""
        return {name: getattr(self, name) for name in STANDARD_INPUTS} | dict(self.others)


class Memory(NamedTuple):
    """The controller's state from step to step. Each part is (B, size), and zero when an episode starts."""

    begun: Tensor
    phase: Tensor
    """The gait clock, in cycles from 0 to 1; or the state of the task's own `Clock`."""
    action: Tensor
    """The last action, clipped."""
    target: Tensor
    """The last joint targets; before the first, the joint positions, and the speeds of wheels."""
    history: Tensor
    """Earlier frames of the observation, the newest first; and then the state of the task's `Filter`."""


@dataclass(frozen=True)
class Filter:
    """A state of the task's own in the deployed function, such as a low-pass filter or an estimator."""

    size: int
    update: Callable[[Sensors, Tensor], Tensor]
    """From this step's readings and the last state (B, size), zero at first, to the state that terms see."""

    def state(self, memory: Memory) -> Tensor:
        """The filter's state, (B, size)."""
        return memory.history[:, -self.size :]


@dataclass(frozen=True)
class Observation:
    """An observation term of the actor, (B, size). A task is symmetric only if every term has a mirror."""

    term: Callable[[Sensors, Memory], Tensor]
    mirror: Mirror | None = None


@dataclass(frozen=True)
class ActionSpace:
    """An action space of any kind, such as end-effector deltas or a user's own. Export traces it."""

    size: int
    targets: Callable[[Tensor, Memory], Tensor]
    """From actions (B, size), clipped to [-1, 1], to joint targets (B, J). The controller clamps those."""
    action_for: Callable[[Tensor, Memory], Tensor] | None = None
    """The inverse of `targets`, for demonstrations and scoring. By default, least squares around zero."""
    mirror: Mirror | None = None
    max_speed: float | None = None
    """A limit on how fast targets change, in rad/s."""
    origin: str | None = None
    """An input that stands in for the last target, such as a base policy's action."""


@dataclass(frozen=True)
class Actions:
    """The action space of joint offsets or joint deltas: 1 moves a joint's target by its `action_scale`."""

    relative: bool = False
    """Joint deltas: move from the last target, not from the default pose."""
    max_speed: float | None = None
    """A limit on how fast targets change, in rad/s."""
    scale: float = 1.0
    """A factor on every `action_scale`."""
    origin: str | None = None
    """An input that stands in for the last target, such as a base policy's action."""

    def space(self, robot: Robot, clock: "Clock | None" = None) -> ActionSpace:
        """This action space on a robot, with one element for each joint whose `action_scale` is not 0."""
        scale = torch.tensor(self.scale * robot.action_scale, dtype=torch.float32)
        default, moved = Constant(robot.default_joint_pos), Constant(scale != 0, torch.bool)
        to_joints = Constant(scale.diag()[scale != 0])  # (actions, joints)

        def origin(memory: Memory) -> Tensor:
            pose = clock.joint_target(memory.phase) if clock else default.like(memory.phase)
            return torch.where(moved.like(pose), memory.target, pose) if self.relative else pose

        return ActionSpace(
            int(scale.count_nonzero()),
            lambda action, memory: origin(memory) + action @ to_joints.like(action),
            lambda target, memory: (
                (target - origin(memory))[:, moved.like(target)] / to_joints.like(target).sum(1)
            ),
            mirrors.joints(robot, mirrors.moved_joints(robot)),
            self.max_speed,
            self.origin,
        )


class Clock(Protocol):
    """A clock in place of the gait clock, which also gives the pose that actions start from."""

    size: int
    """Its state is (B, size)."""

    def read(self, sensors: Sensors, clock: Tensor) -> Tensor:
        """The state that this step's terms see."""

    def advance(self, clock: Tensor) -> Tensor:
        """The state one control step later."""

    def joint_target(self, clock: Tensor) -> Tensor:
        """The pose that an action of zero asks for."""


class Controller:
    """Turns sensor readings into the actor's observations, and its actions into joint targets."""

    def __init__(
        self,
        robot: Robot,
        terms: Mapping[str, Observation],
        actions: Actions | ActionSpace,
        *,
        history: int,
        gait_hz: float,
        control_dt: float,
        clock: Clock | None = None,
        gait_tempo: Callable[[Tensor], Tensor] | None = None,
        filter: Filter | None = None,
    ) -> None:
        self.filter_size, self._filter = filter.size if filter else 0, filter
        self.terms, self.actions, self.history, self.clock = terms, actions, history, clock
        self._phase_step, self._tempo = gait_hz * control_dt, gait_tempo
        self._max_change = None if actions.max_speed is None else actions.max_speed * control_dt
        self.space = actions.space(robot, clock) if isinstance(actions, Actions) else actions
        limits = torch.tensor(robot.joint_limits, dtype=torch.float32)
        wheels = torch.tensor(robot.is_velocity)
        self._wheels = Constant(wheels, torch.bool) if wheels.any() else None
        limits[wheels] = (torch.tensor(robot.velocity_limit).float()[:, None] * torch.tensor([-1, 1]))[wheels]
        unlimited = limits[:, 0] >= limits[:, 1]
        self._low = Constant(limits[:, 0].masked_fill(unlimited, -torch.inf))
        self._high = Constant(limits[:, 1].masked_fill(unlimited, torch.inf))
        self.action_size = self.space.size
        if not terms or not self.action_size or history < 1:
            raise UserError("a task needs an actor's term, a joint that moves, and a history of 1 or more")

    def start(self, sensors: Sensors) -> Memory:
        """The memory at the start of an episode."""
        memory = self.blank(sensors)
        size = self._frame(sensors, memory).shape[1] * (self.history - 1) + self.filter_size
        return memory._replace(history=memory.history.new_zeros(memory.history.shape[0], size))

    def blank(self, sensors: Sensors) -> Memory:
        """A memory of zeros to try terms on. It has no earlier frames, whose size only the terms can tell."""
        count, joints = sensors.joint_pos.shape
        sizes = (1, self.clock.size if self.clock else 1, self.action_size, joints, self.filter_size)
        return Memory(*(sensors.joint_pos.new_zeros(count, size) for size in sizes))

    def observe(self, sensors: Sensors, memory: Memory) -> tuple[Tensor, Memory]:
        """The observation: whole frames, the newest first. At the start, the first frame fills them all."""
        begun, first = memory.begun > 0.5, sensors.joint_pos
        if self._wheels:
            first = torch.where(self._wheels.like(first), sensors.joint_vel, first)
        memory = memory._replace(target=torch.where(begun, memory.target, first))
        if self.actions.origin:
            memory = memory._replace(target=sensors.others[self.actions.origin])
        if self.clock:
            memory = memory._replace(phase=self.clock.read(sensors, memory.phase))
        elif self._tempo:  # `act` sees no command, and adds only the plain step
            memory = memory._replace(
                phase=memory.phase + self._phase_step * (self._tempo(sensors.command) - 1)
            )
        kept = int(memory.history.shape[1]) - self.filter_size
        frames, state = memory.history[:, :kept], memory.history[:, kept:]
        if self._filter:
            state = self._filter.update(sensors, state)
            memory = memory._replace(history=torch.cat([frames, state], 1))
        observation = self._frame(sensors, memory)
        if self.history > 1:
            earlier = torch.where(begun, frames, observation.repeat(1, self.history - 1))
            observation = torch.cat([observation, earlier], 1)
            # A copy, since the caller may change the observation in place.
            memory = memory._replace(history=torch.cat([observation[:, :kept], state], 1))
        return observation, memory

    def act(self, action: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        """Turn an action into joint targets, after every clamp. Call `observe` first."""
        action = action.clamp(-1.0, 1.0)
        target = self.space.targets(action, memory)
        target = torch.minimum(torch.maximum(target, self._low.like(action)), self._high.like(action))
        if self._max_change is not None:
            target = memory.target + (target - memory.target).clamp(-self._max_change, self._max_change)
        if self.clock:
            phase = self.clock.advance(memory.phase)
        else:
            phase = memory.phase + self._phase_step
            phase = phase - phase.floor()
        return target, Memory(torch.ones_like(memory.begun), phase, action, target, memory.history)

    def follow(self, target: Tensor, memory: Memory) -> Memory:
        """The memory after targets from elsewhere, with the action that comes nearest to giving them."""
        action = (self.space.action_for or self._least_squares)(target, memory)
        return self.act(action, memory)[1]._replace(target=target)

    def _least_squares(self, target: Tensor, memory: Memory) -> Tensor:
        zero, step = torch.zeros_like(memory.action), 0.1
        at_zero, units = self.space.targets(zero, memory), torch.eye(self.action_size, device=zero.device)
        slopes = torch.stack([self.space.targets(zero + step * x, memory) - at_zero for x in units], 2) / step
        return (slopes.nan_to_num().pinverse(1e-4) @ (target - at_zero)[..., None])[..., 0]

    def _frame(self, sensors: Sensors, memory: Memory) -> Tensor:
        frame = torch.cat([observation.term(sensors, memory) for observation in self.terms.values()], 1)
        return frame if frame.dtype == torch.float32 else frame.float()
