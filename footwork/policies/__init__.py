"""Networks, and the learners that train them."""

from footwork.policies.actor import Actor
from footwork.policies.distill import Distill
from footwork.policies.learner import GpuPreset, Learner, LearnerSettings
from footwork.policies.ppo import PPO
from footwork.policies.sac import SAC
from footwork.policies.td3 import TD3

LEARNERS: dict[str, type[Learner]] = {"ppo": PPO, "sac": SAC, "td3": TD3, "distill": Distill}

__all__ = ["LEARNERS", "Actor", "GpuPreset", "Learner", "LearnerSettings"]
