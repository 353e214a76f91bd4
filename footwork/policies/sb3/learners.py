"""Stable-Baselines3's PPO, SAC and TD3, under our training loop. Defaults are its own, unless noted."""

from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from footwork.errors import UserError
from footwork.formats.settings import Settings
from footwork.policies import distributed
from footwork.policies.algorithms.base import (
    Discount,
    Fraction,
    GpuPreset,
    State,
    Trainer,
    copy_of,
    load_into,
    tensors_of,
)
from footwork.policies.networks.actor import Deployable
from footwork.policies.networks.layers import HiddenSizes
from footwork.tasks.interface import Environment, Spaces

CLIP = 10.0
_ACTIVATIONS = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh, "elu": torch.nn.ELU}


class SB3Settings(Settings):
    net_arch: HiddenSizes = (256, 256)
    """Hidden layers, of the actor and of the critic."""
    activation: Literal["relu", "tanh", "elu"] = "relu"
    learning_rate: PositiveFloat = 3e-4
    gamma: Discount = 0.99
    batch_size: PositiveInt = 256
    normalize_rewards: bool = False
    """By VecNormalize, which always normalizes the observations."""


class SB3PPOSettings(SB3Settings):
    net_arch: HiddenSizes = (64, 64)
    activation: Literal["relu", "tanh", "elu"] = "tanh"
    batch_size: PositiveInt = 64
    normalize_rewards: bool = True
    n_steps: PositiveInt = 256
    """For each environment. Eight of them make Stable-Baselines3's usual rollout of 2,048."""
    n_epochs: PositiveInt = 10
    gae_lambda: Fraction = 0.95
    clip_range: PositiveFloat = 0.2
    ent_coef: NonNegativeFloat = 0.0
    vf_coef: NonNegativeFloat = 0.5
    max_grad_norm: PositiveFloat = 0.5
    log_std_init: float = 0.0


class SB3SACSettings(SB3Settings):
    buffer_size: PositiveInt = 1_000_000
    learning_starts: PositiveInt = 100
    tau: Fraction = 0.005
    gradient_steps: PositiveInt = 1
    """After each step of all the environments."""
    save_buffer: bool = True
    """Put the replay buffer in checkpoints."""


class SB3TD3Settings(SB3SACSettings):
    net_arch: HiddenSizes = (400, 300)
    learning_rate: PositiveFloat = 1e-3
    noise_std: NonNegativeFloat = 0.1
    """Of the exploration, of which Stable-Baselines3 has none by default."""


S = TypeVar("S", bound=SB3Settings)


class SB3Learner(Trainer[S]):
    algorithm: ClassVar[str]
    gpu_preset = GpuPreset({"net_arch": (512, 256, 128), "batch_size": 8192}, envs=4096, steps=100_000_000)

    def __init__(
        self, env: Environment, settings: S, *, total_steps: int, seed: int, device: torch.device
    ) -> None:
        if distributed.count() > 1:
            raise UserError("Stable-Baselines3 trains in one process; leave out torchrun, or use --algo ppo")
        import stable_baselines3
        from stable_baselines3.common.logger import Logger
        from stable_baselines3.common.noise import NormalActionNoise
        from stable_baselines3.common.vec_env import VecNormalize

        from footwork.policies.sb3.adapters import Running

        self.settings, self.steps, given = settings, 0, settings.model_dump()
        self.normalizer = VecNormalize(
            Running(env), norm_reward=settings.normalize_rewards, gamma=settings.gamma, clip_obs=CLIP
        )
        ours = {"net_arch", "activation", "log_std_init", "normalize_rewards", "save_buffer", "noise_std"}
        options = {name: value for name, value in given.items() if name not in ours}
        if "noise_std" in given:
            zeros = np.zeros(env.spaces.action)
            options["action_noise"] = NormalActionNoise(zeros, zeros + given["noise_std"])
        self.model = getattr(stable_baselines3, self.algorithm)(
            "MlpPolicy",
            self.normalizer,
            policy_kwargs=_network(settings),
            seed=seed % 2**32,
            device=device,
            **options,
        )
        self.model.set_logger(Logger(None, []))
        self._iteration_steps = env.num_envs * given.get("n_steps", -(-256 // env.num_envs))

    def iterate(self) -> dict[str, float]:
        self.model.learn(self._iteration_steps, reset_num_timesteps=False, log_interval=None)
        self.steps = self.model.num_timesteps
        return {name.removeprefix("train/"): float(x) for name, x in self.model.logger.name_to_value.items()}

    def state_dict(self) -> State:
        from footwork.policies.sb3 import adapters

        actor = adapters.SB3Actor(self.model.policy)
        actor.normalize_as(self.normalizer)
        state = adapters.state_of(self.model, self.normalizer, getattr(self.settings, "save_buffer", False))
        return {"steps": self.steps, "actor": copy_of(tensors_of(actor)), "model": state}

    def load_state_dict(self, state: State) -> None:
        from footwork.policies.sb3 import adapters

        adapters.restore(self.model, self.normalizer, state["model"])
        self.steps = state["steps"]

    @classmethod
    def restore_actor(cls, settings: S, spaces: Spaces, state: State) -> Deployable:
        import stable_baselines3

        from footwork.policies.sb3.adapters import SB3Actor, boxes

        kind = getattr(stable_baselines3, cls.algorithm).policy_aliases["MlpPolicy"]
        actor = SB3Actor(kind(*boxes(spaces), lambda _: 0.0, **_network(settings)), CLIP)
        load_into({"actor": tensors_of(actor)}, state)
        return actor.requires_grad_(False).eval()


def _network(settings: SB3Settings) -> dict[str, Any]:
    network = {"net_arch": list(settings.net_arch), "activation_fn": _ACTIVATIONS[settings.activation]}
    return network | settings.model_dump(include={"log_std_init"})


class SB3PPO(SB3Learner[SB3PPOSettings]):
    Settings, algorithm, description = SB3PPOSettings, "PPO", "Stable-Baselines3's PPO"


class SB3SAC(SB3Learner[SB3SACSettings]):
    Settings, algorithm, description = SB3SACSettings, "SAC", "Stable-Baselines3's SAC"


class SB3TD3(SB3Learner[SB3TD3Settings]):
    Settings, algorithm, description = SB3TD3Settings, "TD3", "Stable-Baselines3's TD3"
