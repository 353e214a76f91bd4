"""Recording one step of an `Env`, and finding which of its task's calls cannot be compiled."""

import traceback
import zlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from footwork.physics.lanes.backend import LaneSimulator
from footwork.physics.lanes.recording.graph import Untraceable
from footwork.physics.lanes.recording.recorder import Recorder
from footwork.physics.lanes.recording.simulator import RecordedSimulator
from footwork.tasks.python_state import PythonState, global_chance
from footwork.tasks.world import DERIVED, T, World

if TYPE_CHECKING:
    from footwork.tasks.env import Env

CHANGING_STATE = "uses Python state that changes, where a buffer of the world is needed"
_EFFECT_IN_PYTHON = "changes no buffer, so any effect that it has is in Python"
_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1] / "physics"), __file__)


class Refused(BaseException):
    """One call, or with no name the whole step, has to run eagerly."""

    def __init__(self, name: str | None, reason: str) -> None:
        self.name, self.reason = name, reason


def _explained(error: Untraceable) -> str:
    frames = [x for x in traceback.extract_tb(error.__traceback__) if not x.filename.startswith(_LIBRARIES)]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{error}{place}"


class Recording:
    """One recording of a step, in which the calls named in `eager` stay in Python."""

    def __init__(self, env: "Env", eager: dict[str, str], variables: dict[str, Tensor]) -> None:
        self.env, self.eager, sim = env, eager, env.sim
        assert isinstance(sim, LaneSimulator)
        self.action = torch.zeros(env.num_envs, env.spaces.action)
        buffers = {f"buffer {name}": x for name, x in env.world.buffers.items()}
        arrays = {"action": self.action, **variables, **sim.arrays(), **buffers}
        env.bind(variables)
        self.recorder = Recorder(arrays, env.variables, lambda: env.bind(variables))
        self.shadows = self.recorder.shadows
        self.shadows.on_write, self.shadows.on_constant = self._on_write, self._on_constant
        self.shadows.on_nonzero = self._on_nonzero
        self.shadows.live += env.world.tables.values()
        self.schedules: list[tuple[bool, Callable[[], float]]] = []
        """What gives each scalar, and whether the step has been counted by then."""
        self.constants: dict[int, tuple[Tensor, int, str | None]] = {}
        """The outside tensors whose values are compiled in, with their versions and their readers."""
        self.states: dict[str | None, PythonState] = {None: PythonState(env.task.controller)}
        """The Python state that each compiled call can reach, and with no name the controller."""
        self.cached: dict[int, tuple[Tensor, int]] = {}
        """The world's cached values that the present call has read, with their versions."""
        self.digests: list[tuple[str, int]] = []
        self.is_counted = self.is_for_some = self.is_paused = self.is_by_nonzero = False
        self.name: str | None = None
        self.clock: Callable[[bool], None] = lambda is_counted: None
        self._written: list[Tensor] = []
        self._effects: dict[str, PythonState] = {}
        """What this step's earlier calls can reach, of those whose effect is in Python."""

    def record(self) -> None:
        """Take one step with every environment, and keep what it did as stages."""
        env, world, sim = self.env, self.env.world, self.env.sim
        classes = type(world), type(sim)
        world.__class__, sim.__class__ = _RecordedWorld, RecordedSimulator
        vars(world)["recording"], vars(sim)["recorder"] = self, self.recorder
        try:
            with self.shadows.following():
                world.refresh()
                env.transition(self.action)
            self.recorder.finish()
        except Untraceable as error:
            raise Refused(None, f"it {_explained(error)}") from None
        finally:
            world.__class__, sim.__class__ = classes
            del vars(world)["recording"], vars(sim)["recorder"]
        for tensor, version, name in self.constants.values():
            if tensor._version != version:
                raise Refused(name, "it reads a tensor that changes, and is no buffer of the world")
        for name in self.changed():
            raise Refused(name, f"{'it' if name else 'an actor term or the action space'} {CHANGING_STATE}")

    def changed(self) -> list[str | None]:
        """The compiled calls whose Python state is not as it was when they were recorded."""
        return [name for name, state in self.states.items() if state.has_changed()]

    def call(self, name: str, function: Callable[..., T], args: tuple[Any, ...], has_effect: bool) -> T:
        """Record one of the task's calls, or add it as a stage in Python."""
        run = partial(World.call, self.env.world, name, function)
        if self.name or self.is_paused:  # within another call, whose fate it shares
            return run(*args)
        first, chance = len(self.shadows.graph.nodes), global_chance()
        self.name, self.is_for_some, self._written, self.cached = name, len(args) > 1, [], {}
        if name not in self.eager and name not in self.states:
            self.states[name] = PythonState(function)
        for other, state in self._effects.items() if name not in self.eager else ():
            if state.overlaps(self.states[name]):  # the check before the next step would come too late
                raise Refused(name, f"it shares Python state with {other}")
        if has_effect and any(x in self.eager.get(name, "") for x in (_EFFECT_IN_PYTHON, CHANGING_STATE)):
            self._effects[name] = PythonState(function)
        try:
            result = self._in_python(name, run, args) if name in self.eager else run(*args)
            if self.is_for_some and len(args) == 1 and result is not None:
                raise Untraceable("chooses environments by their indices")
            if name not in self.eager and chance != global_chance():
                raise Untraceable("draws random numbers other than by `world.uniform`, for each environment")
            if self.eager and any(x._version != version for x, version in self.cached.values()):
                # Eager calls have caches of their own, so the two kinds would not see each other's changes.
                raise Refused(None, f"{name} changes a value that the world caches, and some calls are eager")
            if has_effect and not (self._written or name in self.eager):
                raise Untraceable(_EFFECT_IN_PYTHON)
            for values in (*tree_leaves(result), *self._written):
                if isinstance(values, Tensor) and values.shape[:1] == (self.recorder.count,):
                    self.recorder.check(values)
        except Untraceable as error:
            raise Refused(None if name in self.eager else name, f"it {_explained(error)}") from None
        finally:
            self.name, self.is_for_some, self.is_by_nonzero = None, False, False
        self.digests.append((name, zlib.crc32(repr(self.shadows.graph.nodes[first:]).encode())))
        return result

    def _in_python(self, name: str, run: Callable[..., T], args: tuple[Any, ...]) -> T:
        world, is_counted, is_scoring = self.env.world, self.is_counted, self.env.world.is_scoring

        def evaluate(ids: Tensor | None) -> Any:
            world.refresh()
            with world.scoring() if is_scoring else nullcontext():
                return run(world, ids) if len(args) > 1 else run(world)

        def stage(ids: Tensor | None) -> None:
            self.clock(is_counted)
            for array, values in zip(tree_leaves(arrays), tree_leaves(evaluate(ids))):
                if array is not None:
                    array[ids if len(args) > 1 else ...] = values.to(array.dtype)

        def array_like(values: Any) -> Any:
            if not isinstance(values, Tensor):
                return None
            array = (
                values.to(torch.bool if values.dtype == torch.bool else torch.float32).contiguous().clone()
            )
            self.recorder.arrays[f"result {len(self.recorder.arrays)}"] = array
            return array

        with self.recorder.outside(stage), world.caches_aside():
            self.is_paused = True
            arrays = tree_map(array_like, evaluate(torch.arange(self.recorder.count)))
            self.is_paused = False
        return arrays  # type: ignore[no-any-return]

    def note_cached(self, value: T) -> T:
        """Return one of the world's cached values, after noting its version."""
        with self.shadows.paused():
            for x in tree_leaves(value) if self.eager else ():
                arrays = self.recorder.arrays.values()
                if isinstance(x, Tensor) and not any(
                    x.untyped_storage() is y.untyped_storage() for y in arrays
                ):
                    self.cached.setdefault(id(x), (x, x._version))
        return value

    def _on_write(self, tensor: Tensor, is_masked: bool) -> None:
        if not self.shadows.is_new(tensor):
            if self.is_for_some and not is_masked:
                raise Untraceable("changes every environment, depending on whether any is chosen")
            self._written += [
                x
                for x in self.env.world.buffers.values()
                if x.is_set_to(tensor._base if tensor._base is not None else tensor)
            ]

    def _on_nonzero(self) -> None:
        if self.name is None:
            raise Untraceable("chooses environments by their indices")
        self.is_for_some = self.is_by_nonzero = True

    def _on_constant(self, tensor: Tensor) -> None:
        self.constants.setdefault(id(tensor.untyped_storage()), (tensor, tensor._version, self.name))


class _RecordedWorld(World):
    """A `World` takes this class for the time of a recording."""

    recording: Recording

    def __getattribute__(self, name: str) -> Any:
        if name in ("steps", "ticks") and not self.recording.is_paused:
            raise Untraceable(f"reads world.{name} outside `world.scheduled`")
        value = super().__getattribute__(name)
        return self.recording.note_cached(value) if name in DERIVED else value

    def count_step(self, steps: int) -> None:
        self.recording.is_counted = True

    def call(self, name: str, function: Callable[..., T], *args: Any, has_effect: bool = False) -> T:
        return self.recording.call(name, function, args, has_effect)

    def scheduled(self, schedule: Callable[[], float]) -> Any:
        if self.recording.is_paused:
            return schedule()
        self.recording.schedules.append((self.recording.is_counted, schedule))
        return self.recording.recorder.scalar()

    def _indices(self, mask: Tensor) -> Tensor:
        if self.recording.is_paused:
            return super()._indices(mask)
        self.recording.is_for_some = True
        return self.recording.recorder.select(mask)

    def _numbers(self, stream: int, ids: Tensor | None, first: int, count: int) -> Tensor:
        if self.recording.is_paused:
            return super()._numbers(stream, ids, first, count)
        if self.recording.is_by_nonzero:
            raise Untraceable("draws for environments that `nonzero` chose, where `world.select` is needed")
        return self.recording.recorder.random(stream, first, count)

    def derived(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._without_effects():
            return self.recording.note_cached(super().derived(key, make))

    def shared(self, term: Callable[[World], Tensor]) -> Tensor:
        with self._without_effects():
            return self.recording.note_cached(super().shared(term))

    @contextmanager
    def _without_effects(self) -> Iterator[None]:
        """An eager call has caches of its own, so an effect of filling one would happen twice."""
        before = sum(x._version for x in self.buffers.values()) if self.recording.is_paused else None
        yield
        if before is not None and before != sum(x._version for x in self.buffers.values()):
            reason = self.recording.eager[name := self.recording.name or ""].removeprefix("it ")
            raise Refused(None, f"{name} {reason}, and shares a value that changes a buffer")
