"""Draws everything, and arranges the views."""

import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from footwork.formats.motion.findings import Review
from footwork.formats.recording import Recording
from footwork.replay import colours, findings, geometry, plots, vision
from footwork.replay.canvas import TIMELINE, Canvas
from footwork.replay.overlays import draw_overlays
from footwork.replay.world import WORLD, draw_world

FOLLOWER = "/follower"
EYE_AZIMUTH = np.radians(-52)  # from the way the robot faces at first: ahead of it, on its right
EYE_ELEVATION = np.radians(21)

Part = tuple[rrb.View | rrb.Container | None, float]  # None where there is nothing to plot; its share


def draw(stream: rr.RecordingStream, recording: Recording) -> None:
    canvas = Canvas(stream, recording.control_dt * np.arange(recording.steps))
    stream.send_recording_name(recording.title)
    draw_world(canvas, recording)
    draw_overlays(canvas, recording)

    views = (
        _rollout_views(canvas, recording)
        if recording.review is None
        else _clip_views(canvas, recording, recording.review)
    )
    blueprint = rrb.Blueprint(
        views or rrb.Horizontal(),
        rrb.BlueprintPanel(state="collapsed"),
        rrb.SelectionPanel(state="collapsed"),
        rrb.TimePanel(state="collapsed", timeline=TIMELINE, loop_mode="all"),
        auto_views=False,
    )
    stream.send_blueprint(blueprint)


def _rollout_views(canvas: Canvas, recording: Recording) -> rrb.Container | None:
    strides = _row((plots.contact_plot(canvas, recording), 1), (plots.limb_tabs(canvas, recording), 2.2))
    commands = [(plot, 1) for plot in plots.command_plots(canvas, recording)]
    scores = _column(*commands, (plots.reward_plot(canvas, recording), 2.6))
    left = _column((_following_view(canvas, recording), 2.5), (strides, 1))
    if recording.images:
        cameras = _row(*((view, 1) for view in vision.camera_views(canvas, recording)))
        told, actions = vision.instruction_view(canvas, recording), plots.residual_plots(canvas, recording)
        scores = _column((told, 0.35), (cameras, 1.5), *((plot, 1) for plot in actions))
    return _row((left, 2.4), (scores, 1.7 if recording.images else 1))


def _clip_views(canvas: Canvas, recording: Recording, review: Review) -> rrb.Container | None:
    lanes = findings.findings_view(canvas, recording, review)
    left = _column((_following_view(canvas, recording), 2.2), (lanes, 1))
    right = _column((findings.report_view(canvas, review), 1.4), (plots.pose_tabs(canvas, recording), 1))
    return _row((left, 1.7), (right, 1))


def _row(*parts: Part) -> rrb.Container | None:
    shown = [(part, share) for part, share in parts if part is not None]
    return rrb.Horizontal(*(p for p, _ in shown), column_shares=[s for _, s in shown]) if shown else None


def _column(*parts: Part) -> rrb.Container | None:
    shown = [(part, share) for part, share in parts if part is not None]
    return rrb.Vertical(*(p for p, _ in shown), row_shares=[s for _, s in shown]) if shown else None


def _following_view(canvas: Canvas, recording: Recording) -> rrb.View:
    """The world seen from a frame that glides along with the robot, so that orbiting never loses it."""
    low, high = geometry.robot_bounds(recording)
    size_m = geometry.robot_size_m(recording)
    canvas.moving(FOLLOWER, rr.Transform3D.columns(translation=geometry.smooth_path_w(recording)))
    azimuth = geometry.heading(recording)[0] + EYE_AZIMUTH
    to_eye = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(EYE_ELEVATION)]) * np.cos(EYE_ELEVATION)
    target = np.array([0, 0, 0.45 * low[2] + 0.55 * high[2]])  # a little high, for the arrows
    if not recording.feet:  # an arm works in front of its base
        target[:2] = (
            geometry.rotation_matrix(np.nan_to_num(recording.body_quat_w[0, recording.base]))[:2]
            @ (low + high)
            / 2
        )
        target[2] *= 0.7
    distance_m = max(1.35 * size_m, 1.65 * (high[2] - low[2]))  # a tall robot is limited by the view's height
    return rrb.Spatial3DView(
        origin=FOLLOWER,
        contents=f"{WORLD}/**",
        name=recording.title,
        background=colours.BACKGROUND,
        line_grid=False,
        # Else the pointer outlines the whole ground, and a tooltip hides the view.
        overrides={f"{WORLD}/{name}": rrb.EntityBehavior(interactive=False) for name in ("ground", "shadow")},
        eye_controls=rrb.EyeControls3D(
            kind="orbital", position=target + distance_m * to_eye, look_target=target, eye_up=(0, 0, 1)
        ),
    )
