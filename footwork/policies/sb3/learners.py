"""Stable-Baselines3's PPO, SAC and TD3, under our training loop. Defaults are its own, unless noted."""

from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from footwork import summaries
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
from footwork.policies.algorithms.overlap import torch_threads
from footwork.policies.networks.actor import Deployable
from footwork.policies.networks.layers import HiddenSizes
from footwork.tasks.interface import Environment, Spaces

CLIP = 10.0
_ACTIVATIONS = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh, "elu": torch.nn.ELU}


class SB3Settings(Settings):
    """The hyperparameters that Stable-Baselines3's learners share."""

    net_arch: HiddenSizes = (256, 256)
    """The sizes of the hidden layers, of the actor and of the critic."""
    activation: Literal["relu", "tanh", "elu"] = "relu"
    """The activation function."""
    learning_rate: PositiveFloat = 3e-4
    """The learning rate of Adam."""
    gamma: Discount = 0.99
    """The discount factor."""
    batch_size: PositiveInt = 256
    """The minibatch size, in steps."""
    normalize_rewards: bool = False
    """Normalize rewards with VecNormalize. Observations are always normalized."""


class SB3PPOSettings(SB3Settings):
    """The hyperparameters of Stable-Baselines3's PPO."""

    net_arch: HiddenSizes = (64, 64)
    """The sizes of the hidden layers, of the actor and of the critic."""
    activation: Literal["relu", "tanh", "elu"] = "tanh"
    """The activation function."""
    batch_size: PositiveInt = 64
    """The minibatch size, in steps."""
    normalize_rewards: bool = True
    """Normalize rewards with VecNormalize. Observations are always normalized."""
    n_steps: PositiveInt = 256
    """Steps of each environment in a rollout. Eight environments make Stable-Baselines3's usual 2,048."""
    n_epochs: PositiveInt = 10
    """Passes over each rollout."""
    gae_lambda: Fraction = 0.95
    """The lambda of GAE."""
    clip_range: PositiveFloat = 0.2
    """The clip range of the surrogate loss."""
    ent_coef: NonNegativeFloat = 0.0
    """The coefficient of the entropy bonus."""
    vf_coef: NonNegativeFloat = 0.5
    """The coefficient of the value loss."""
    max_grad_norm: PositiveFloat = 0.5
    """The norm to which gradients are clipped."""
    log_std_init: float = 0.0
    """The log of the actions' initial standard deviation."""


class SB3SACSettings(SB3Settings):
    """The hyperparameters of Stable-Baselines3's SAC."""

    buffer_size: PositiveInt = 1_000_000
    """Steps in the replay buffer."""
    learning_starts: PositiveInt = 100
    """Steps collected before learning begins."""
    tau: Fraction = 0.005
    """The Polyak rate of the target networks."""
    gradient_steps: PositiveInt = 1
    """Gradient steps after each step of all the environments."""
    save_buffer: bool = True
    """Put the replay buffer in checkpoints."""


class SB3TD3Settings(SB3SACSettings):
    """The hyperparameters of Stable-Baselines3's TD3."""

    net_arch: HiddenSizes = (400, 300)
    """The sizes of the hidden layers, of the actor and of the critic."""
    learning_rate: PositiveFloat = 1e-3
    """The learning rate of Adam."""
    noise_std: NonNegativeFloat = 0.1
    """The standard deviation of exploration noise, of which Stable-Baselines3 has none by default."""


S = TypeVar("S", bound=SB3Settings)


class SB3Learner(Trainer[S]):
    """Runs a Stable-Baselines3 algorithm under footwork's training loop."""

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

        from footwork.policies.sb3.adapters import SB3VecEnv

        self.settings, self.steps, given = settings, 0, settings.model_dump()
        self.normalizer = VecNormalize(
            SB3VecEnv(env), norm_reward=settings.normalize_rewards, gamma=settings.gamma, clip_obs=CLIP
        )
        ours = {"net_arch", "activation", "log_std_init", "normalize_rewards", "save_buffer", "noise_std"}
        options = {name: value for name, value in given.items() if name not in ours}
        if "noise_std" in given:
            zeros = np.zeros(env.spaces.action)
            options["action_noise"] = NormalActionNoise(zeros, zeros + given["noise_std"])
        with torch_threads(1):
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
        # OpenMP's threads spin between these small operations, and collapse beside any busy process.
        with torch_threads(1):
            self.model.learn(self._iteration_steps, reset_num_timesteps=False, log_interval=None)
        self.steps = self.model.num_timesteps
        return {name.removeprefix("train/"): float(x) for name, x in self.model.logger.name_to_value.items()}

    @torch_threads(1)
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
    """Stable-Baselines3's PPO."""

    Settings, algorithm, description = SB3PPOSettings, "PPO", summaries.LEARNERS["sb3-ppo"]


class SB3SAC(SB3Learner[SB3SACSettings]):
    """Stable-Baselines3's SAC."""

    Settings, algorithm, description = SB3SACSettings, "SAC", summaries.LEARNERS["sb3-sac"]


class SB3TD3(SB3Learner[SB3TD3Settings]):
    """Stable-Baselines3's TD3."""

    Settings, algorithm, description = SB3TD3Settings, "TD3", summaries.LEARNERS["sb3-td3"]
