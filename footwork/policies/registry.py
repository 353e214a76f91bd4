"""The learners, by the names that `--algo` takes."""

from footwork.policies.distill import Distill
from footwork.policies.learner import Learner
from footwork.policies.ppo import PPO
from footwork.policies.sac import SAC
from footwork.policies.td3 import TD3

LEARNERS: dict[str, type[Learner]] = {"ppo": PPO, "sac": SAC, "td3": TD3, "distill": Distill}
