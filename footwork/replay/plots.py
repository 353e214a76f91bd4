"""The plots. Each function sends its series and returns the views that show them."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from math import ceil

import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from footwork.formats.recording import AXIS_TITLES, Recording
from footwork.replay import colours
from footwork.replay.canvas import Canvas, entity, scalars
from footwork.replay.ground import onto_ground
from footwork.replay.overlays import foot_force_n

MOST_JOINTS = 5  # in one plot; a longer legend does not fit
STRIDES_S = 1.6  # the width of the plots in which single strides must show
LIMIT_STEPS = 10  # between the points of a limit's line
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
    lines = _foot_lines(recording, foot_force_n(recording))
    return _plot(canvas, "/contacts", "Forces (N)", lines, STRIDES_S) if lines else None


def foot_height_plot(canvas: Canvas, recording: Recording) -> rrb.View | None:
    """Plot each sole's height above the ground that is under it."""
    if not recording.feet or recording.scene.ground is None:
        return None
    feet_w = recording.body_pos_w[:, recording.feet]
    heights_m = (feet_w - onto_ground(recording.scene.ground, feet_w))[..., 2] - recording.foot_height_m
    return _plot(canvas, "/heights", "Foot heights (cm)", _foot_lines(recording, 100 * heights_m), STRIDES_S)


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
    """Plot each limb's joint positions with their targets, and its speeds and torques with their limits."""
    pages = []
    for i, (limb, joints) in enumerate(limbs(recording.joint_names)):
        # Under one name, a position and its target share an entry in the legend.
        positions = _joint_lines(recording, joints, recording.joint_pos)
        targets = [
            (name, x, colours.dimmed(c))
            for name, x, c in _joint_lines(recording, joints, recording.joint_target)
        ]
        lines = [line for pair in zip(positions, targets) for line in pair]
        left = _plot(canvas, entity("/joints", i, limb), "Positions (rad)", lines, STRIDES_S)
        torques = _joint_lines(recording, joints, recording.joint_torque)
        limits = None if recording.effort_limit is None else np.take(recording.effort_limit, joints)
        right = _plot(canvas, entity("/torques", i, limb), "Torques (N m)", torques, STRIDES_S, limits, False)
        speeds = _speed_plot(canvas, recording, entity("/speeds", i, limb), joints, STRIDES_S)
        pages.append(rrb.Horizontal(left, speeds, right, column_shares=[1.15, 1, 1], name=limb))
    return rrb.Tabs(*pages) if pages else None


def pose_tabs(canvas: Canvas, recording: Recording) -> rrb.Container | None:
    """Plot each limb's joint positions and speeds, which is all that a motion clip has."""
    pages = []
    for i, (limb, joints) in enumerate(limbs(recording.joint_names)):
        lines = _joint_lines(recording, joints, recording.joint_pos)
        positions = _plot(canvas, entity("/joints", i, limb), "Positions (rad)", lines, 2 * STRIDES_S)
        speeds = _speed_plot(canvas, recording, entity("/speeds", i, limb), joints, 2 * STRIDES_S)
        pages.append(rrb.Vertical(positions, speeds, name=limb))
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


def _short(names: Sequence[str]) -> list[str]:
    """Drop the words that all the names begin or end with, since a legend covers its plot."""
    words = [name.removesuffix("_joint").split("_") for name in names]
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        while len(words) > 1 and min(map(len, words)) > 1 and len({name[end] for name in words}) == 1:
            words = [name[rest] for name in words]
    return ["_".join(name) for name in words]


def _foot_lines(recording: Recording, values: np.ndarray) -> list[Line]:
    return [
        (name, x, colours.series(i))
        for i, (name, x) in enumerate(zip(_short(recording.foot_names), values.T))
    ]


def _joint_lines(recording: Recording, joints: list[int], values: np.ndarray) -> list[Line]:
    names = _short([recording.joint_names[joint] for joint in joints])
    return [(name, values[:, joint], colours.series(i)) for i, (name, joint) in enumerate(zip(names, joints))]


def _speed_plot(
    canvas: Canvas, recording: Recording, path: str, joints: list[int], span_s: float
) -> rrb.View:
    speeds = recording.joint_vel
    if speeds is None:  # a clip, or an older recording
        speeds = np.diff(recording.joint_pos, axis=0, prepend=np.nan) / recording.control_dt
        speeds[recording.episode_start] = np.nan
    limits = None if recording.velocity_limit is None else np.take(recording.velocity_limit, joints)
    return _plot(
        canvas, path, "Speeds (rad/s)", _joint_lines(recording, joints, speeds), span_s, limits, False
    )


def _draw_limits(canvas: Canvas, path: str, lines: list[Line], limits: np.ndarray) -> np.ndarray:
    """Draw a level line at plus and minus each line's limit, and return those levels."""
    owners = {limit: np.flatnonzero(limits == limit) for limit in np.unique(limits) if 0 < limit < np.inf}
    levels = np.array([sign * limit for limit in owners for sign in (1, -1)])
    if not owners:
        return levels
    if canvas.first_chunk:
        names = ["limit of " + ", ".join(lines[i][0] for i in ids) for ids in owners.values()]
        paints = [lines[ids[0]][2] if len(ids) == 1 else colours.LIMIT for ids in owners.values()]
        rgb = np.repeat(np.array(paints, np.uint8), 2, axis=0)
        canvas.fixed(path, rr.SeriesLines(names=np.repeat(names, 2).tolist(), colors=rgb, widths=0.75))
    # A plot draws only between the points near its view, so a level line needs one now and then.
    steps = np.unique(np.r_[0 : len(canvas.time_s) : LIMIT_STEPS, len(canvas.time_s) - 1])
    canvas.moving(path, rr.Scalars.columns(scalars=np.tile(levels, (len(steps), 1))), steps)
    return levels


def _plot(
    canvas: Canvas,
    path: str,
    title: str,
    lines: list[Line],
    span_s: float | None = None,
    limits: np.ndarray | None = None,
    legend: bool = True,
) -> rrb.View:
    """A plot of the whole recording, or of `span_s` about the time cursor. `limits` has one for each line."""
    for i, (name, values, colour) in enumerate(lines):
        line = entity(path, i, name)
        canvas.moving(line, scalars(values))
        if canvas.first_chunk:
            style = rr.SeriesLines(names=[name], colors=colour, widths=1.25, aggregation_policy="off")
            canvas.fixed(line, style)
    levels = np.zeros(0) if limits is None else _draw_limits(canvas, f"{path}/limits", lines, limits)
    if not canvas.first_chunk:
        return rrb.TimeSeriesView(origin=path)
    if levels.size:  # a small plot has no room for the numbers on its axis
        title = title.replace("(", f"(±{levels.max():.3g} ")
    if canvas.live:
        span_s = span_s or LIVE_S
        start, end = (rrb.TimeRangeBoundary.cursor_relative(seconds=x * span_s) for x in (-1, 0.45 * legend))
    elif span_s is None:  # with room on the right for the legend
        whole_s = max(float(canvas.time_s[-1]), 0.1)
        start, end = (rrb.TimeRangeBoundary.absolute(seconds=x * whole_s) for x in (0, 1.5))
    else:
        start, end = (rrb.TimeRangeBoundary.cursor_relative(seconds=x * span_s) for x in (-0.45, 0.55))
    return rrb.TimeSeriesView(
        origin=path,
        name=title,
        axis_x=rrb.TimeAxis(view_range=rr.TimeRange(start=start, end=end)),
        axis_y=None if canvas.live else rrb.ScalarAxis(range=_range([x for _, x, _ in lines], levels)),
        plot_legend=rrb.PlotLegend(rrb.Corner2D.RightTop, visible=legend),
    )


def _range(values: list[np.ndarray], levels: np.ndarray) -> tuple[float, float]:
    """Return a fixed y range, so that a scrolling plot holds still. It ignores the rare spikes."""
    low, high = np.percentile(np.nan_to_num(values, posinf=0, neginf=0), [0.5, 99.5], axis=1)
    low, high = np.r_[low, levels], np.r_[high, levels]
    margin = 0.12 * (high.max() - low.min()) or 1.0
    return float(low.min() - margin), float(high.max() + margin)
