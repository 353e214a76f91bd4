"""What a review found in a clip."""

from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

from footwork.errors import UserError, unknown

LEVELS = ("error", "warning", "note")
MOST_OF_A_KIND = 4  # in the text; the rest are counted


@dataclass(frozen=True)
class Finding:
    """One fault or remark in a clip's review."""

    level: str
    """An error: the file is likely misread. A warning: the robot cannot do this. A note: it can."""
    kind: str
    text: str
    spans_s: tuple[tuple[float, float], ...] = ()
    """When, from the clip's first frame. Empty if it is about the whole clip."""
    bodies: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.level not in LEVELS:
            raise unknown("level", self.level, LEVELS)
        spans_s = tuple((round(float(start), 4), round(float(end), 4)) for start, end in self.spans_s)
        object.__setattr__(self, "spans_s", spans_s)
        object.__setattr__(self, "bodies", tuple(self.bodies))


@dataclass(frozen=True)
class Review:
    """The result of checking a clip's kinematics against a robot. `str` gives the report."""

    clip: str
    robot: str
    frames: int
    fps: float
    findings: tuple[Finding, ...]
    """The gravest level first, and within a kind the worst first."""

    @property
    def seconds(self) -> float:
        """The clip's duration."""
        return (self.frames - 1) / self.fps

    @property
    def usable(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.level != "error" for finding in self.findings)

    def require_usable(self) -> None:
        """Raise the first error, if there is one."""
        if not self.usable:
            raise UserError(f"{self.clip}: {self.findings[0].text}")

    def to_dict(self) -> dict[str, Any]:
        """Return the review as JSON values."""
        return {"usable": self.usable, "seconds": round(self.seconds, 6)} | asdict(self)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Review":
        """Rebuild a review from `to_dict`'s values."""
        findings = tuple(Finding(**finding) for finding in values["findings"])
        return cls(values["clip"], values["robot"], values["frames"], values["fps"], findings)

    def __str__(self) -> str:
        lines = [
            f"{self.clip} on {self.robot}: {self.seconds:.2f} s, {self.frames} frames at {self.fps:g} fps"
        ]
        for (level, kind), group in groupby(self.findings, lambda finding: (finding.level, finding.kind)):
            texts = [finding.text for finding in group]
            if len(texts) > MOST_OF_A_KIND + 1:
                texts[MOST_OF_A_KIND:] = [f"and {len(texts) - MOST_OF_A_KIND} lesser ones"]
            lines += [f"  {level:<7}  {kind}: {text}" for text in texts]
        if all(finding.level == "note" for finding in self.findings):
            lines.append("  Found nothing that the robot cannot do. Balance and torque are not checked.")
        return "\n".join(lines)
