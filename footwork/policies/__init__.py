"""Networks, and the learners that train them."""

from footwork.policies.actor import Actor
from footwork.policies.learner import GpuPreset, Learner, LearnerSettings
from footwork.policies.ppo import PPO

LEARNERS: dict[str, type[Learner]] = {"ppo": PPO}

__all__ = ["LEARNERS", "Actor", "GpuPreset", "Learner", "LearnerSettings"]
