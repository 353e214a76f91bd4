"""What SAC and TD3 share: replay, reward scaling and the critics' update."""

import copy
from abc import abstractmethod
from typing import Annotated, Literal, TypeVar

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from footwork.errors import UserError
from footwork.policies import distributed
from footwork.policies.algorithms.base import Discount, Learner, OverlapSettings, State, tensors_of
from footwork.policies.algorithms.buffer import ReplayBuffer, n_step
from footwork.policies.algorithms.optimizer import Optimizer, flatten
from footwork.policies.networks.actor import Normalizer
from footwork.policies.networks.critics import VALUE_RANGE, Critics
from footwork.policies.networks.layers import HiddenSizes
from footwork.tasks.interface import Observations, Step

# The largest return met lands here, which leaves room for a policy that does better.
SCALED_PEAK = 0.8 * VALUE_RANGE
# Per step. Without it, one freak reward would squeeze all values into one atom for good.
PEAK_DECAY = 0.999


class OffPolicySettings(OverlapSettings):
    critic_hidden_sizes: HiddenSizes = (256, 128)
    """Each critic's hidden layers."""
    atoms: Annotated[int, Field(ge=2)] = 51
    """Points in a critic's distribution over returns."""
    q_reduction: Literal["mean", "min"] = "mean"
    """Trust the average of the two critics, or the lower one."""
    horizon: PositiveInt = 4
    """Steps that each environment takes in one iteration."""
    batch: PositiveInt = 1024
    """Steps in one gradient step."""
    replay_ratio: PositiveFloat = 6.0
    """Steps replayed for each step collected. The time spent learning is proportional to it."""
    policy_delay: PositiveInt = 2
    """Critic updates for each actor update."""
    critic_warmup: NonNegativeInt = 0
    """Critic updates before the actor's first, so that a good start is not lost to ignorant critics."""
    gamma: Discount = 0.97
    """The discount per step."""
    n_step: PositiveInt = 3
    """Rewards summed before the critic's estimate takes over."""
    tau: Annotated[float, Field(gt=0, le=1)] = 0.1
    """How far the target critics move towards the critics at each update."""
    learning_rate: PositiveFloat = 1e-3
    """AdamW's first step size."""
    weight_decay: NonNegativeFloat = 0.001
    """AdamW's weight decay."""
    smoothness: NonNegativeFloat = 0.0
    """Weight of a cost on how much the actor's action changes from one observation to the next. Unlike such
    a reward, it does not charge for exploration noise."""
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

S = TypeVar("S", bound=OffPolicySettings)


class OffPolicy(Learner[S]):
    """Subclasses say how the actor's outputs become actions, and what it gains beside the critics' value."""

    @abstractmethod
    def _explore(self, output: Tensor) -> Tensor:
        """The action to try in the environment."""

    @abstractmethod
    def _next_action(self, output: Tensor) -> tuple[Tensor, Tensor | float]:
        """The action whose value the critics bootstrap, and a bonus on that value."""

    @abstractmethod
    def _proposal(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """The action whose value the actor raises, and the rest of the actor's loss."""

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
        self.critic_optimizer, self.actor_optimizer = (
            Optimizer(*modules, betas=(0.9, 0.95), weight_decay=s.weight_decay)
            for modules in ([self.critics], [self.actor, *self._build_exploration()])
        )
        self.updates = torch.zeros((), dtype=torch.long)
        self.running_return, self.peak_return = self.zeros(envs), self.zeros()
        self.collected: list[dict[str, Tensor]] = []
        """Steps on their way to the buffer, which must not change while it is learned from."""

    def iterate(self) -> dict[str, float]:
        metrics = super().iterate()
        exploration = self._exploration_metrics() if "critic_loss" in metrics else {}
        return metrics | {name: float(value) for name, value in exploration.items()}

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
        return SCALED_PEAK / self.peak_return.clamp(min=1e-8)

    @torch.no_grad()
    def value(self, observations: Observations) -> Tensor:
        seen, known = self._fetch(observations)
        action, _ = self.actor(seen, self.zeros(len(seen), self.actor.memory_size))
        return self._worth(self.critic_normalizer(known), action) / self.reward_scale

    def _worth(self, known: Tensor, action: Tensor) -> Tensor:
        return (
            self.critics.distribution(known, action, self.settings.q_reduction == "min") @ self.critics.atoms
        )

    @torch.no_grad()
    def watch(self, action: Tensor) -> None:
        """Take a step with someone else's action, into the buffer."""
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
            # Summed across time-outs, as values are.
            self.running_return.mul_(self.settings.gamma).add_(step["reward"])
            self.peak_return.mul_(PEAK_DECAY).clamp_(min=self.running_return.abs().max())
            self.running_return.masked_fill_(step["terminated"], 0)
        self.collected.clear()

    def _learn(self) -> dict[str, Tensor | float]:
        if self.buffer.filled < self.settings.horizon:  # with overlap, they are only being collected
            return {}
        s, fresh = self.settings, self.buffer.latest(self.settings.horizon)
        self.actor.normalizer.update(self.buffer.read("seen", fresh))
        self.critic_normalizer.update(self.buffer.read("known", fresh))
        distributed.max_(self.peak_return)
        metrics: dict[str, Tensor | float] = {
            "reward": self.buffer.read("reward", fresh).mean(),
            "buffer_share": self.buffer.filled / self.buffer.length,
        }
        if self.buffer.filled < self.needed:
            return metrics

        rate = s.learning_rate * self.decay()
        count = max(1, round(s.replay_ratio * len(fresh) * distributed.count() / s.batch))
        critic_loss, value = torch.stack([self._update(rate) for _ in range(count)]).mean(0)
        return metrics | {
            "critic_loss": critic_loss,
            "value": value / self.reward_scale,
            "reward_scale": self.reward_scale,
            "learning_rate": rate,
            "skipped_updates": self.critic_optimizer.skipped + self.actor_optimizer.skipped,
        }

    def _update(self, rate: float) -> Tensor:
        """One step of the critics, and at times of the actor. Returns the loss and the mean target."""
        s, read = self.settings, self.buffer.read
        window = self.buffer.windows(
            self.span, max(1, s.batch // distributed.count() // self.sequence), self.generator
        )
        rows = window[: self.sequence]
        ended, memory = read("ended", window), read("memory", window[0])

        def seen(column: str, where: Tensor) -> Tensor:
            return self.actor.normalizer(read(column, where)).to(self.dtype)

        def known(column: str, where: Tensor) -> Tensor:
            return self.critic_normalizer(read(column, where.flatten())).to(self.dtype)

        with torch.no_grad():
            rewards, terminated = read("reward", window), read("terminated", window)
            returns, discount, last = n_step(rewards, terminated, ended, s.gamma, s.n_step)
            last_rows, discount = window.gather(0, last).flatten(), discount.flatten()
            later_memory = memory
            if self.actor.gru is not None:
                # The stored memory is an older actor's, so it only starts the sequence.
                memories = self.actor.gru.unroll(seen("seen", window), memory, ended)
                later_memory = memories.take_along_dim(last[..., None], 0).flatten(0, 1)
            action, bonus = self._next_action(self.actor.step(seen("final_seen", last_rows), later_memory)[0])
            later = self.targets.distribution(known("final_known", last_rows), action, s.q_reduction == "min")
            shift = self.reward_scale * returns.flatten() + discount * bonus
            target = self.critics.project(later, shift, discount)

        now = known("known", rows)
        log_probs = self.critics(now, read("action", rows.flatten())).log_softmax(2)
        critic_loss = -(target * log_probs).sum() / len(target)
        self.critic_optimizer.step(critic_loss, rate)
        self.target_weights.lerp_(self.critic_optimizer.weights, s.tau)

        self.updates += 1
        if self.updates % s.policy_delay == 0 and self.updates > s.critic_warmup:
            output = self.actor.unroll(seen("seen", rows), memory, ended[: self.sequence])
            action, other_loss = self._proposal(output.flatten(0, 1))
            if s.smoothness:
                flat, size = rows.flatten(), action.shape[1]
                following, _ = self.actor.step(seen("final_seen", flat), read("memory", flat))
                change = following[:, :size].tanh() - output.flatten(0, 1)[:, :size].tanh()
                other_loss = other_loss + s.smoothness * change.square().sum(1).mean()
            self.actor_optimizer.step(other_loss - self._worth(now, action).mean(), rate)
        return torch.stack([critic_loss.detach(), target.mean(0) @ self.critics.atoms])


def transition(observations: Observations, memory: Tensor, action: Tensor, step: Step) -> dict[str, Tensor]:
    """The buffer's columns. `seen` is the actor's observation, and `known` the critics'."""
    return {
        "seen": observations.actor,
        "known": observations.critic,
        "memory": memory,
        "action": action,
        "reward": step.reward,
        "terminated": step.terminated,
        "ended": step.terminated | step.truncated,
        "final_seen": step.final.actor,
        "final_known": step.final.critic,
    }
