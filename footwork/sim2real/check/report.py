"""The result of a check, and its table."""

from dataclasses import dataclass
from pathlib import Path

from footwork.sim2real.check.conditions import Outcome, Range
from footwork.sim2real.check.sweep import Margin


@dataclass(frozen=True)
class Check:
    task: str
    model: str
    seed: int
    trials: int
    error_name: str
    error_limit: float
    nominal: Outcome
    margins: dict[str, Margin]
    """Empty if the nominal case fails."""
    plot: Path | None = None

    @property
    def passed(self) -> bool:
        return self.nominal.failure is None

    @property
    def headline(self) -> str:
        verdict = "passes" if self.passed else f"FAILS: {self.nominal.failure}"
        return f"{self.task} on {self.model}: the nominal case {verdict}"


def table(check: Check) -> str:
    lines = [check.headline]
    if check.nominal.error is not None:
        lines.append(f"  {check.error_name}: {check.nominal.error:.1f}; the limit is {check.error_limit:g}")
    if tracking := check.nominal.tracking:
        speed = max(tracking, key=lambda x: x.speed_error_m_s)
        turn = max(x.turn_error_rad_s for x in tracking)
        command = " ".join(f"{x:.3g}" for x in speed.command)
        lines.append(f"  at most {speed.speed_error_m_s:.3f} m/s off, under {command}, and {turn:.3f} rad/s")
    for x in check.nominal.performances:
        lines.append(
            f"  {x.clip}: {x.finished} of {x.runs} runs finish, and {x.good} keep within every limit"
        )
        if x.finished:
            lines.append(
                f"    mean (worst): bodies {x.body_error_cm:.1f} ({x.worst_body_error_cm:.1f}) cm off; "
                f"the end {x.end_error_m:.2f} ({x.worst_end_error_m:.2f}) m and "
                f"{x.end_error_deg:.1f} ({x.worst_end_error_deg:.1f}) degrees off"
            )
    if not check.margins:
        return "\n".join(lines)
    rows = [("", "nominal", "trained", "survives", "fails at")]
    for name, margin in check.margins.items():
        failures = "; ".join(f"{x.value:g}: {x.failure}" for x in (margin.below, margin.above) if x)
        survived = _span(margin.survived) + " !" * margin.fails_within_training
        rows.append(
            (label(name, margin), f"{margin.nominal:g}", _span(margin.trained), survived, failures or "-")
        )
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines += ["", *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), ""]
    lines.append("One condition changes at a time. Where no failure is given, the search went no further.")
    if any(margin.fails_within_training for margin in check.margins.values()):
        lines.append("! The policy fails inside the range that it was trained on.")
    if check.plot:
        lines.append(f"The plot is {check.plot}")
    return "\n".join(lines)


def label(name: str, margin: Margin) -> str:
    return name.replace("_", " ") + (f", {margin.unit}" if margin.unit else "")


def _span(bounds: Range | None) -> str:
    return "{:.3g} to {:.3g}".format(*bounds) if bounds else "-"
