"""The learners, by the names that `--algo` takes."""

from footwork.policies.algorithms.base import Learner, Trainer
from footwork.policies.algorithms.distill import Distill
from footwork.policies.algorithms.ppo import PPO
from footwork.policies.algorithms.sac import SAC
from footwork.policies.algorithms.td3 import TD3
from footwork.policies.sb3.learners import SB3PPO, SB3SAC, SB3TD3

LEARNERS: dict[str, type[Learner]] = {"ppo": PPO, "sac": SAC, "td3": TD3, "distill": Distill}
"""footwork's own learners. ALGOS adds those of other libraries."""
ALGOS: dict[str, type[Trainer]] = {**LEARNERS, "sb3-ppo": SB3PPO, "sb3-sac": SB3SAC, "sb3-td3": SB3TD3}
