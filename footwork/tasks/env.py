"""The environment that learners and users step: seeding, checkpoints, and the choice of the compiled step."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.tasks import validation
from footwork.tasks.controller import Memory, Sensors
from footwork.tasks.interface import Observations, Spaces, Step
from footwork.tasks.mdp import MDP
from footwork.tasks.statistics import Episodes
from footwork.tasks.task import Task

if TYPE_CHECKING:
    from footwork.tasks.compiled import CompiledStep

COMPILED_FROM_ENVS = 256
"""With fewer environments, a run is seldom long enough to win back the seconds of compiling."""
COMPILED_FROM_CONTROL_STEPS = 200
"""Recording the step takes about as long as this many eager steps."""


def pays_to_compile(num_envs: int, steps: float = math.inf) -> bool:
    """Whether a run of this many steps, over all environments, is faster with the compiled step."""
    return num_envs >= COMPILED_FROM_ENVS and steps >= COMPILED_FROM_CONTROL_STEPS * num_envs


class Env(MDP):
    """A batch of simulated environments that run one task. The seed alone fixes every random number.

    With `training`, curricula run, and the first episodes are cut short at random, so that time-outs do not
    all come at once. Without `auto_reset`, an environment whose episode ended runs on until `reset`.
    On lanes, `step` is `compiled` with the physics; by default, for 256 environments or more.
    """

    def __init__(
        self,
        task: Task,
        num_envs: int,
        *,
        backend: str | None = None,
        threads: int | None = None,
        seed: int = 0,
        training: bool = False,
        auto_reset: bool = True,
        compiled: bool | None = None,
    ) -> None:
        super().__init__(task, num_envs, backend, threads, training, auto_reset)
        self.__dict__["ended"] = None
        self.compiled_step: CompiledStep | None = None
        self.world.generator.manual_seed(_streams(seed)[2])
        self._set_up()
        actor, critic = self.reset(seed=seed)
        validation.check_terms(task, self.world)
        self._checked = True
        self.spaces = Spaces(actor.shape[1], critic.shape[1], task.controller.action_size, task.symmetry)
        if training:
            self.stagger()
        is_wanted = auto_reset and pays_to_compile(num_envs) if compiled is None else compiled
        if (
            is_wanted
            and self.sim.name == "lanes"
            and not (task.base_policy or torch.is_inference_mode_enabled())
        ):
            from footwork.tasks import compiled as compiling  # only lanes needs LLVM

            self.compiled_step = compiling.CompiledStep.of(self)

    @property
    def sensors(self) -> Sensors:
        """The readings that `observations.actor` was made from."""
        return Sensors.from_inputs({name: self._kept(x) for name, x in self._sensors.inputs().items()})

    @property
    def joint_target(self) -> Tensor:
        """The joint targets of the last step, also where it ended an episode."""
        return self._kept(self._results["joint_target"])

    @property
    def reward_terms(self) -> Tensor:
        """Each weighted reward term of the last step, per second, as (terms, N)."""
        return self._kept(self._results["reward_terms"]).T

    @cached_property
    def ended(self) -> Episodes | None:
        """The episodes that the last step ended, if any."""
        last = self._results
        for ids in self.sim.selected(last["terminated"] | last["truncated"]):
            return self.statistics.episodes(ids, last["terminated"], last["succeeded"], last["so_far"])
        return None

    def _kept(self, values: Tensor) -> Tensor:
        """A compiled step overwrites its variables."""
        return values.clone(memory_format=torch.contiguous_format) if self.compiled_step else values

    def stagger(self) -> None:
        """Cut the episodes that have just begun short at random."""
        self._step_limit.mul_(self.world.uniform(0, 1, self.num_envs)).ceil_()

    def reset(self, envs: Tensor | None = None, *, seed: int | None = None) -> Observations:
        """Start new episodes, in all environments or in those that indices or a mask choose."""
        if seed is not None:
            self.reseed(seed)
            self.world.ticks = 0
        ids = torch.arange(self.num_envs, device=self.device)
        self.world.next_draws()
        self._restart(ids if envs is None else ids[envs].unique())
        return self.observations

    def reseed(self, seed: int) -> None:
        """Reseed the random generators without resetting any episode."""
        episodes, noise, _ = _streams(seed)
        self.world.generator.manual_seed(episodes)
        self.world.seed, self.world.draws = seed, 0
        self.sensing.restart(noise)

    def report(self) -> dict[str, float]:
        """The training metrics since the last report."""
        return self.statistics.report()

    def close(self) -> None:
        """Do nothing, since an `Env` holds no resource; other libraries' environments do."""

    def start_from(self, qpos: Tensor, command: Tensor) -> None:
        """Start new episodes at rest in these states, with these commands."""
        self.world.next_draws()
        self._restart(
            torch.arange(self.num_envs, device=self.device), (qpos.to(self.device), command.to(self.device))
        )

    def action_towards(self, joint_target: Tensor) -> Tensor:
        """The action whose targets come nearest to these."""
        return self.task.controller.follow(joint_target.to(self.device), self._observed).action

    def hold_command(self, command: Any) -> None:
        """Give every environment this command in place of the task's own, or None to hand back."""
        held = None if command is None else torch.as_tensor(command).to(self.device, torch.float32, copy=True)
        shape = self.world.command.shape
        if held is not None and (held.shape not in (shape, shape[1:]) or not held.isfinite().all()):
            names = " ".join(self.task.command_ranges)
            raise UserError(f"a command for {self.task.name} is {shape[1]} finite numbers: {names}")
        self._held_command = held
        self.world.refresh()
        self._sense()

    def step(self, action: Tensor) -> Step:
        """Run one control step with the policy's actions, (N, spaces.action), and reset what ended."""
        _check_shape("actions", action, (self.num_envs, self.spaces.action))
        action = action.detach().to(self.device, torch.float32)
        if self.compiled_step and self._held_command is None:
            self.compiled_step = self.compiled_step.checked(action)
        if self.compiled_step and self._held_command is None:
            self.compiled_step.run(action)
        else:
            self.transition(action)
        return self._finish_step()

    def drive(self, joint_target: Tensor) -> Step:
        """Step with joint targets as they are, such as a policy file's, in place of actions."""
        _check_shape("joint targets", joint_target, (self.num_envs, len(self.task.robot.joints)))
        joint_target = joint_target.to(self.device)
        self._advance(joint_target, self.task.controller.follow(joint_target, self._observed))
        return self._finish_step()

    def state_dict(self) -> dict[str, Any]:
        """The state, as tensors and JSON values, from which an equal environment goes on bit for bit."""
        return {
            "sim": self.sim.snapshot(),
            "buffers": {name: values.clone() for name, values in self.world.buffers.items()},
            "tables": {name: values.clone() for name, values in self.world.tables.items()},
            "episodic": sorted(self.world.episodic),
            "memory": {name: values.clone() for name, values in self.world.memory._asdict().items()},
            "generator": self.world.generator.get_state(),
            "noise_generator": self.sensing.generator.get_state(),
            "steps": self.world.steps,
            "ticks": self.world.ticks,
            "seed": self.world.seed,
            "draws": self.world.draws,
            "statistics": self.statistics.state_dict(),
            # Compiled code rounds in its own way, so eager code could not make these again.
            "sensed": {
                k: x.clone()
                for k, x in self.variables().items()
                if k not in self._results and self.compiled_step
            },
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state that `state_dict` gave."""
        self._restore(state)
        self._sense()
        self._mask_faults()
        if self._held_command is None:
            self.bind(
                self.variables()
                | {k: x.to(self.device, copy=True) for k, x in state.get("sensed", {}).items()}
            )

    def _restore(self, state: dict[str, Any]) -> None:
        world = self.world
        self.sim.restore(state["sim"])
        for values in (*world.buffers.values(), *world.tables.values()):  # some may be newer than the state
            values.zero_()
        for name, values in state["buffers"].items():
            world.restore_buffer(name, values)
        for name, values in state.get("tables", {}).items():
            world.table(name, *values.shape).copy_(values)
        world.episodic.update(state.get("episodic", ()))  # a reset may come before a term asks for its buffer
        world.memory = Memory(**{name: x.to(self.device, copy=True) for name, x in state["memory"].items()})
        if state["generator"].shape == world.generator.get_state().shape:
            world.generator.set_state(state["generator"])
            self.sensing.generator.set_state(state["noise_generator"])
        else:  # saved on another kind of device, whose generator this one cannot follow
            self.reseed(world.generator.initial_seed() + state["steps"])
        world.steps, world.ticks = state["steps"], state["ticks"]
        world.seed, world.draws = state.get("seed", world.seed), state.get("draws", world.ticks + 1)
        self.statistics.load_state_dict(state["statistics"])
        self.__dict__["ended"] = None
        world.refresh()

    @contextmanager
    def undone(self, keeping_constants: bool = False) -> Iterator[None]:
        """A block after which the environments are as they were. New buffers stay, as zeros."""
        state, ended, constants = self.state_dict(), self.ended, dict(self.world.constants)
        variables = {name: x.clone() for name, x in self.variables().items()}
        try:
            yield
        finally:
            self._restore(state)
            self.bind(self.variables() | variables)
            self.__dict__["ended"] = ended
            self.world.constants = self.world.constants if keeping_constants else constants

    def _finish_step(self) -> Step:
        last = self._results
        self.__dict__.pop("ended", None)
        for control_steps, update in self.world.periodic.values():
            if self.world.ticks % control_steps == 0:
                update(self.world)
        if self.sim.is_on_host and last["cause"].max() >= 0:  # elsewhere, they wait for the next report
            self.statistics.collect_faults()
        final = Observations(last["final_actor"], last["final_critic"])
        return Step(self.observations, last["reward"], last["terminated"], last["truncated"], final)


def _check_shape(name: str, values: Tensor, shape: tuple[int, int]) -> None:
    if values.shape != shape:
        raise UserError(f"{name} must be {shape}, not {tuple(values.shape)}")


def _streams(seed: int) -> list[int]:
    """Seeds for the episodes, for sensor noise, and for what randomizers draw at set-up."""
    if not 0 <= seed < 2**63:
        raise UserError(f"a seed must be from 0 to 2**63 - 1, not {seed}")
    return np.random.SeedSequence(seed).generate_state(3).tolist()
