"""The plots. Each function sends its series and returns the views that show them."""

from collections import Counter
from itertools import groupby
from math import ceil

import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from footwork.formats.recording import AXIS_TITLES, Recording
from footwork.replay import colours
from footwork.replay.canvas import Canvas, entity
from footwork.replay.overlays import foot_force_n

MOST_JOINTS = 5  # in one plot; a longer legend does not fit
STRIDES_S = 1.6  # the width of the plots in which single strides must show
LIVE_S = 8.0  # the width of a live stream's other plots

Line = tuple[str, np.ndarray, colours.Rgb]


def command_plots(canvas: Canvas, recording: Recording) -> list[rrb.View]:
    """Plot each command against what the robot did."""
    views, titles = [], {name: AXIS_TITLES[axis] for axis, name in recording.velocity_commands.items()}
    for i, (name, commanded) in enumerate(recording.commands.items()):
        lines = [
            ("actual", recording.actuals[name], colours.ACTUAL),
            ("commanded", commanded, colours.COMMANDED),
        ]
        views.append(_plot(canvas, entity("/commands", i, name), titles.get(name, name), lines))
    return views


def contact_plot(canvas: Canvas, recording: Recording) -> rrb.View | None:
    """Plot the feet's contact forces."""
    lines = _lines(dict(zip(recording.foot_names, foot_force_n(recording).T)))
    return _plot(canvas, "/contacts", "Foot forces (N)", lines, STRIDES_S) if lines else None


def reward_plot(canvas: Canvas, recording: Recording) -> rrb.View | None:
    """Plot the reward terms."""
    # The largest come first, since a long legend has to be scrolled.
    terms = list(recording.rewards.items())
    if not canvas.live:  # whose order must be the same in every chunk
        terms.sort(key=lambda term: -np.abs(np.nan_to_num(term[1])).mean())
    lines = _lines(dict(terms))
    return _plot(canvas, "/rewards", "Reward terms", lines) if lines else None


def residual_plots(canvas: Canvas, recording: Recording) -> list[rrb.View]:
    """Plot a base policy's action, and the residual that was added to it."""
    if recording.base_action is None:
        return []
    parts = {"Base": recording.base_action, "Residual": recording.joint_target - recording.base_action}
    lines = {name: _lines(dict(zip(recording.joint_names, x.T))) for name, x in parts.items()}
    return [_plot(canvas, f"/{name.lower()}", f"{name} action (rad)", x) for name, x in lines.items()]


def limb_tabs(canvas: Canvas, recording: Recording) -> rrb.Container | None:
    """Plot each limb's joint positions against their targets, beside their torques."""
    pages = []
    for i, (limb, joints) in enumerate(limbs(recording.joint_names)):
        positions: list[Line] = []
        torques: list[Line] = []
        for k, joint in enumerate(joints):
            name, colour = recording.joint_names[joint].removesuffix("_joint"), colours.series(k)
            # Under one name, the two share an entry in the legend.
            positions.append((name, recording.joint_pos[:, joint], colour))
            positions.append((name, recording.joint_target[:, joint], colours.dimmed(colour)))
            torques.append((name, recording.joint_torque[:, joint], colour))
        left = _plot(canvas, entity("/joints", i, limb), "Positions, dim targets (rad)", positions, STRIDES_S)
        right = _plot(canvas, entity("/torques", i, limb), "Torques (N m)", torques, STRIDES_S)
        pages.append(rrb.Horizontal(left, right, name=limb))
    return rrb.Tabs(*pages) if pages else None


def pose_tabs(canvas: Canvas, recording: Recording) -> rrb.Container | None:
    """Plot each limb's joint positions alone."""
    pages = []
    for i, (limb, joints) in enumerate(limbs(recording.joint_names)):
        series = {recording.joint_names[j].removesuffix("_joint"): recording.joint_pos[:, j] for j in joints}
        pages.append(_plot(canvas, entity("/joints", i, limb), limb, _lines(series), 2 * STRIDES_S))
    return rrb.Tabs(*pages) if pages else None


def limbs(joint_names: tuple[str, ...]) -> list[tuple[str, list[int]]]:
    """Group neighbouring joints whose names begin with the same word, and give each group a title."""
    joints = list(range(len(joint_names)))
    runs = [list(run) for _, run in groupby(joints, lambda j: joint_names[j].split("_")[0])]
    if len(joints) <= MOST_JOINTS or 2 * len(runs) > len(joints):  # the names do not tell limbs apart
        runs = [joints]
    groups = [
        part.tolist() for run in runs if run for part in np.array_split(run, ceil(len(run) / MOST_JOINTS))
    ]
    words = [joint_names[group[0]].split("_") for group in groups]
    uses = Counter(first[0] for first in words)
    titles = [" ".join(first[: 1 if uses[first[0]] == 1 else 2]) for first in words]
    return list(zip(titles if len(groups) > 1 else ["Joints"], groups))


def _lines(series: dict[str, np.ndarray]) -> list[Line]:
    return [(name, values, colours.series(i)) for i, (name, values) in enumerate(series.items())]


def _plot(canvas: Canvas, path: str, title: str, lines: list[Line], span_s: float | None = None) -> rrb.View:
    """A plot of the whole recording, or of `span_s` about the time cursor."""
    for i, (name, values, colour) in enumerate(lines):
        line = entity(path, i, name)
        canvas.moving(line, rr.Scalars.columns(scalars=values))
        if canvas.first_chunk:
            style = rr.SeriesLines(names=[name], colors=colour, widths=1.25, aggregation_policy="off")
            canvas.fixed(line, style)
    if not canvas.first_chunk:
        return rrb.TimeSeriesView(origin=path)
    if canvas.live:
        span_s = span_s or LIVE_S
        start, end = (rrb.TimeRangeBoundary.cursor_relative(seconds=x * span_s) for x in (-1, 0.35))
    elif span_s is None:  # with room on the right for the legend
        whole_s = max(float(canvas.time_s[-1]), 0.1)
        start, end = (rrb.TimeRangeBoundary.absolute(seconds=x * whole_s) for x in (0, 1.35))
    else:
        start, end = (rrb.TimeRangeBoundary.cursor_relative(seconds=x * span_s) for x in (-0.45, 0.55))
    return rrb.TimeSeriesView(
        origin=path,
        name=title,
        axis_x=rrb.TimeAxis(view_range=rr.TimeRange(start=start, end=end)),
        axis_y=None if canvas.live else rrb.ScalarAxis(range=_range(np.array([x for _, x, _ in lines]))),
        plot_legend=rrb.Corner2D.RightTop,
    )


def _range(values: np.ndarray) -> tuple[float, float]:
    """Return a fixed y range, so that a scrolling plot holds still. It ignores the rare spikes."""
    low, high = np.percentile(np.nan_to_num(values, posinf=0, neginf=0), [0.5, 99.5], axis=1)
    margin = 0.12 * (high.max() - low.min()) or 1.0
    return float(low.min() - margin), float(high.max() + margin)
