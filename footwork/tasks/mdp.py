"""A task's Markov decision process: the order of its terms in a step and in a reset."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from footwork import physics
from footwork.errors import UserError
from footwork.tasks import validation
from footwork.tasks.controller import Memory, Sensors
from footwork.tasks.interface import Observations
from footwork.tasks.randomization import Draw, Randomizer
from footwork.tasks.sensing import Sensing
from footwork.tasks.statistics import Statistics
from footwork.tasks.task import Task
from footwork.tasks.world import World, selection

LONG_EPISODE_STEPS = 160
"""From this length on, too few episodes end between two reports of a training run to average them."""


class MDP:
    """The transitions and resets of a task in N environments. It is the part of `Env` that lanes compiles."""

    observations: Observations
    _sensors: Sensors
    batches = 1
    """The number of such batches in the run, one for each rank, for curricula that go by its steps."""

    def __init__(
        self,
        task: Task,
        num_envs: int,
        backend: str | None,
        threads: int | None,
        training: bool,
        auto_reset: bool,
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
        self._held_command: Tensor | None = None
        self._step_limit = self.world.buffer("step_limit")
        self._motor_order = selection(self.world.actuators.argsort(), self.device)
        self._results = {"so_far": self.statistics.so_far()}
        """What the last step gave, by name."""
        self._checked = False

    def _set_up(self) -> None:
        task = self.task
        for randomizer in task.randomizers.values():
            randomizer.setup(self.world, self.sensing)
        validation.check_controller(task, sensors := self._read())
        self.world.memory = task.controller.start(sensors)
        frames = self.world.memory.history.shape[1] - task.controller.filter_size
        self._frame_size = frames // max(task.history - 1, 1) or None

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
        self.observations = Observations(variables["actor"], variables["critic"])
        self.sensing.now = variables["readings"]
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
        world.terminated[ids] = last["terminated"][ids].float()
        last["so_far"] = statistics.so_far()
        statistics.end_episodes(ids, last["terminated"], last["succeeded"])
        if self.auto_reset:
            for i, (name, curriculum) in enumerate(self.task.curricula.items() if world.training else ()):
                update = partial(self._level, what := f"the curriculum {name!r}", curriculum)
                levels = world.call(what, update, world, ids, has_effect=True)
                statistics.add_levels(i, ids, levels)
            self._restart(ids)

    def _score(self) -> None:
        world, weighted = self.world, []
        for name, reward in self.task.rewards.items():
            weight = world.scheduled(lambda r=reward: r.weight * (r.ramp(world) if r.ramp else 1.0))  # type: ignore[misc]
            weighted.append(world.call(f"the reward {name!r}", reward.term, world).float() * weight)
        total = (terms := torch.stack(weighted)).sum(0)
        if self.task.min_reward is not None:
            total = total.clamp(min=self.task.min_reward)
        self._results |= {"reward_terms": terms.T, "reward": total * world.control_dt}

    def _level(self, what: str, curriculum: Callable[..., Any], world: World, ids: Tensor) -> Tensor:
        if not isinstance(levels := curriculum(world, ids), Tensor):
            raise UserError(f"{self.task.name}: {what} must return a tensor of levels")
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
        world.call("the domain randomization", partial(self._randomize, task.randomizers), world, ids)
        qpos, qvel = world.call("start", partial(self._start, task.start), world, ids)
        self.sim.set_state(*((given[0], 0 * qvel) if given else (qpos, qvel)), ids)
        world.refresh()
        if task.commands:
            world.call("the commands' reset", task.commands.reset, world, ids)
        if given:
            world.command[ids] = given[1]
        self._sense(ids)
        self._mask_faults()

    def _randomize(self, randomizers: Mapping[str, Randomizer], world: World, ids: Tensor) -> None:
        draw = Draw(world, self.sensing, ids)
        for randomizer in randomizers.values():
            randomizer.reset(draw)
        draw.apply()

    def _start(self, start: Callable[..., Any], world: World, ids: Tensor) -> tuple[Tensor, ...]:
        validation.check_start(self.task, state := start(world, ids), len(ids), self.sim.may_wait)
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
