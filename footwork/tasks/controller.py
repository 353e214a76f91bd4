"""The task's share of the deployed function: readings to observations, and actions to joint targets.

Training calls these functions and export traces them, so they are pure and see nothing but their arguments.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.robots import Robot
from footwork.tasks.constant import Constant
from footwork.tasks.interface import Mirror


@dataclass(frozen=True)
class Sensors:
    """Raw readings, as in the policy file. Joints are in the robot's order."""

    joint_pos: Tensor
    joint_vel: Tensor
    imu_quat: Tensor
    imu_gyro: Tensor
    command: Tensor
    others: Mapping[str, Tensor] = field(default_factory=dict)

    @staticmethod
    def from_inputs(inputs: Mapping[str, Tensor]) -> "Sensors":
        others = dict(inputs)
        standard = {name: others.pop(name) for name in STANDARD_INPUTS}
        return Sensors(**standard, others=others)

    def inputs(self) -> dict[str, Tensor]:
        """By their names in the policy file."""
        return {name: getattr(self, name) for name in STANDARD_INPUTS} | dict(self.others)


STANDARD_INPUTS = ("joint_pos", "joint_vel", "imu_quat", "imu_gyro", "command")


class Memory(NamedTuple):
    """What the controller carries from step to step. Each is (B, size), and zero when an episode starts."""

    begun: Tensor
    phase: Tensor
    """Of the gait clock, in cycles from 0 to 1; or the state of the task's own `Clock`."""
    action: Tensor
    """The last one, clipped."""
    target: Tensor
    """The last joint targets; before the first, the joint positions."""
    history: Tensor
    """Earlier frames of the observation, the newest first."""


@dataclass(frozen=True)
class Observation:
    """One of the actor's terms. A task is symmetric only if all of its terms have a mirror."""

    term: Callable[[Sensors, Memory], Tensor]
    mirror: Mirror | None = None


@dataclass(frozen=True)
class Actions:
    """An action of 1 moves a joint's target by its `action_scale`."""

    relative: bool = False
    """Move from the last target, not from the default pose."""
    max_speed: float | None = None
    """A limit on how fast targets change, in rad/s."""
    scale: float = 1.0
    """A factor on every `action_scale`."""
    origin: str | None = None
    """An input that stands in for the last target, such as a base policy's action."""


class Clock(Protocol):
    """Takes the gait clock's place, and gives the pose that actions start from. Its state is (B, size)."""

    size: int

    def read(self, sensors: Sensors, clock: Tensor) -> Tensor:
        """The state that this step's terms see."""

    def advance(self, clock: Tensor) -> Tensor: ...

    def joint_target(self, clock: Tensor) -> Tensor: ...


class Controller:
    def __init__(
        self,
        robot: Robot,
        terms: Mapping[str, Observation],
        actions: Actions,
        *,
        history: int,
        gait_hz: float,
        control_dt: float,
        clock: Clock | None = None,
    ) -> None:
        self.terms, self.actions, self.history, self.clock = terms, actions, history, clock
        self._phase_step = gait_hz * control_dt
        self._max_change = None if actions.max_speed is None else actions.max_speed * control_dt
        self._default = Constant(robot.default_joint_pos)
        action_scale = torch.tensor(actions.scale * robot.action_scale, dtype=torch.float32)
        moved = action_scale != 0
        self._moved = Constant(moved, torch.bool)
        self._spread = Constant(action_scale.diag()[moved])  # (actions, joints)
        limits = torch.tensor(robot.joint_limits, dtype=torch.float32)
        unlimited = limits[:, 0] >= limits[:, 1]
        self._low = Constant(limits[:, 0].masked_fill(unlimited, -torch.inf))
        self._high = Constant(limits[:, 1].masked_fill(unlimited, torch.inf))
        self.action_size = int(moved.sum())
        if not terms or not self.action_size or history < 1:
            raise UserError("a task needs an actor's term, a joint that moves, and a history of 1 or more")

    def start(self, sensors: Sensors) -> Memory:
        """The memory at the start of an episode."""
        count, joints = sensors.joint_pos.shape
        sizes = (1, self.clock.size if self.clock else 1, self.action_size, joints, 0)
        memory = Memory(*(sensors.joint_pos.new_zeros(count, size) for size in sizes))
        frame_size = self._frame(sensors, memory).shape[1]
        return memory._replace(history=sensors.joint_pos.new_zeros(count, frame_size * (self.history - 1)))

    def observe(self, sensors: Sensors, memory: Memory) -> tuple[Tensor, Memory]:
        """Whole frames, the newest first. At the start, the first frame stands in for the earlier ones."""
        begun = memory.begun > 0.5
        memory = memory._replace(target=torch.where(begun, memory.target, sensors.joint_pos))
        if self.actions.origin:
            memory = memory._replace(target=sensors.others[self.actions.origin])
        if self.clock:
            memory = memory._replace(phase=self.clock.read(sensors, memory.phase))
        observation = self._frame(sensors, memory)
        if self.history > 1:
            earlier = torch.where(begun, memory.history, observation.repeat(1, self.history - 1))
            observation = torch.cat([observation, earlier], 1)
            # A copy, since the caller may change the observation in place.
            memory = memory._replace(history=observation[:, : int(memory.history.shape[1])].clone())
        return observation, memory

    def act(self, action: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        """Joint targets, after every clamp. Call `observe` first."""
        action = action.clamp(-1.0, 1.0)
        origin = self._pose(memory)
        if self.actions.relative:
            origin = torch.where(self._moved.like(action), memory.target, origin)
        target = origin + action @ self._spread.like(action)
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
        origin = memory.target if self.actions.relative else self._pose(memory)
        action = (target - origin)[:, self._moved.like(target)] / self._spread.like(target).sum(1)
        return self.act(action, memory)[1]._replace(target=target)

    def _pose(self, memory: Memory) -> Tensor:
        return self.clock.joint_target(memory.phase) if self.clock else self._default.like(memory.phase)

    def _frame(self, sensors: Sensors, memory: Memory) -> Tensor:
        return torch.cat([observation.term(sensors, memory) for observation in self.terms.values()], 1)
