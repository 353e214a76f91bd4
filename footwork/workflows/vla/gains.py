"""What a fine-tuning gained: the scores before and after it on the same episodes, and the verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from footwork.errors import UserError
from footwork.sim2real.intervals import Estimate, Scores, estimates, paired_differences

UNSEEN_SEEDS = 2**32
"""Added to the run's seed for its scores, far from any that trainings or demonstrations are likely to use."""


@dataclass(frozen=True)
class Finetuned:
    """The result of `finetune`."""

    folder: Path
    policy: Path
    """The residual, or the new base file."""
    steps: int
    seconds: float
    """The duration of the training and the export, without the scoring."""
    episodes: int
    before: Estimate | None
    """The base's success rate."""
    after: Estimate | None
    """The success rate of the exported file, on the same episodes."""
    gain: Estimate | None = None
    """The difference between the two, paired by episode. Both are None where nothing defines success."""
    return_gain: Estimate | None = None
    """The same difference for the episodes' returns."""
    judged_by: str = "success rate"
    """Or `return`, for a task without a `success`."""
    method: str = "residual"
    more: Mapping[str, "Finetuned"] = field(default_factory=dict)
    """The scores on each of `more_tasks`."""

    @property
    def helped(self) -> bool | None:
        """Whether the gain's 95% interval lies above zero. None if nothing was scored."""
        gain = self.return_gain if self.judged_by == "return" else self.gain
        return None if gain is None else bool(gain.interval and gain.interval[0] > 0)

    @property
    def verdict(self) -> str:
        """Whether the fine-tuning helped, in a sentence or two."""
        by_return, is_residual = self.judged_by == "return", self.method == "residual"
        what = "residual" if is_residual else "fine-tuning"
        gentler = "--residual.bound" if is_residual else f"--{self.method}.learning-rate"
        if (gain := self.return_gain if by_return else self.gain) is None or gain.interval is None:
            return f"Too few episodes were scored to tell whether the {what} helped."
        mean, low, high = (
            f"{x:+.3g}" if by_return else f"{100 * x:+.1f}" for x in (gain.mean, *gain.interval)
        )
        change = f"the {self.judged_by} changed by {mean}{'' if by_return else ' points'}"
        change += f" (95% interval {low} to {high}, over {self.episodes} paired episodes)"
        if self.helped:
            return f"The {what} helped: {change}."
        if gain.interval[1] < 0:
            return f"The {what} made the base worse: {change}. Use the base alone, or lower {gentler}."
        longer = "--dagger.updates" if self.method == "dagger" else "--steps"  # it may simulate no steps
        return f"The {what} did not help measurably: {change}. Try more {longer}, or another {gentler}."


def check_episodes(episodes: int) -> None:
    """Refuse a negative number of episodes to score, before any training."""
    if episodes < 0:
        raise UserError(f"episodes must be at least 0, not {episodes}")


def scoring_seed(seed: int) -> int:
    """The seed of the episodes on which a run with this seed is scored."""
    return (seed + UNSEEN_SEEDS) % 2**63


def compared(run: Finetuned, scores: Sequence[Scores], has_success: bool) -> Finetuned:
    """A run's result with the scores before and after it, if there are any."""
    before, after = (estimates(x).get("success_rate") for x in scores or [{}, {}])
    gains = paired_differences(scores[1], scores[0]) if scores else {}
    judged_by = "success rate" if has_success else "return"
    return replace(
        run,
        before=before,
        after=after,
        gain=gains.get("success_rate"),
        return_gain=gains.get("return"),
        judged_by=judged_by,
    )
