"""Teacher-student distillation: a teacher with privileged observations, then a student with the sensors."""

from functools import partial
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Generator, Tensor

from footwork import summaries
from footwork.errors import UserError
from footwork.policies.algorithms.base import Fraction, GpuPreset, Learner, LearnerSettings, State
from footwork.policies.algorithms.optimizer import Optimizer
from footwork.policies.algorithms.overlap import torch_threads
from footwork.policies.algorithms.ppo import NOMINAL_STD, PPO, SHARD_STEPS, PPOSettings
from footwork.policies.networks.actor import Actor
from footwork.policies.networks.backward import Gradients, through_actor
from footwork.policies.networks.layers import NetworkSettings
from footwork.policies.networks.symmetry import Layout
from footwork.tasks.interface import Environment, Observations, Spaces, Step, Symmetry


class StudentNetworkSettings(NetworkSettings):
    """The student's architecture, which is recurrent by default."""

    kind: Literal["mlp", "gru"] = "gru"
    """Whether the student is recurrent (gru), and so can infer what the teacher sees, or not (mlp)."""


class DistillSettings(LearnerSettings):
    """The hyperparameters of teacher-student distillation."""

    network: StudentNetworkSettings = StudentNetworkSettings()
    """The student's architecture."""
    teacher: PPOSettings = PPOSettings()
    """The teacher's hyperparameters."""
    teacher_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.7
    """The fraction of all steps that trains the teacher."""
    horizon: PositiveInt = 16
    """Steps that each environment takes in one of the student's iterations."""
    epochs: PositiveInt = 2
    """The student's passes over each rollout."""
    minibatch: PositiveInt = 2048
    """The student's minibatch size, in steps."""
    learning_rate: PositiveFloat = 2e-3
    """The student's initial learning rate."""
    std: Fraction = 0.05
    """The standard deviation of noise on the student's actions, so that it also learns to recover."""


class Privileged:
    """An environment wrapper that gives the critic's privileged observations to the actor too."""

    def __init__(self, env: Environment) -> None:
        self.env, self.num_envs, self.device = env, env.num_envs, env.device
        spaces, mirrors = env.spaces, env.spaces.symmetry
        symmetry = Symmetry(mirrors.critic, mirrors.critic, mirrors.action) if mirrors else None
        self.spaces = Spaces(spaces.critic, spaces.critic, spaces.action, symmetry)

    @property
    def observations(self) -> Observations:
        """The current observations."""
        return as_privileged(self.env.observations)

    def step(self, action: Tensor) -> Step:
        """Step the wrapped environment."""
        step = self.env.step(action)
        return step._replace(observations=as_privileged(step.observations), final=as_privileged(step.final))


def as_privileged(observations: Observations) -> Observations:
    """Replace the actor's observation with the critic's."""
    return Observations(observations.critic, observations.critic)


class Distill(Learner[DistillSettings]):
    """Trains a teacher with PPO, then the student, `actor`, by DAgger: it acts, and the teacher labels."""

    Settings = DistillSettings
    description = summaries.LEARNERS["distill"]
    gpu_preset = GpuPreset(
        {
            "teacher": PPO.gpu_preset.settings,
            "network": {"hidden_sizes": (512, 256, 128), "gru_size": 256, "activation": "elu"},
            "horizon": 24,
            "minibatch": 24576,
            "learning_rate": 1e-3,
        },
        envs=PPO.gpu_preset.envs,
        steps=150_000_000,
    )

    @classmethod
    def build_actor(cls, settings: DistillSettings, layout: Layout, generator: Generator) -> Actor:
        return Actor(layout, settings.network, generator, gain=settings.teacher.initial_std / NOMINAL_STD)

    def _build(self) -> None:
        s, spaces = self.settings, self.env.spaces
        self.teacher = PPO(
            Privileged(self.env),
            s.teacher.model_copy(update={"symmetry": s.symmetry and s.teacher.symmetry}),
            total_steps=round(s.teacher_fraction * self.total_steps),
            seed=self.derive_seed(2),
            device=self.device,
        )
        self.optimizer = Optimizer(self.actor, max_norm=1.0)
        shape = (s.horizon, self.env.num_envs)
        self.actor_obs = self.zeros(*shape, spaces.actor)
        self.teacher_actions = self.zeros(*shape, spaces.action)
        self.rewards, self.ended = self.zeros(*shape), self.zeros(*shape, dtype=torch.bool)

    def _tensors(self) -> State:
        return super()._tensors() | {"optimizer": self.optimizer.tensors()}

    def state_dict(self) -> State:
        state = super().state_dict() | {"teacher": self.teacher.state_dict()}
        state["actor"]["taught"] = self.steps > self.teacher.steps
        return state

    @classmethod
    def restore_actor(cls, settings: DistillSettings, spaces: Spaces, state: State) -> Actor:
        if not state["actor"].get("taught"):
            raise UserError(
                "only the teacher has been trained so far; resume the run, with more --steps if it has ended"
            )
        return super().restore_actor(settings, spaces, state)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.teacher.load_state_dict(state.get("teacher", {}))

    def value(self, observations: Observations) -> Tensor:
        return self.teacher.value(observations)

    def iterate(self) -> dict[str, float]:
        # Once the student has begun, the teacher stays as it is, also if the run is resumed for longer.
        if self.steps > self.teacher.steps or self.steps >= self.teacher.total_steps:
            return super().iterate()
        metrics = self.teacher.iterate()
        self.steps = self.teacher.steps
        with torch_threads(1):
            self.actor.normalizer.update(self.observe().actor)
        return metrics

    def _collect(self) -> None:
        teacher, noise = self.teacher, self.settings.std * self.noise(*self.teacher_actions.shape)
        self.first_memory, observations = self.memory, self.observe()
        for t in range(self.settings.horizon):
            self.actor_obs[t] = observations.actor
            self.teacher_actions[t], teacher_memory = teacher.actor(observations.critic, teacher.memory)
            action, memory = self.actor(self.actor_obs[t], self.memory)
            step = self.act(action + noise[t], memory)
            self.rewards[t], self.ended[t] = step.reward, step.terminated | step.truncated
            teacher.memory = teacher_memory.masked_fill(self.ended[t, :, None], 0)
            observations = step.observations

    def _learn(self) -> dict[str, Tensor | float]:
        s = self.settings
        rate, errors = s.learning_rate * self.decay(start=self.teacher.steps), []
        normalized = self.actor.normalizer(self.actor_obs).to(self.dtype)
        rollout = [normalized, self.teacher_actions.clamp(-1, 1), self.ended]
        batches = self.minibatches(rollout, self.first_memory, s.minibatch, s.epochs)
        for batch in batches:
            jobs = [
                partial(self._imitate, batch[1].numel(), *shard) for shard in self.shards(batch, SHARD_STEPS)
            ]
            gradients, parts = zip(*self.workers.run("gradients", jobs))
            self.optimizer.step(gradients, rate)
            errors.append(torch.stack(parts).sum())
        self.actor.normalizer.update(self.actor_obs)
        return {
            "reward": self.rewards.mean(),
            "action_error": torch.stack(errors).mean().sqrt(),
            "learning_rate": rate,
            "skipped_updates": self.optimizer.skipped + self.teacher.optimizer.skipped,
        }

    @torch.no_grad()
    def _imitate(self, count: int, *shard: Tensor) -> tuple[Gradients, Tensor]:
        """A shard's part of the mean squared error of `count` numbers, after that part's gradient."""
        actor_obs, teacher_actions, ended, memory = shard
        actions, backward = through_actor(self.actor, actor_obs, memory, ended)
        error = actions - teacher_actions.flatten(0, 1)
        return backward(error * (2 / count)), error.square().sum() / count
