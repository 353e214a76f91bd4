"""The result of a check, with its table and its plot."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from footwork.sim2real.check.sweep import Margin
from footwork.tasks.scenario import Outcome, Range

_TOP = 1.6
"""Of the error's axis, in error limits. Worse trials, and those that ended early, are drawn there."""
_TOO_FAST = "  ! a joint turns faster than its motor can"


@dataclass(frozen=True)
class Check:
    """The result of a sim-to-sim check."""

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
        """Whether the nominal case passes."""
        return self.nominal.failure is None

    @property
    def headline(self) -> str:
        """The verdict in one line."""
        verdict = "passes" if self.passed else f"FAILS: {self.nominal.failure}"
        return f"{self.task} on {self.model}: the nominal case {verdict}"


def table(check: Check) -> str:
    """Format a check for the terminal."""
    lines = [check.headline]
    if check.nominal.error is not None:
        lines.append(f"  {check.error_name}: {check.nominal.error:.1f}; the limit is {check.error_limit:g}")
    if metrics := check.nominal.metrics:
        lines.append("  means: " + ", ".join(f"{name} {x:.3g}" for name, x in metrics.items()))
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
    lines += _gait(check.nominal) + _command_range(check.nominal) + _shoves(check.nominal)
    if not check.margins:
        return "\n".join(lines)
    rows: list[tuple[str, ...]] = [("", "nominal", "trained", "survives", "fails at")]
    first_visual = next((name for name, x in check.margins.items() if x.is_visual), None)
    for name, margin in check.margins.items():
        rows += [("",) * len(rows[0])] * (name == first_visual and len(rows) > 1)
        failures = "; ".join(f"{x.value:g}: {x.failure}" for x in (margin.below, margin.above) if x)
        survived = _span(margin.survived) + " !" * margin.fails_within_training
        rows.append(
            (label(name, margin), f"{margin.nominal:g}", _span(margin.trained), survived, failures or "-")
        )
    lines += [*_aligned(rows), ""]
    lines.append("One condition changes at a time. Where no failure is given, the search went no further.")
    if any(margin.fails_within_training for margin in check.margins.values()):
        lines.append("! The policy fails inside the range that it was trained on.")
    if check.plot:
        lines.append(f"The plot is {check.plot}")
    return "\n".join(lines)


def _gait(nominal: Outcome) -> list[str]:
    where = f"under {_numbers(nominal.gait_command)}" if nominal.gait_command else "in the nominal case"
    title = "gait" if "peak_foot_force_n" in nominal.gait else "joints"
    rows = [
        (name, f"{x:.{3 if x < 10 else 0}f}" + _TOO_FAST * (name == "joint_speed_fraction" and x > 1))
        for name, x in nominal.gait.items()
    ]
    return _aligned([(f"{title}, {where}", ""), *rows]) if rows else []


def _command_range(nominal: Outcome) -> list[str]:
    rows = [
        (
            _numbers(x.command, "5.2f"),
            _numbers(x.actual, "5.2f") if x.actual else "-",
            f"! {x.failure}" if x.failure else "",
        )
        for x in nominal.command_range
    ]
    return _aligned([("command", "mean reached", ""), *rows]) if rows else []


def _shoves(nominal: Outcome) -> list[str]:
    rows = [
        (f"{x.speed_m_s:g}", *("-" if part is None else f"{part:.0%}" for part in (x.standing, x.walking)))
        for x in nominal.shoves
    ]
    return _aligned([("shove, m/s", "survived standing", "walking"), *rows]) if rows else []


def _numbers(values: Sequence[float], style: str = "g") -> str:
    return " ".join(f"{x:z{style}}" for x in values)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table after an empty line."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["", *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]


def label(name: str, margin: Margin) -> str:
    """A condition's name with its unit."""
    return name.replace("_", " ") + (f", {margin.unit}" if margin.unit else "")


def _span(bounds: Range | None) -> str:
    return "{:.3g} to {:.3g}".format(*bounds) if bounds else "-"


def draw(check: Check, kind: str) -> bytes:
    """Plot a check with one panel for each condition. `kind` is png, svg or pdf."""
    from matplotlib.figure import Figure  # slow to import

    columns, width = (3, 11) if len(check.margins) <= 9 else (5, 15)
    rows = math.ceil(len(check.margins) / columns)
    figure = Figure(figsize=(width, 1 + 2.7 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    entries: dict[str, Any] = {}
    for panel, (name, margin) in zip(panels, check.margins.items()):
        _panel(panel, margin, check.error_limit)
        panel.set_xlabel(label(name, margin))
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles))
    for panel in panels[len(check.margins) :]:
        panel.remove()
    figure.suptitle(check.headline, parse_math=False)
    figure.supylabel(check.error_name, fontsize="medium")
    figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=7, frameon=False)
    contents = io.BytesIO()
    figure.savefig(contents, format=kind, dpi=110)
    return contents.getvalue()


def _panel(panel: Any, margin: Margin, limit: float) -> None:
    top = _TOP * limit
    if margin.trained:
        panel.axvspan(*margin.trained, color="tab:blue", alpha=0.15, linewidth=0, label="trained range")
    panel.plot(
        margin.survived, [0, 0], color="tab:green", linewidth=6, solid_capstyle="butt", label="survives"
    )
    panel.axvline(margin.nominal, color="grey", linewidth=1, label="nominal")
    panel.axhline(limit, color="tab:red", linewidth=1, linestyle=":", label="limit")
    for name, style, chosen in (
        ("passed", "o-k", [x for x in margin.points if not x.failure]),
        ("over the limit", "or", [x for x in margin.points if x.failure and x.error is not None]),
        ("fell or broke off", "xr", [x for x in margin.points if x.error is None]),
    ):
        if chosen:
            errors = [top if x.error is None else min(x.error, top) for x in chosen]
            panel.plot([x.value for x in chosen], errors, style, markersize=5, linewidth=1, label=name)
    panel.set_ylim(-0.04 * top, 1.05 * top)
    panel.spines[["top", "right"]].set_visible(False)
