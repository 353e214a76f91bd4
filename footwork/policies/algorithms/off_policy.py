"""What SAC and TD3 share: the replay buffer, reward scaling and the update of critics and actor."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Annotated, Literal, NamedTuple, TypeVar

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from footwork.errors import UserError
from footwork.policies import distributed
from footwork.policies.algorithms.base import Discount, Learner, OverlapSettings, State, tensors_of
from footwork.policies.algorithms.buffer import (
    ACTOR_OBS,
    CRITIC_OBS,
    NEXT_ACTOR_OBS,
    NEXT_CRITIC_OBS,
    ReplayBuffer,
    n_step,
)
from footwork.policies.algorithms.optimizer import Optimizer, flatten
from footwork.policies.networks.actor import Normalizer
from footwork.policies.networks.backward import Gradients, autograd, through_actor
from footwork.policies.networks.critics import VALUE_RANGE, Critics
from footwork.policies.networks.layers import HiddenSizes
from footwork.tasks.interface import Observations, Step

# Rewards are scaled so that the largest recent return is this, which leaves room for a better policy.
SCALED_PEAK = 0.8 * VALUE_RANGE
# That return's decay per step. Without it, one freak reward would squeeze all values into one atom for good.
PEAK_DECAY = 0.999


class OffPolicySettings(OverlapSettings):
    """The hyperparameters that SAC and TD3 share."""

    critic_hidden_sizes: HiddenSizes = (256, 128)
    """The sizes of each critic's hidden layers."""
    atoms: Annotated[int, Field(ge=2)] = 51
    """The number of atoms in a critic's categorical distribution over returns."""
    q_reduction: Literal["mean", "min"] = "mean"
    """How the two critics are combined: their mean, or their minimum (clipped double Q)."""
    horizon: PositiveInt = 4
    """Steps that each environment takes in one iteration."""
    batch: PositiveInt = 1024
    """The batch size, in steps."""
    replay_ratio: PositiveFloat = 6.0
    """Steps replayed for each step collected. The time spent learning is proportional to it."""
    policy_delay: PositiveInt = 2
    """Critic updates for each actor update."""
    critic_warmup: NonNegativeInt = 0
    """Critic updates before the actor's first, so that a good start is not lost to untrained critics."""
    gamma: Discount = 0.97
    """The discount factor."""
    n_step: PositiveInt = 3
    """The length of n-step returns: rewards summed before the critics' value is bootstrapped."""
    tau: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The Polyak rate: how far the target critics move towards the critics at each update."""
    learning_rate: PositiveFloat = 1e-3
    """The initial learning rate."""
    weight_decay: NonNegativeFloat = 0.001
    """AdamW's weight decay."""
    smoothness: NonNegativeFloat = 0.0
    """Weight of a loss on the action's change between steps. Unlike a reward, it spares exploration noise."""
    sequence: PositiveInt = 8
    """Consecutive steps over which a recurrent actor is trained."""
    warmup: PositiveInt = 12
    """Steps that each environment takes before learning begins."""
    buffer_size: PositiveInt = 262_144
    """Steps in the replay buffer, summed over the environments."""
    save_buffer: bool = True
    """Put the replay buffer in checkpoints. If not, a resumed run refills it before it learns again."""


GPU_SETTINGS = {
    "atoms": 101,
    "horizon": 1,
    "n_step": 1,
    "learning_rate": 3e-4,
    "final_lr_fraction": 1.0,
    "warmup": 10,
    "precision": "bfloat16",
    "save_buffer": False,
    "overlap": True,
}


class Replay(NamedTuple):
    """Sequences drawn from the buffer, one to a column, with their n-step returns."""

    window: Tensor
    """The buffer's rows: those of the sequence, and then those that its last return sums."""
    returns: Tensor
    """Scaled into the critics' value range."""
    discount: Tensor
    """On the value that follows each return."""
    last: Tensor
    """Each return's last step, as an index into the window."""

    def columns(self, part: slice) -> "Replay":
        """Select some of the sequences."""
        return Replay(*(x[:, part] for x in self))


S = TypeVar("S", bound=OffPolicySettings)
T = TypeVar("T")


class OffPolicy(Learner[S]):
    """An off-policy, asymmetric actor-critic with two distributional critics and n-step returns."""

    @abstractmethod
    def _explore(self, output: Tensor) -> Tensor:
        """Turn the actor's output into an exploratory action."""

    @abstractmethod
    def _next_action(self, output: Tensor, noise: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return the action whose value the critics bootstrap, and a bonus on that value."""

    @abstractmethod
    def _proposal(self, output: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the action whose Q value the actor maximizes, and the rest of the actor's loss."""

    @abstractmethod
    def _build_exploration(self) -> list[nn.Module]:
        """Set up exploration, and return the modules that train along with the actor."""

    @abstractmethod
    def _exploration_metrics(self) -> dict[str, Tensor]: ...

    def _build(self) -> None:
        s, envs, observations = self.settings, self.env.num_envs, self.observe()
        self.sequence = s.sequence if self.actor.memory_size else 1
        self.span = self.sequence + s.n_step - 1
        self.needed = max(s.warmup, self.span)
        """Steps of each environment that the buffer must hold for learning to go on."""
        all_envs = envs * distributed.count()
        if s.buffer_size < (least := all_envs * max(self.needed, s.horizon)):
            raise UserError(f"{all_envs:,} environments need a buffer_size of {least:,} or more; raise it")
        flags = self.zeros(envs, dtype=torch.bool)
        blank = Step(observations, self.zeros(envs), flags, flags, observations)
        example = transition(observations, self.memory, self.zeros(envs, self.env.spaces.action), blank)
        self.buffer = ReplayBuffer(s.buffer_size // all_envs, example, self.device)

        self.critics = Critics(
            self.layout, s.critic_hidden_sizes, s.network.activation, s.atoms, self.initializer
        )
        self.critics.to(self.device)
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.target_weights = flatten(list(self.targets.parameters()))
        self.critic_normalizer = Normalizer(self.layout.critic).to(self.device)
        self.critic_normalizer.update(observations.critic)
        exploring = self._build_exploration()
        self._exploration_parameters = [x for module in exploring for x in module.parameters()]
        self.critic_optimizer, self.actor_optimizer = (
            Optimizer(*modules, betas=(0.9, 0.95), weight_decay=s.weight_decay, workers=self.workers)
            for modules in ([self.critics], [self.actor, *exploring])
        )
        self.updates = torch.zeros((), dtype=torch.long)
        self.running_return, self.peak_return = self.zeros(envs), self.zeros()
        self.collected: list[dict[str, Tensor]] = []
        """Steps on their way to the buffer, which must not change while it is learned from."""

    def iterate(self) -> dict[str, float]:
        metrics = super().iterate()
        if "critic_loss" in metrics:
            metrics.update({name: float(value) for name, value in self._exploration_metrics().items()})
        return metrics

    def _tensors(self) -> State:
        return super()._tensors() | {
            "critics": tensors_of(self.critics),
            "targets": tensors_of(self.targets),
            "critic_normalizer": tensors_of(self.critic_normalizer),
            "critic_optimizer": self.critic_optimizer.tensors(),
            "actor_optimizer": self.actor_optimizer.tensors(),
            "updates": self.updates,
            "running_return": self.running_return,
            "peak_return": self.peak_return,
        }

    def state_dict(self) -> State:
        self._hand_over()  # a failure may have cut the collection short
        state = super().state_dict() | {"needed": max(self.needed, self.buffer.filled)}
        return state | {"buffer": self.buffer.state_dict()} if self.settings.save_buffer else state

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.needed = min(max(self.needed, state.get("needed", 0)), self.buffer.length)
        self.buffer.written = 0
        if "buffer" in state:
            self.buffer.load_state_dict(state["buffer"])

    @property
    def reward_scale(self) -> Tensor:
        """The factor that brings returns into the critics' value range."""
        return SCALED_PEAK / self.peak_return.clamp(min=1e-8)

    @torch.no_grad()
    def value(self, observations: Observations) -> Tensor:
        actor_obs, critic_obs = self._fetch(observations)
        action, _ = self.actor(actor_obs, self.zeros(len(actor_obs), self.actor.memory_size))
        return self._q_value(self.critic_normalizer(critic_obs), action) / self.reward_scale

    def _q_value(self, critic_obs: Tensor, action: Tensor) -> Tensor:
        return (
            self.critics.distribution(critic_obs, action, self.settings.q_reduction == "min")
            @ self.critics.atoms
        )

    @torch.no_grad()
    def watch(self, action: Tensor) -> None:
        """Step the environment with a given action, such as a demonstration's, and store the transition."""
        self._take_step(action.to(self.device))
        self._hand_over()

    def _collect(self) -> None:
        for _ in range(self.settings.horizon):
            self._take_step()

    def _take_step(self, given: Tensor | None = None) -> None:
        observations, before = self.observe(), self.memory
        output, memory = self.acting.step(self.acting.normalizer(observations.actor).to(self.dtype), before)
        action = self._explore(output) if given is None else given
        step = self.act(action, memory)
        self.collected.append(transition(observations, before, action, step))

    def _hand_over(self) -> None:
        super()._hand_over()
        for step in self.collected:
            self.buffer.add(step)
            # Summed across truncations, as values are.
            self.running_return.mul_(self.settings.gamma).add_(step["reward"])
            self.peak_return.mul_(PEAK_DECAY).clamp_(min=self.running_return.abs().max())
            self.running_return.masked_fill_(step["terminated"], 0)
        self.collected.clear()

    @torch.no_grad()
    def _learn(self) -> dict[str, Tensor | float]:
        if self.buffer.filled < self.settings.horizon:  # with overlap, they are only being collected
            return {}
        s, fresh = self.settings, self.buffer.latest(self.settings.horizon)
        self.actor.normalizer.update(self.buffer.read(ACTOR_OBS, fresh))
        self.critic_normalizer.update(self.buffer.read(CRITIC_OBS, fresh))
        distributed.max_(self.peak_return)
        metrics: dict[str, Tensor | float] = {
            "reward": self.buffer.read("reward", fresh).mean(),
            "buffer_fraction": self.buffer.filled / self.buffer.length,
        }
        if self.buffer.filled < self.needed:
            return metrics

        rate = s.learning_rate * self.decay()
        count = max(1, round(s.replay_ratio * len(fresh) * distributed.count() / s.batch))
        size = max(1, s.batch // distributed.count() // self.sequence)
        replay = self._draw(count * size)
        batches = [replay.columns(slice(i * size, (i + 1) * size)) for i in range(count)]
        critic_loss, value = torch.stack([self._update(batch, rate) for batch in batches]).mean(0)
        return metrics | {
            "critic_loss": critic_loss,
            "value": value / self.reward_scale,
            "reward_scale": self.reward_scale,
            "learning_rate": rate,
            "skipped_updates": self.critic_optimizer.skipped + self.actor_optimizer.skipped,
        }

    def _draw(self, sequences: int) -> Replay:
        s, window = self.settings, self.buffer.windows(self.span, sequences, self.generator)
        rewards, terminated, ended = (self.buffer.read(x, window) for x in ("reward", "terminated", "ended"))
        returns, discount, last = n_step(rewards, terminated, ended, s.gamma, s.n_step)
        return Replay(window, self.reward_scale * returns, discount, last)

    def _update(self, batch: Replay, rate: float) -> Tensor:
        """Update the critics, and at times the actor. Return the critics' loss and the mean target value."""
        s, steps = self.settings, batch.returns.numel()
        shards = [batch.columns(part) for part in self.workers.shards(steps, batch.returns.shape[1])]

        def over_shards(term: Callable[[Replay, Tensor, int], T]) -> list[T]:
            # Noise is drawn here, so that it does not matter which thread takes a shard, or when.
            size = self.env.spaces.action
            jobs = [partial(term, x, self.noise(x.returns.numel(), size), steps) for x in shards]
            return self.workers.run(term.__name__, jobs)

        gradients, metrics = zip(*over_shards(self._critic_term))
        self.critic_optimizer.step(gradients, rate)
        self.target_weights.lerp_(self.critic_optimizer.weights, s.tau)
        updates = int(self.updates.add_(1))
        if updates % s.policy_delay == 0 and updates > s.critic_warmup:
            self.actor_optimizer.step(chain(*over_shards(self._actor_term)), rate)
        return torch.stack(metrics).sum(0)

    def _target(self, b: Replay, noise: Tensor) -> Tensor:
        """The distribution of the n-step return plus the discounted value that follows."""
        read = self.buffer.read
        last_rows = b.window.gather(0, b.last).flatten()
        discount = b.discount.flatten()
        memory = read("memory", b.window[0])
        if self.actor.gru is not None:
            # The stored hidden state is an older actor's, so it only starts the sequence.
            memories = self.actor.gru.unroll(self._actor_obs(b.window), memory, read("ended", b.window))
            memory = memories.take_along_dim(b.last[..., None], 0).flatten(0, 1)
        next_output, _ = self.actor.step(self._actor_obs(last_rows, NEXT_ACTOR_OBS), memory)
        next_action, bonus = self._next_action(next_output, noise)
        next_obs = self._critic_obs(last_rows, NEXT_CRITIC_OBS)
        next_probs = self.targets.distribution(next_obs, next_action, self.settings.q_reduction == "min")
        return self.critics.project(next_probs, b.returns.flatten() + discount * bonus, discount)

    def _critic_term(self, b: Replay, noise: Tensor, steps: int) -> tuple[Gradients, Tensor]:
        """A shard's gradient of the critics' cross-entropy, and its part of `_update`'s metrics."""
        rows, target = b.window[: self.sequence].flatten(), self._target(b, noise)
        action = self.buffer.read("action", rows)
        gradients, loss = self.critics.cross_entropy(self._critic_obs(rows), action, target, 1 / steps)
        return gradients, torch.stack([loss, target.sum(0) @ self.critics.atoms / steps])

    def _actor_term(self, b: Replay, noise: Tensor, steps: int) -> list[Gradients]:
        """A shard's gradients of the actor's loss, which falls as the Q value of its own action rises."""
        s, read, rows = self.settings, self.buffer.read, b.window[: self.sequence]
        flat, ended = rows.flatten(), read("ended", rows)
        passes = [through_actor(self.actor, self._actor_obs(rows), read("memory", rows[0]), ended)]
        if s.smoothness:
            next_obs = self._actor_obs(flat, NEXT_ACTOR_OBS)[None]
            passes.append(through_actor(self.actor, next_obs, read("memory", flat), ended.view(1, -1)))

        # Autograd covers only the few operations between the actor's outputs and the critics' input.
        with torch.enable_grad():
            outputs = [output.requires_grad_() for output, _ in passes]
            action, regularizer = self._proposal(outputs[0], noise)
            if s.smoothness:
                now, after = (output[:, : action.shape[1]].tanh() for output in outputs)
                regularizer = regularizer + s.smoothness * (after - now).square().sum(1).mean()
            slope = self.critics.action_gradient(self._critic_obs(flat), action, s.q_reduction == "min")
            loss = (len(flat) * regularizer - (slope * action).sum()) / steps
        gradients = autograd(loss, [*outputs, *self._exploration_parameters])
        terms = [backward(gradients.pop(output)) for output, backward in passes]
        return [*terms, gradients] if gradients else terms

    def _actor_obs(self, rows: Tensor, column: str = ACTOR_OBS) -> Tensor:
        return self.actor.normalizer(self.buffer.read(column, rows)).to(self.dtype)

    def _critic_obs(self, rows: Tensor, column: str = CRITIC_OBS) -> Tensor:
        return self.critic_normalizer(self.buffer.read(column, rows)).to(self.dtype)


def transition(observations: Observations, memory: Tensor, action: Tensor, step: Step) -> dict[str, Tensor]:
    """Arrange one step as the replay buffer's columns."""
    return {
        ACTOR_OBS: observations.actor,
        CRITIC_OBS: observations.critic,
        "memory": memory,
        "action": action,
        "reward": step.reward,
        "terminated": step.terminated,
        "ended": step.terminated | step.truncated,
        NEXT_ACTOR_OBS: step.final.actor,
        NEXT_CRITIC_OBS: step.final.critic,
    }
