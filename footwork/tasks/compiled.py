"""The compiled step: `Env`'s own torch code, recorded once and run as lane kernels around the physics."""

import logging
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from footwork.physics import Parameter
from footwork.physics.lanes.backend import LaneSimulator
from footwork.physics.lanes.compiler import fetch
from footwork.physics.lanes.recording.graph import Untraceable
from footwork.physics.lanes.recording.program import Program
from footwork.physics.lanes.tracing.memory import Storage
from footwork.physics.simulator import no_garbage_collection
from footwork.tasks.recording import CHANGING_STATE, Recording, Refused

if TYPE_CHECKING:
    from footwork.tasks.env import Env

log = logging.getLogger(__name__)

RETURNED = (
    "actor",
    "critic",
    "final_actor",
    "final_critic",
    "reward",
    "terminated",
    "truncated",
    "succeeded",
)
"""The variables that are contiguous, as callers expect. The others keep the environments side by side."""
CHECK_EVERY = 512
"""Steps between comparisons with the eager step. They show what changes where `PythonState` cannot see."""


class CompiledStep:
    """`Env.transition` as a program of lane kernels. What cannot be compiled runs eagerly between them."""

    def __init__(self, env: "Env", eager: dict[str, str]) -> None:
        assert isinstance(env.sim, LaneSimulator)
        self._env, self._sim, self._made_for = env, env.sim, self._circumstances(env)
        self.eager = dict(eager)
        """The calls that run eagerly, each with the reason."""
        with env.undone():  # so that every buffer and every variable exists
            env.transition(torch.zeros(env.num_envs, env.spaces.action))
            env.reset()
            self._examples = env.variables()
        shapes = {k: tuple(x.shape[1:]) for k, x in self._examples.items() if k not in RETURNED}
        self._storage = Storage(shapes, env.num_envs)
        while True:
            try:
                self._recording, self._program = self._record()
                break
            except Refused as refusal:
                if refusal.name is None or refusal.name in self.eager:
                    raise
                self.eager[refusal.name] = refusal.reason
        self._program.compile()
        self._constants = [(x, version) for x, version, _ in self._recording.constants.values()]
        self._recording.clock, self._before = self._set_clock, (0, 0)
        del self._recording.recorder, self._recording.shadows
        fetch(f"{self._program.digest} agrees", self._compare_first_step)

    @staticmethod
    def of(env: "Env", eager: dict[str, str] | None = None) -> "CompiledStep | None":
        """Compile an environment's step, saying what runs eagerly and why. None if all of it does."""
        try:
            # A recording makes many small objects, which would have the collector search all of torch's.
            with no_garbage_collection():
                step = CompiledStep(env, eager or {})
        except (Refused, Untraceable) as error:
            log.warning(
                "the step is not compiled, and so is slower: %s", getattr(error, "reason", f"it {error}")
            )
            return None
        for name, reason in step.eager.items():
            log.warning("%s runs eagerly beside the compiled step: %s", name, reason)
        return step

    def _record(self) -> tuple[Recording, Program]:
        world = self._env.world

        def once() -> Recording:
            with self._env.undone(keeping_constants=True):
                variables = self._fresh(self._env.variables())
                recording = Recording(
                    self._env,
                    self.eager,
                    {k: x.zero_() if k in RETURNED else x for k, x in variables.items()},
                )
                known = len(world.buffers), len(world.tables)
                recording.record()
            # A rare event may have made one.
            return recording if (len(world.buffers), len(world.tables)) == known else once()

        def verify() -> bytes:
            for (name, digest), (_, again) in zip(first.digests, once().digests):
                if digest != again:
                    # Any other call may be what moves that state on, so none can be compiled.
                    raise Refused(None, f"{name} differs from call to call, by state or chance of its own")
            return b"repeatable"

        constants = dict(world.constants)
        try:
            program = Program((first := once()).recorder, self._sim.width)
            # An earlier process that recorded the same has made the second recording already.
            fetch(program.digest, verify)
        finally:
            world.constants = constants
        return first, program

    def _compare_first_step(self) -> bytes:
        if self._differs(torch.zeros(self._env.num_envs, self._env.spaces.action)):
            raise Refused(None, "it would differ from the eager step, as when a term computes with len(ids)")
        return b"agrees"

    def _fresh(self, variables: dict[str, Tensor]) -> dict[str, Tensor]:
        """The arrays of the next step, with these values. Those that it returns are new each time."""
        own = self._storage.arrays
        for name, values in [(k, variables[k].clone()) for k in own if variables[k] is not own[k]]:
            own[name].copy_(values)
        return own | {
            k: torch.empty(self._examples[k].shape, dtype=self._examples[k].dtype) for k in RETURNED
        }

    @staticmethod
    def _circumstances(env: "Env") -> tuple[Any, ...]:
        return id(env.task), env.world.training, env.auto_reset

    def _set_clock(self, is_counted: bool) -> None:
        world = self._env.world
        world.steps, world.ticks = self._before
        if is_counted:
            world.count_step(self._env.num_envs * self._env.batches)

    def _is_current(self) -> bool:
        """Whether all that was compiled in is still as it was."""
        is_same = self._made_for == self._circumstances(self._env)
        return is_same and all(x._version == version for x, version in self._constants)

    def checked(self, action: Tensor) -> "CompiledStep | None":
        """What to take the next step with: this, a new recording, or None if only the eager step is right."""
        changed, is_due = self._recording.changed(), self._env.world.ticks % CHECK_EVERY == 16
        if changed and None not in changed and not torch.is_inference_mode_enabled():
            return self.of(self._env, self.eager | {str(name): f"it {CHANGING_STATE}" for name in changed})
        if changed or not self._is_current() or (is_due and self._differs(action)):
            log.warning("the step runs eagerly from here on: the task has changed since it was compiled")
            return None
        return self

    def _differs(self, action: Tensor) -> bool:
        env, results, buffers = self._env, [], list(self._env.world.buffers.values())
        for step in (self.run, env.transition):
            with env.undone():
                env.world.buffers["step_limit"][::4] = 0  # so that resets are compared too
                step(action)
                given = [env.variables()[name] for name in ("reward_terms", "final_critic", "critic")]
                given += [*buffers, env.sim.qpos, *map(env.sim.parameter, Parameter)]
                results.append(torch.cat([x.reshape(env.num_envs, x[0].numel()) for x in given], 1))
        # Rounding may tip a few contacts.
        return bool(results[0].isclose(results[1], 0.01, 0.01, equal_nan=True).all(1).float().mean() < 0.9)

    def run(self, action: Tensor) -> None:
        """Do what `Env.transition` does."""
        env, world, scalars = self._env, self._env.world, []
        self._before = world.steps, world.ticks
        for is_counted, schedule in self._recording.schedules:
            self._set_clock(is_counted)
            scalars.append(schedule())
        env.bind(variables := self._fresh(env.variables()))
        world.next_draws()
        self._program.run(
            {"action": action.contiguous()} | {k: variables[k] for k in RETURNED},
            scalars,
            world.key,
            self._sim.threads,
        )
        self._set_clock(True)
        world.refresh()
        self._sim.after_compiled_step()
