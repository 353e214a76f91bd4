"""The environment loop, which runs a task in N environments."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from footwork import physics
from footwork.errors import UserError
from footwork.tasks import validation
from footwork.tasks.controller import Memory, Sensors
from footwork.tasks.interface import Observations, Spaces, Step
from footwork.tasks.randomization import Draw
from footwork.tasks.sensing import Sensing
from footwork.tasks.statistics import Episodes, Statistics
from footwork.tasks.task import Task
from footwork.tasks.world import World, selection

if TYPE_CHECKING:
    from footwork.tasks.compiled import CompiledStep

log = logging.getLogger(__name__)

LONG_EPISODE_STEPS = 160
"""From this length on, too few episodes end between two reports of a training run to average them."""
COMPILED_FROM_ENVS = 256
"""With fewer environments, a run is seldom long enough to win back the seconds of compiling."""


class Env:
    """A batch of simulated environments that run one task. The seed alone fixes every random number.

    With `training`, curricula run, and the first episodes are cut short at random, so that time-outs do not
    all come at once. Without `auto_reset`, an environment whose episode ended runs on until `reset`.
    On lanes, `step` is `compiled` with the physics; by default, for 256 environments or more.
    """

    observations: Observations
    _sensors: Sensors
    batches = 1
    """The number of such batches in the run, one for each rank, for curricula that go by its steps."""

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
        validation.check_declarations(task)
        self.task, self.num_envs, self.auto_reset = task, num_envs, auto_reset
        self.sim = physics.create(backend or task.backend, task.model, num_envs, threads, task.motors)
        self.device = self.sim.device
        self.world = World(self.sim, task.robot, task.control_dt, len(task.command_ranges))
        self.world.training = training
        delay_s = sum(randomizer.max_sensor_delay_s for randomizer in task.randomizers.values())
        for name, sensor in task.sensors.items():
            validation.check_value(task, f"the sensor {name!r}", sensor.read(self.world), num_envs, None)
        self.sensing = Sensing(self.world, task.sensors, delay_s)
        is_long = task.episode_steps >= LONG_EPISODE_STEPS
        self.statistics = Statistics(task, self.world, estimates=training and is_long)
        self.__dict__["ended"] = None
        self._held_command: Tensor | None = None
        self._step_limit = self.world.buffer("step_limit")
        self._motor_order = selection(self.world.actuators.argsort(), self.device)
        self.world.generator.manual_seed(_streams(seed)[2])
        self._results = {"so_far": self.statistics.so_far()}
        """What the last step gave, by name."""
        self.compiled_step: CompiledStep | None = None
        for randomizer in task.randomizers.values():
            randomizer.setup(self.world, self.sensing)
        validation.check_controller(task, sensors := self._read())
        self.world.memory = task.controller.start(sensors)
        self._checked = False
        self._frame_size = self.world.memory.history.shape[1] // max(task.history - 1, 1) or None
        actor, critic = self.reset(seed=seed)
        validation.check_terms(task, self.world)
        self._checked = True
        self.spaces = Spaces(actor.shape[1], critic.shape[1], task.controller.action_size, task.symmetry)
        if training:
            self.stagger()
        is_worth_it = num_envs >= COMPILED_FROM_ENVS and auto_reset if compiled is None else compiled
        if (
            is_worth_it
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
        action, compiled = action.detach().to(self.device, torch.float32), self.compiled_step
        if compiled is None or self._held_command is not None:
            self.transition(action)
        elif not compiled.run(action):
            log.warning("the step runs eagerly from here on: the task has changed since it was compiled")
            self.compiled_step = None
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
        for values in world.buffers.values():  # a term may have made its buffer since the state was saved
            values.zero_()
        for name, values in state["buffers"].items():
            world.restore_buffer(name, values)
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

    def variables(self) -> dict[str, Tensor]:
        """The tensors that each step replaces, by name, each with the environment as its first axis."""
        memories = {"memory": self.world.memory, "previous": self.world.previous, "observed": self._observed}
        return {
            **{f"{kind}/{k}": x for kind, memory in memories.items() for k, x in zip(Memory._fields, memory)},
            **{f"sensors/{name}": x for name, x in self._sensors.inputs().items()},
            **self.observations._asdict(),
            **self._results,
            "readings": self.sensing.now,
        }

    def bind(self, variables: Mapping[str, Tensor]) -> None:
        """Take these tensors as the `variables`."""
        self.world.memory, self.world.previous, self._observed = (
            Memory(*(variables[f"{kind}/{k}"] for k in Memory._fields))
            for kind in ("memory", "previous", "observed")
        )
        self._sensors = Sensors.from_inputs(
            {name: variables[f"sensors/{name}"] for name in self._sensors.inputs()}
        )
        self.observations, self.sensing.now = (
            Observations(variables["actor"], variables["critic"]),
            variables["readings"],
        )
        self._results = {name: variables[name] for name in self._results}

    def transition(self, action: Tensor) -> None:
        """The part of `step` that is each environment's own, and so can be compiled."""
        self._advance(*self.task.controller.act(action, self._observed))

    def _advance(self, joint_target: Tensor, memory: Memory) -> None:
        with self.sim.without_waiting():
            self._advance_and_reset(joint_target, memory)

    def _advance_and_reset(self, joint_target: Tensor, memory: Memory) -> None:
        task, world = self.task, self.world
        self._results = self._results | {"joint_target": joint_target}
        world.previous, world.memory = self._observed, memory
        world.next_draws()
        self.sensing.advance()
        for name, randomizer in task.randomizers.items():
            world.call(f"the randomizer {name!r}", randomizer.step, world)
        self.sim.step((joint_target - self.sensing.encoder_offset)[:, self._motor_order], task.decimation)
        world.refresh()
        world.count_step(self.num_envs * self.batches)
        world.episode_steps += 1

        with world.scoring():
            self._score()
            terminated, truncated = self.sim.diverged.clone(), world.episode_steps >= self._step_limit
            for name, termination in task.terminations.items():
                terminated |= world.call(f"the termination {name!r}", termination, world)
            for name, truncation in task.truncations.items():
                truncated |= world.call(f"the truncation {name!r}", truncation, world)
            metrics = [
                world.call(f"the metric {name!r}", lambda _, term=term: world.shared(term), world)
                for name, term in task.metrics.items()
            ]
            succeeded = (
                world.call("success", task.success, world) if task.success else torch.ones_like(truncated)
            )
        if task.commands:
            world.call("the commands' step", task.commands.step, world)
        self._sense()
        self._results |= {"final_actor": self.observations.actor, "final_critic": self.observations.critic}
        terminated = terminated | self._find_faults()
        self.statistics.add_step(self._results["reward"], self._results["reward_terms"].T, metrics)
        self._results |= {
            "terminated": terminated,
            "truncated": truncated & ~terminated,
            "succeeded": succeeded,
        }
        for ids in self.sim.selected(terminated | truncated):
            self._end_episodes(ids)

    def _end_episodes(self, ids: Tensor) -> None:
        world, statistics = self.world, self.statistics
        last, cause = self._results, self._results["cause"][ids]
        for values in (last["final_actor"], last["final_critic"], *self.observations, self._observed.history):
            values[ids] = values[ids].masked_fill(cause[:, None] >= 0, 0)
        statistics.add_causes(ids, cause)
        last["so_far"] = statistics.so_far()
        statistics.end_episodes(ids, last["terminated"], last["succeeded"])
        if self.auto_reset:
            for i, name in enumerate(self.task.curricula if world.training else ()):
                levels = world.call(f"the curriculum {name!r}", partial(self._level, name), world, ids)
                statistics.add_levels(i, ids, levels)
            self._restart(ids)

    def _finish_step(self) -> Step:
        last = self._results
        self.__dict__.pop("ended", None)
        if self.sim.is_on_host and last["cause"].max() >= 0:  # elsewhere, they wait for the next report
            self.statistics.collect_faults()
        final = Observations(last["final_actor"], last["final_critic"])
        return Step(self.observations, last["reward"], last["terminated"], last["truncated"], final)

    def _score(self) -> None:
        world, weighted = self.world, []
        for name, reward in self.task.rewards.items():
            weight = world.scheduled(lambda r=reward: r.weight * (r.ramp(world) if r.ramp else 1.0))  # type: ignore[misc]
            weighted.append(world.call(f"the reward {name!r}", reward.term, world).float() * weight)
        total = (terms := torch.stack(weighted)).sum(0)
        if self.task.min_reward is not None:
            total = total.clamp(min=self.task.min_reward)
        self._results |= {"reward_terms": terms.T, "reward": total * world.control_dt}

    def _level(self, name: str, world: World, ids: Tensor) -> Tensor:
        if not isinstance(levels := self.task.curricula[name](world, ids), Tensor):
            raise UserError(f"{self.task.name}: the curriculum {name!r} must return a tensor of levels")
        return levels.float() if levels.shape == ids.shape else levels.float().mean().expand(len(ids))

    def _sense(self, restarted: Tensor | None = None) -> None:
        """Read the sensors and make the observations. It draws nothing, so it can run again after a reset."""
        world = self.world
        world.previous = world.memory  # or the critic could see into the last episode
        if self._held_command is not None:
            world.command[:] = self._held_command
        self._sensors = self._read(restarted)
        actor, self._observed = self.task.controller.observe(self._sensors, world.memory)
        parts = [actor[:, : self._frame_size]]
        for name, privileged in self.task.critic.items():
            parts.append(world.call(what := f"the critic's term {name!r}", privileged.term, world))
            if not self._checked:
                validation.check_value(self.task, what, parts[-1], self.num_envs, None)
        self.observations = Observations(actor, torch.cat(parts, 1).float())

    def _read(self, restarted: Tensor | None = None) -> Sensors:
        sensors, base = self.sensing.read(restarted), self.task.base_policy
        return Sensors.from_inputs({**sensors.inputs(), **base(self.world, sensors)}) if base else sensors

    def _restart(self, ids: Tensor, given: tuple[Tensor, Tensor] | None = None) -> None:
        task, world = self.task, self.world
        world.clear_episodes(ids)
        world.memory = Memory(*(values.index_fill(0, ids, 0.0) for values in world.memory))
        self._step_limit[ids] = task.episode_steps
        world.call("the domain randomization", self._randomize, world, ids)
        qpos, qvel = world.call("start", self._start, world, ids)
        self.sim.set_state(*((given[0], 0 * qvel) if given else (qpos, qvel)), ids)
        world.refresh()
        if task.commands:
            world.call("the commands' reset", task.commands.reset, world, ids)
        if given:
            world.command[ids] = given[1]
        self._sense(ids)
        self._mask_faults()

    def _randomize(self, world: World, ids: Tensor) -> None:
        draw = Draw(world, self.sensing, ids)
        for randomizer in self.task.randomizers.values():
            randomizer.reset(draw)
        draw.apply()

    def _start(self, world: World, ids: Tensor) -> tuple[Tensor, ...]:
        validation.check_start(self.task, state := self.task.start(world, ids), len(ids), self.sim.may_wait)
        return tuple(
            torch.as_tensor(x, dtype=torch.float32, device=self.device).expand(len(ids), -1) for x in state
        )

    def _mask_faults(self) -> None:
        """A reading can be bad from an episode's start. If that lasts, the next step ends the episode."""
        for values in (*self.observations, self._observed.history):
            values.nan_to_num_(0.0, 0.0, 0.0)

    def _find_faults(self) -> Tensor:
        """Find the environments with a number that is not finite, and zero their rewards."""
        last, terms = self._results, self._results["reward_terms"]
        faulty = self.sim.diverged | ~(terms.sum(1) + self.observations.critic.sum(1)).isfinite()
        suspects = [self.world.memory.action.sum(1).isnan(), self.sim.diverged, ~terms.isfinite(), faulty]
        last["cause"] = torch.column_stack(suspects).float().argmax(1).float().masked_fill(~faulty, -1)
        last["reward"], last["reward_terms"] = (
            last["reward"].masked_fill(faulty, 0),
            terms.masked_fill(faulty[:, None], 0),
        )
        return faulty


def _check_shape(name: str, values: Tensor, shape: tuple[int, int]) -> None:
    if values.shape != shape:
        raise UserError(f"{name} must be {shape}, not {tuple(values.shape)}")


def _streams(seed: int) -> list[int]:
    """Seeds for the episodes, for sensor noise, and for what randomizers draw at set-up."""
    if not 0 <= seed < 2**63:
        raise UserError(f"a seed must be from 0 to 2**63 - 1, not {seed}")
    return np.random.SeedSequence(seed).generate_state(3).tolist()
