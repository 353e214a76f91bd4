"""The learners, by the names that `--algo` takes."""

from footwork.errors import UserError
from footwork.policies.algorithms.base import Learner, Trainer
from footwork.policies.algorithms.distill import Distill
from footwork.policies.algorithms.guided import GuidedPPO
from footwork.policies.algorithms.pixels import GuidedPixelPPO, PixelPPO
from footwork.policies.algorithms.ppo import PPO
from footwork.policies.algorithms.sac import SAC
from footwork.policies.algorithms.td3 import TD3
from footwork.policies.sb3.learners import SB3PPO, SB3SAC, SB3TD3

LEARNERS: dict[str, type[Learner]] = {"ppo": PPO, "sac": SAC, "td3": TD3, "distill": Distill}
"""footwork's own learners. ALGOS adds those of other libraries."""
ALGOS: dict[str, type[Trainer]] = {**LEARNERS, "sb3-ppo": SB3PPO, "sb3-sac": SB3SAC, "sb3-td3": SB3TD3}


def learner_for(algo: str, *, pixels: bool = False, guided: bool = False) -> type[Trainer]:
    """Return the learner of this name, or its variant that learns from pixels, with a guide, or both."""
    if not (pixels or guided):
        return ALGOS[algo]
    if algo != "ppo":
        raise UserError(f"{algo} cannot learn {'from pixels' if pixels else 'with a guide'}; use --algo ppo")
    return GuidedPixelPPO if pixels and guided else PixelPPO if pixels else GuidedPPO
