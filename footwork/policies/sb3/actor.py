"""A Stable-Baselines3 policy as a network that can be exported."""

import torch
from gymnasium.spaces import Box
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor

from footwork.errors import UserError
from footwork.policies.actor import Deployable


class SB3Actor(Deployable):
    """What `predict(deterministic=True)` gives, from -1 to 1, on observations that are not yet normalized."""

    mean: Tensor
    spread: Tensor

    def __init__(self, policy: BasePolicy, clip: float = torch.inf) -> None:
        super().__init__()
        seen, actions = policy.observation_space, policy.action_space
        if not (isinstance(seen, Box) and len(seen.shape) == 1 and isinstance(actions, Box)):
            raise UserError(f"the model is for {seen} and {actions}; only vectors of numbers can be exported")
        if hasattr(policy, "lstm_actor"):
            raise UserError("a recurrent Stable-Baselines3 model cannot be exported; use footwork's own GRU")
        self.policy, self.clip = policy, clip
        self.low, self.high = (torch.tensor(x).float().flatten() for x in (actions.low, actions.high))
        self.register_buffer("mean", torch.zeros(seen.shape))
        self.register_buffer("spread", torch.ones(seen.shape))

    def normalize_as(self, normalizer: VecNormalize) -> None:
        if normalizer.norm_obs:
            moments = normalizer.obs_rms
            if isinstance(moments, dict) or moments.mean.shape != self.mean.shape:
                raise UserError("the VecNormalize is for other observations; give the one that the model had")
            self.mean.copy_(torch.from_numpy(moments.mean))
            self.spread.copy_(torch.from_numpy(moments.var + normalizer.epsilon).sqrt())
            self.clip = normalizer.clip_obs

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        normalized = ((observation - self.mean) / self.spread).clamp(-self.clip, self.clip)
        action = self.policy._predict(normalized, deterministic=True).flatten(1)
        if isinstance(self.policy, ActorCriticPolicy) and not self.policy.squash_output:
            action = 2 * (action - self.low) / (self.high - self.low) - 1
        return action, memory
