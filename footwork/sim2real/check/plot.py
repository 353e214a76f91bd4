"""A check as a picture: one panel for each condition."""

import io
import math

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from footwork.sim2real.check.report import Check, label
from footwork.sim2real.check.sweep import Margin

_TOP = 1.6
"""Of the error's axis, in error limits. Worse trials, and those that ended early, are drawn there."""


def draw(check: Check, kind: str) -> bytes:
    """`kind` is png, svg or pdf."""
    rows = math.ceil(len(check.margins) / 3)
    figure = Figure(figsize=(11, 1 + 2.7 * rows), layout="constrained")
    panels = figure.subplots(rows, 3, sharey=True, squeeze=False).ravel()
    entries: dict[str, Artist] = {}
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


def _panel(panel: Axes, margin: Margin, limit: float) -> None:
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
