"""The environment loop, which runs a task in N environments."""

import math
from typing import Any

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

TIME_OUT_STEPS = 16
"""In training, long episodes are trimmed to end on a multiple of this. A reset costs about the same for one
environment as for many."""


class Env:
    """A batch of simulated environments that run one task. The seed alone fixes every random number.

    With `training`, curricula run, and the first episodes are cut short at random, so that time-outs do not
    all come at once. Without `auto_reset`, an environment whose episode ended runs on until `reset`.
    """

    observations: Observations
    sensors: Sensors
    """The readings that `observations.actor` was made from."""
    joint_target: Tensor
    """The joint targets of the last step, also where it ended an episode."""
    reward_terms: Tensor
    """(terms, N): each weighted term of the last step, per second."""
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
        is_long = task.episode_steps >= 10 * TIME_OUT_STEPS
        self.statistics = Statistics(task, self.world, estimates=training and is_long)
        self.ended: Episodes | None = None
        """The episodes that the last step ended, if any."""
        self._held_command: Tensor | None = None
        self._step_limit = self.world.buffer("step_limit")
        self._motor_order = selection(self.world.actuators.argsort(), self.device)
        self.world.generator.manual_seed(_streams(seed)[2])
        self._time_out_every = TIME_OUT_STEPS if training and is_long else 1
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

    def stagger(self) -> None:
        """Cut the episodes that have just begun short at random."""
        fractions = self.world.uniform(0, 1 / self._time_out_every, self.num_envs)
        self._step_limit.mul_(fractions).ceil_().mul_(self._time_out_every)

    def reset(self, envs: Tensor | None = None, *, seed: int | None = None) -> Observations:
        """Start new episodes, in all environments or in those that indices or a mask choose."""
        if seed is not None:
            self.reseed(seed)
            self.world.ticks = 0
        ids = torch.arange(self.num_envs, device=self.device)
        self._restart(ids if envs is None else ids[envs].unique())
        return self.observations

    def reseed(self, seed: int) -> None:
        """Reseed the random generators without resetting any episode."""
        episodes, noise, _ = _streams(seed)
        self.world.generator.manual_seed(episodes)
        self.sensing.restart(noise)

    def report(self) -> dict[str, float]:
        """The training metrics since the last report."""
        return self.statistics.report()

    def close(self) -> None:
        """Do nothing, since an `Env` holds no resource; other libraries' environments do."""

    def start_from(self, qpos: Tensor, command: Tensor) -> None:
        """Start new episodes at rest in these states, with these commands."""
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
        return self._advance(
            *self.task.controller.act(action.detach().to(self.device, torch.float32), self._observed)
        )

    def drive(self, joint_target: Tensor) -> Step:
        """Step with joint targets as they are, such as a policy file's, in place of actions."""
        _check_shape("joint targets", joint_target, (self.num_envs, len(self.task.robot.joints)))
        joint_target = joint_target.to(self.device)
        return self._advance(joint_target, self.task.controller.follow(joint_target, self._observed))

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
            "statistics": self.statistics.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state that `state_dict` gave."""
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
        self.statistics.load_state_dict(state["statistics"])
        self.ended = None
        world.refresh()
        self._sense()
        self._mask_faults()

    def _advance(self, joint_target: Tensor, memory: Memory) -> Step:
        task, world = self.task, self.world
        self.joint_target, world.previous, world.memory = joint_target, self._observed, memory
        self.sensing.advance()
        for randomizer in task.randomizers.values():
            randomizer.step(world)
        self.sim.step(
            (self.joint_target - self.sensing.encoder_offset)[:, self._motor_order], task.decimation
        )
        world.refresh()
        world.steps += self.num_envs * self.batches
        world.ticks += 1
        world.episode_steps += 1

        with world.scoring():
            reward = self._reward()
            terminated, truncated = self.sim.diverged.clone(), world.episode_steps >= self._step_limit
            for termination in task.terminations.values():
                terminated |= termination(world)
            for truncation in task.truncations.values():
                truncated |= truncation(world)
            metrics = [world.shared(term) for term in task.metrics.values()]
            succeeded = task.success(world) if task.success else None
        if task.commands:
            task.commands.step(world)
        self._sense()
        terminated |= self._contain_faults(reward)
        self.statistics.add_step(reward, self.reward_terms, metrics)

        final, ids = self.observations, (terminated | truncated).nonzero()[:, 0]
        self.ended = self.statistics.end_episodes(ids, terminated, succeeded) if len(ids) else None
        if len(ids) and self.auto_reset:
            for name, curriculum in task.curricula.items() if world.training else ():
                if not hasattr(levels := curriculum(world, ids), "numel"):
                    raise UserError(f"{task.name}: the curriculum {name!r} must return a tensor of levels")
                self.statistics.add(f"curriculum/{name}", levels)
            self._restart(ids)
        return Step(self.observations, reward, terminated, truncated & ~terminated, final)

    def _reward(self) -> Tensor:
        terms, world = self.task.rewards.values(), self.world
        weights = world.tensor([r.weight * (r.ramp(world) if r.ramp else 1.0) for r in terms])
        values = torch.stack([r.term(world) for r in terms])
        self.reward_terms = values.float() * weights[:, None]
        total = self.reward_terms.sum(0)
        if self.task.min_reward is not None:
            total = total.clamp(min=self.task.min_reward)
        return total * world.control_dt

    def _sense(self, restarted: Tensor | None = None) -> None:
        """Read the sensors and make the observations. It draws nothing, so it can run again after a reset."""
        world = self.world
        world.previous = world.memory  # or the critic could see into the last episode
        if self._held_command is not None:
            world.command[:] = self._held_command
        self.sensors = self._read(restarted)
        actor, self._observed = self.task.controller.observe(self.sensors, world.memory)
        privileged = [term.term(world) for term in self.task.critic.values()]
        for name, values in () if self._checked else zip(self.task.critic, privileged):
            validation.check_value(self.task, f"the critic's term {name!r}", values, self.num_envs, None)
        critic = torch.cat([actor[:, : self._frame_size], *privileged], 1).float()
        self.observations = Observations(actor, critic)

    def _read(self, restarted: Tensor | None = None) -> Sensors:
        sensors, base = self.sensing.read(restarted), self.task.base_policy
        return Sensors.from_inputs({**sensors.inputs(), **base(self.world, sensors)}) if base else sensors

    def _restart(self, ids: Tensor, given: tuple[Tensor, Tensor] | None = None) -> None:
        task, world = self.task, self.world
        world.clear_episodes(ids)
        world.memory = Memory(*(values.index_fill(0, ids, 0.0) for values in world.memory))
        self._step_limit[ids] = task.episode_steps - (world.ticks + task.episode_steps) % self._time_out_every
        draw = Draw(world, self.sensing, ids)
        for randomizer in task.randomizers.values():
            randomizer.reset(draw)
        draw.apply()
        validation.check_start(task, state := task.start(world, ids), len(ids))
        qpos, qvel = state
        self.sim.set_state(*((given[0], 0 * qvel) if given else (qpos, qvel)), ids)
        world.refresh()
        if task.commands:
            task.commands.reset(world, ids)
        if given:
            world.command[ids] = given[1]
        self._sense(ids)
        self._mask_faults()

    def _mask_faults(self) -> None:
        """A reading can be bad from an episode's start. If that lasts, the next step ends the episode."""
        if not math.isfinite(self.observations.critic.sum()):
            for values in (*self.observations, self._observed.history):
                values.nan_to_num_(0.0, 0.0, 0.0)

    def _contain_faults(self, reward: Tensor) -> Tensor:
        """Find the environments with a number that is not finite, count them, and zero what they gave."""
        faulty = self.sim.diverged.clone()
        if not faulty.any() and math.isfinite(self.reward_terms.sum() + self.observations.critic.sum()):
            return faulty
        suspects = {"action": self.world.memory.action.isnan().any(1), "physics": faulty.clone()}
        suspects |= {f"reward/{n}": ~x.isfinite() for n, x in zip(self.task.rewards, self.reward_terms)}
        suspects["observations"] = ~self.observations.critic.isfinite().all(1)
        faulty[:] = False
        for name, found in suspects.items():
            self.statistics.add_faults(name, int((found & ~faulty).sum()))
            faulty |= found
        for values in (reward, self.reward_terms.T, *self.observations, self._observed.history):
            values[faulty] = 0.0
        return faulty


def _check_shape(name: str, values: Tensor, shape: tuple[int, int]) -> None:
    if values.shape != shape:
        raise UserError(f"{name} must be {shape}, not {tuple(values.shape)}")


def _streams(seed: int) -> list[int]:
    """Seeds for the episodes, for sensor noise, and for what randomizers draw at set-up."""
    if not 0 <= seed < 2**63:
        raise UserError(f"a seed must be from 0 to 2**63 - 1, not {seed}")
    return np.random.SeedSequence(seed).generate_state(3).tolist()
