"""What rewards, terminations, randomizers and the critic see: the simulator, by the robot's names."""

import math
import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.physics import Simulator, random
from footwork.robots import Robot
from footwork.tasks import rotations
from footwork.tasks.controller import Memory

T = TypeVar("T")
CONTACT_N = 1.0
"""A force above this counts as touching."""
_SMALL = 256
_POOL = 256
"""Random numbers that are hashed at once for a few environments, since any call costs much the same."""


def selection(indices: Sequence[int] | np.ndarray, device: torch.device | None = None) -> slice | Tensor:
    """An index for these elements: a slice where one will do, since that copies nothing."""
    indices = [int(i) for i in indices]
    step = indices[1] - indices[0] if len(indices) > 1 else 1
    if indices and step > 0 and indices == list(range(indices[0], indices[-1] + 1, step)):
        return slice(indices[0], indices[-1] + 1, step)
    return torch.tensor(indices, dtype=torch.long, device=device)


@dataclass
class _Stream:
    number: int
    ids: Tensor | None = None
    used: int = 0
    pool: Tensor | None = None


class World:
    """The simulation's true state, as terms read it.

    Suffixes name frames: _w the world's, _b the base's, _h the heading's (the world's, turned by yaw).
    Quantities are computed once per state, when first read. Terms must not change them.
    """

    memory: Memory
    """The controller's state after this step's action."""
    previous: Memory
    """The controller's state before this step's action. The critic's terms find `memory` here."""

    def __init__(self, sim: Simulator, robot: Robot, control_dt: float, commands: int) -> None:
        self.sim, self.robot, self.control_dt, self.num_envs = sim, robot, control_dt, sim.num_envs
        self.device = sim.device
        """Where terms make their tensors."""
        self.generator = torch.Generator(self.device)
        """For the draws that `uniform` does not cover. A term that uses it cannot be compiled."""
        self.seed = self.draws = 0
        """The seed of `uniform`, and the number of steps and resets that have drawn from it."""
        self._stream: _Stream | None = None
        self._everyone = torch.arange(self.num_envs, device=self.device)
        self._uploaded = lru_cache(64)(self._upload)
        self.training = False
        """Whether curricula run. Otherwise everything is at full difficulty."""
        self.steps = 0
        """Environment steps so far, over all environments."""
        self.ticks = 0
        """Control steps since the generator was seeded."""
        self.buffers: dict[str, Tensor] = {}
        self.tables: dict[str, Tensor] = {}
        self.periodic: dict[str, tuple[int, Callable[[World], None]]] = {}
        self.episodic: set[str] = set()
        """The buffers that resets clear."""
        self.constants: dict[Hashable, Any] = {}
        self._derived: dict[Hashable, Any] = {}
        self._shared: dict[int, tuple[object, Tensor]] | None = None
        self.command = self.buffer("command", commands)
        self.episode_steps = self.buffer("episode_steps", episodic=True)
        self.terminated = self.buffer("last_terminated")
        """For curricula: 1 where the last episode that ended was a failure, and 0 where it was cut short."""

        model = sim.model
        self.joint_ids = np.array([model.joint(name).id for name in robot.joints])
        self.base = model.body(robot.base).id
        self.feet = selection([model.body(name).id for name in robot.feet], self.device)
        self.actuators = robot.actuator_ids
        self._qpos = selection(model.jnt_qposadr[self.joint_ids], self.device)
        self._dofs = selection(model.jnt_dofadr[self.joint_ids], self.device)
        self._motors = selection(self.actuators, self.device)
        free = model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)]
        self.floating = self.base in free
        self.base_dof = int(model.body_dofadr[self.base])
        """Where a floating base's six velocities begin in qvel."""

    def buffer(self, name: str, *shape: int, episodic: bool = False) -> Tensor:
        """A term's own (N, *shape) memory, zero at first, saved in checkpoints. Change it in place.

        An episodic one is zeroed when its environment resets.
        """
        if name not in self.buffers:
            self.buffers[name] = torch.zeros(self.num_envs, *shape, device=self.device)
        if episodic:
            self.episodic.add(name)
        return self.buffers[name]

    def table(self, name: str, *shape: int) -> Tensor:
        """Memory that all environments share, zero at first, saved in checkpoints. Change it in place.

        What changes it runs eagerly. A term that only looks each environment's index up in it is compiled.
        """
        if name not in self.tables:
            self.tables[name] = torch.zeros(shape, device=self.device)
        return self.tables[name]

    def every(self, name: str, control_steps: int, update: Callable[["World"], None]) -> None:
        """From now on, call `update` between two steps at this interval, as to pool buffers into a table.

        It is no part of the step, which stays compiled. Ask in a reset, so that a resumed run has it at once.
        """
        self.periodic[name] = control_steps, update

    def restore_buffer(self, name: str, values: Tensor) -> None:
        """Fill a buffer from a checkpoint."""
        self.buffer(name, *values.shape[1:]).copy_(values)

    def constant(self, key: Hashable, make: Callable[[], T]) -> T:
        """Cache a value that depends on the model alone, such as indices."""
        if key not in self.constants:
            self.constants[key] = make()
        return self.constants[key]  # type: ignore[no-any-return]

    def derived(self, key: Hashable, make: Callable[[], T]) -> T:
        """Cache a value until the simulator's state changes."""
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]  # type: ignore[no-any-return]

    def shared(self, term: Callable[["World"], Tensor]) -> Tensor:
        """Compute a term once for all of a step's rewards, terminations and metrics."""
        if self._shared is None:
            return term(self)
        if id(term) not in self._shared:  # a term need not be hashable; keeping it keeps its id its own
            self._shared[id(term)] = term, term(self)
        return self._shared[id(term)][1]

    @contextmanager
    def scoring(self) -> Iterator[None]:
        """A block in which the state, the command and the memory stay fixed, so `shared` may cache."""
        before, self._shared = self._shared, {}
        try:
            yield
        finally:
            self._shared = before

    @property
    def is_scoring(self) -> bool:
        """Whether a `scoring` block is running."""
        return self._shared is not None

    @contextmanager
    def caches_aside(self) -> Iterator[None]:
        """A block that starts with empty caches of the state, and leaves them as they were."""
        derived, properties = self._derived, {x: self.__dict__.pop(x) for x in DERIVED if x in self.__dict__}
        self._derived = {}
        yield
        self.refresh()
        self._derived = derived
        self.__dict__.update(properties)

    @contextmanager
    def dry_run(self) -> Iterator[None]:
        """A block in which terms leave no trace in the buffers, the caches or the random generator."""
        buffers, constants, drawn = dict(self.buffers), dict(self.constants), self.generator.get_state()
        tables = dict(self.tables)
        before = [(x, x.clone()) for x in (*buffers.values(), *tables.values())]
        yield
        self.generator.set_state(drawn)
        self.buffers, self.constants, self.episodic = buffers, constants, self.episodic & buffers.keys()
        self.tables = tables
        for array, values in before:
            array.copy_(values)
        self.refresh()

    def tensor(self, values: Any) -> Tensor:
        """A float32 copy of these numbers, on the simulator's device."""
        made = torch.tensor(
            values, dtype=torch.float32, device="cpu" if not isinstance(values, Tensor) else None
        )
        if self.sim.is_on_host or isinstance(values, Tensor) or made.numel() > _SMALL:
            return made.to(self.device)
        return self._uploaded(
            made.shape, made.numpy().tobytes()
        ).clone()  # terms ask for the same in each step

    def _upload(self, shape: tuple[int, ...], data: bytes) -> Tensor:
        return torch.tensor(np.frombuffer(data, np.float32).reshape(shape), device=self.device)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        """Draw seeded uniform random numbers, with one axis for all environments or for the chosen ones.

        Each environment has a counter of its own, so its numbers do not depend on what the others do.
        """
        stream = self._stream
        counts = (
            (self.num_envs,) if stream is None or stream.ids is None else (len(stream.ids), self.num_envs)
        )
        axis = next((i for i, size in enumerate(shape) if size in counts), None)
        if stream is None or axis is None or 0 in shape:
            return torch.empty(shape, device=self.device).uniform_(low, high, generator=self.generator)
        rows, others = shape[axis], (*shape[:axis], *shape[axis + 1 :])
        first, stream.used = stream.used, stream.used + math.prod(others)
        numbers = self._numbers(
            stream.number, stream.ids if rows == counts[0] else None, first, stream.used - first
        )
        return (numbers.reshape(rows, *others).movedim(0, axis) * (high - low) + low).contiguous()

    def _numbers(self, stream: int, ids: Tensor | None, first: int, count: int) -> Tensor:
        if ids is None or self._stream is None:
            return random.uniform(self.key, stream, self._everyone, first, count)
        if self._stream.pool is None or self._stream.pool.shape[1] < first + count:
            self._stream.pool = random.uniform(self.key, stream, ids, 0, first + count + _POOL * (first > 8))
        return self._stream.pool[:, first : first + count]

    @property
    def key(self) -> int:
        """What this step's random numbers are hashed from."""
        return random.key_of(self.seed, self.draws)

    def next_draws(self) -> None:
        """Move `uniform` on to the numbers of another step or reset."""
        self.draws += 1

    def count_step(self, steps: int) -> None:
        """Count one control step, which is this many steps over all environments."""
        self.steps, self.ticks = self.steps + steps, self.ticks + 1

    def call(self, name: str, function: Callable[..., T], *args: Any, has_effect: bool = False) -> T:
        """Run a part of a task on `(world)` or `(world, ids)`, with its name's stream of random numbers.

        One that `has_effect` is there to change something, so it runs eagerly unless that is a buffer.
        """
        outer, self._stream = self._stream, _Stream(zlib.crc32(name.encode()), *args[1:])
        try:
            return function(*args)
        finally:
            self._stream = outer

    def scheduled(self, schedule: Callable[[], float]) -> Any:
        """A number that changes over training, as by `steps`. Only do arithmetic with it."""
        return schedule()

    def select(self, mask: Tensor) -> Tensor:
        """The indices of the environments where a mask is true. Unlike `nonzero`, it can be compiled."""
        ids = self._indices(mask)
        if self._stream:
            self._stream.ids, self._stream.pool = ids, None
        return ids

    def select_or_all(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The indices of at least the environments where a mask is true, and the mask for those, (len, 1).

        On a GPU they are all environments, since finding the others out would have to wait for it.
        """
        ids = self.select(mask) if self.sim.is_on_host else self._everyone
        return ids, mask[ids, None]

    def _indices(self, mask: Tensor) -> Tensor:
        return mask.nonzero()[:, 0]

    def at_random_times(self, mean_interval_s: float) -> Tensor:
        """The indices of the environments in which a random event with this mean interval happens now."""
        return self.select(self.happens(mean_interval_s))

    def happens(self, mean_interval_s: float) -> Tensor:
        """Whether a random event with this mean interval happens now, in each environment."""
        return self.uniform(0, mean_interval_s, self.num_envs) < self.control_dt

    def clear_episodes(self, ids: Tensor) -> None:
        """Zero these environments' episodic buffers."""
        for name in self.episodic:
            self.buffers[name][ids] = 0.0

    def refresh(self) -> None:
        """Forget the cached quantities, after the simulator's state has changed."""
        self._derived.clear()
        for name in DERIVED:
            self.__dict__.pop(name, None)

    def height_above_ground(self, pos_w: Tensor) -> Tensor:
        """The heights (N, P) of points (N, P, 3) above the ground under them."""
        return pos_w[..., 2] - self.sim.ground_height(pos_w[..., :2])

    @cached_property
    def joint_pos(self) -> Tensor:
        """Joint positions, (N, J)."""
        return self.sim.qpos[:, self._qpos]

    @cached_property
    def joint_vel(self) -> Tensor:
        """Joint velocities, (N, J)."""
        return self.sim.qvel[:, self._dofs]

    @cached_property
    def joint_torque(self) -> Tensor:
        """Motor torques, (N, J)."""
        return self.sim.motor_torque[:, self._motors]

    @cached_property
    def base_pos_w(self) -> Tensor:
        """The base's position, (N, 3)."""
        return self.sim.body_pos_w[:, self.base]

    @cached_property
    def base_quat_w(self) -> Tensor:
        """The base's orientation, (N, 4), with w first."""
        return self.sim.body_quat_w[:, self.base]

    @cached_property
    def base_height(self) -> Tensor:
        """The base's height above the ground, (N,)."""
        return self.height_above_ground(self.base_pos_w[:, None])[:, 0]

    @cached_property
    def gravity_b(self) -> Tensor:
        """Projected gravity, (N, 3): the unit vector of down, in the base's frame."""
        return rotations.gravity_direction(self.base_quat_w)

    @cached_property
    def heading(self) -> tuple[Tensor, Tensor]:
        """Cosine and sine of the base's yaw."""
        return rotations.heading(self.base_quat_w)

    @cached_property
    def base_ang_vel_b(self) -> Tensor:
        """The base's angular velocity, (N, 3)."""
        if self.floating:
            return self.sim.qvel[:, self.base_dof + 3 : self.base_dof + 6]
        return rotations.to_body(self.base_quat_w, self.sim.body_ang_vel_w[:, self.base])

    @cached_property
    def base_twist_h(self) -> Tensor:
        """Forward speed, leftward speed and yaw rate: what a velocity command asks for."""
        (cos, sin), (x, y, _) = self.heading, self.sim.body_lin_vel_w[:, self.base].unbind(1)
        forward, left = (cos * x).addcmul_(sin, y), (cos * y).addcmul_(sin, x, value=-1)
        return torch.stack([forward, left, self.sim.body_ang_vel_w[:, self.base, 2]]).T

    @cached_property
    def foot_pos_w(self) -> Tensor:
        """Foot positions, (N, feet, 3)."""
        return self.sim.body_pos_w[:, self.feet]

    @cached_property
    def foot_vel_w(self) -> Tensor:
        """Foot velocities, (N, feet, 3)."""
        return self.sim.body_lin_vel_w[:, self.feet]

    @cached_property
    def foot_clearance(self) -> Tensor:
        """Foot clearance, (N, feet): the height of each sole above the ground under it."""
        return self.height_above_ground(self.foot_pos_w) - self.robot.foot_height_m

    @cached_property
    def touching(self) -> Tensor:
        """Body contacts, (N, nbody): 1 where a body touches anything."""
        # Lanes keep the environments side by side, and a sum is many times faster if its result does too.
        return self.sim.contact_force_w.permute(1, 2, 0).abs().sum(1).gt_(CONTACT_N).T

    @cached_property
    def foot_contact(self) -> Tensor:
        """Foot contacts, (N, feet): 1 where a foot touches anything."""
        return self.touching[:, self.feet]


DERIVED = [name for name, member in vars(World).items() if isinstance(member, cached_property)]
"""The names of the quantities that are cached until the simulator's state changes."""
