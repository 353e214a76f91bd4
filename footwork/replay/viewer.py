"""Arranges a recording's views, and sends them to a Rerun window or to a file."""

import os
import re
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from footwork.errors import UserError
from footwork.formats.files import write_bytes
from footwork.formats.motion.findings import Review
from footwork.formats.recording import Recording
from footwork.formats.video import VideoSettings, is_video
from footwork.replay import colours, geometry, panels, plots
from footwork.replay.canvas import TIMELINE, Canvas
from footwork.replay.overlays import draw_overlays
from footwork.replay.world import WORLD, draw_world

# Through this interpreter, since `rerun` is not on the PATH unless the environment is activated.
# -P keeps it from importing anything from the working folder.
VIEWER = (sys.executable, "-P", "-m", "rerun_cli", "--bind", "127.0.0.1", "--port", "auto")
_REMEDY = "pass --save FILE.mp4 for a video, or --save FILE.rrd to open with `rerun` on another computer"
NO_DISPLAY = f"there is no display to open the viewer on; {_REMEDY}"
FOLLOWER = "/follower"
EYE_AZIMUTH = np.radians(-52)  # from the way the robot faces at first: ahead of it, on its right
EYE_ELEVATION = np.radians(21)

Part = tuple[rrb.View | rrb.Container | None, float]  # None where there is nothing to plot; its relative size


def show(recording: Recording, save: Path | None = None, video: VideoSettings | None = None) -> None:
    """Open the Rerun viewer until its window is closed, or only write `save`: an .rrd, .mp4 or .gif file."""
    check_destination(save, video)
    if save is not None and is_video(save):
        from footwork.replay.video.filming import save_video  # SciPy and PyAV are slow to import

        save_video(recording, save, video)
        return
    if save is not None:
        _write(recording, Path(save))
        return
    with tempfile.TemporaryDirectory(prefix="footwork-") as folder:
        path = Path(folder) / "replay.rrd"
        _write(recording, path)
        try:
            status = subprocess.run([*VIEWER, str(path)], env={"RUST_LOG": "error", **os.environ}).returncode
        except KeyboardInterrupt:  # as ordinary a way to leave as closing the window
            return
    if status != 0:
        raise UserError(f"the Rerun viewer stopped with status {status}; {_REMEDY}")


def check_destination(save: Path | None, video: VideoSettings | None = None) -> None:
    """Refuse what `show` would refuse, for callers that have a long rollout to make first."""
    video = video or VideoSettings()
    if save is not None and is_video(save):
        video.frame_times_s(Path(save), 0)
    elif video != VideoSettings():
        raise UserError("the video's settings are for a video; add --save FILE.mp4, or leave them out")
    elif save is not None:
        if Path(save).suffix != ".rrd":
            raise UserError(f"files are known by their suffix; make {save} end in .rrd, .mp4 or .gif")
    elif not has_display():
        raise UserError(NO_DISPLAY)


def has_display() -> bool:
    """Tell whether a window can be opened."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def open_stream(title: str) -> rr.RecordingStream:
    """Create a Rerun stream that is not yet connected to a viewer or a file."""
    # Without an id of its own, a second recording from this process would be merged into the first.
    # The viewer keeps one layout for each application, so each title is an application of its own.
    application = "footwork-" + re.sub(r"[^A-Za-z0-9]+", "-", title)[:60]
    stream = rr.RecordingStream(application, recording_id=uuid.uuid4())
    if not rr.is_enabled(stream):
        raise UserError("the RERUN environment variable has switched Rerun off; unset it")
    return stream


def _write(recording: Recording, path: Path) -> None:
    stream = open_stream(recording.title)
    memory = rr.binary_stream(stream)
    draw(stream, recording)
    stream.disconnect()
    try:
        write_bytes(path, memory.read() or b"")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; choose another path") from error


def draw(stream: rr.RecordingStream, recording: Recording) -> None:
    """Send a whole recording, and the layout of its views, to a Rerun stream."""
    canvas = Canvas(stream, recording.control_dt * np.arange(recording.steps))
    draw_world(canvas, recording)
    draw_overlays(canvas, recording)
    canvas.moving(FOLLOWER, rr.Transform3D.columns(translation=geometry.smooth_path_w(recording)))
    draw_panels(canvas, recording)


def draw_panels(canvas: Canvas, recording: Recording, banner: rrb.View | None = None) -> None:
    """Send all that is outside the 3D view and, with the first chunk, the layout. `banner` goes on top."""
    review = recording.review
    views = _rollout_views(canvas, recording) if review is None else _clip_views(canvas, recording, review)
    if not canvas.first_chunk:
        return
    canvas.stream.send_recording_name(recording.title)
    blueprint = rrb.Blueprint(
        _column((banner, 1), (views, 8)) or rrb.Horizontal(),
        rrb.BlueprintPanel(state="collapsed"),
        rrb.SelectionPanel(state="collapsed"),
        rrb.TimePanel(state="collapsed", timeline=TIMELINE, loop_mode=None if canvas.live else "all"),
        auto_views=False,
    )
    canvas.stream.send_blueprint(blueprint)


def _rollout_views(canvas: Canvas, recording: Recording) -> rrb.Container | None:
    """Few plots show at once, and the rest are behind tabs, so that a small window stays legible."""
    commands = _column(*((plot, 1) for plot in plots.command_plots(canvas, recording)), name="Commands")
    pages: list[rrb.View | rrb.Container | None] = [commands, plots.reward_plot(canvas, recording)]
    if recording.images:
        cameras = _row(*((view, 1) for view in panels.camera_views(canvas, recording)))
        seen = _column((panels.instruction_view(canvas, recording), 0.35), (cameras, 1), name="Cameras")
        actions = _column(*((plot, 1) for plot in plots.residual_plots(canvas, recording)), name="Actions")
        pages = [seen, actions, *pages]
    feet = _tabs(plots.foot_height_plot(canvas, recording), plots.contact_plot(canvas, recording))
    top = _row((_following_view(canvas, recording), 1.9), (_tabs(*pages), 1))
    return _column((top, 2.1), (_row((feet, 1.1), (plots.limb_tabs(canvas, recording), 2.6)), 1))


def _clip_views(canvas: Canvas, recording: Recording, review: Review) -> rrb.Container | None:
    lanes = panels.findings_view(canvas, recording, review)
    left = _column((_following_view(canvas, recording), 2.2), (lanes, 1))
    right = _column((panels.report_view(canvas, review), 1), (plots.pose_tabs(canvas, recording), 1.3))
    return _row((left, 1.7), (right, 1))


def _row(*parts: Part) -> rrb.Container | None:
    shown = [(part, share) for part, share in parts if part is not None]
    return rrb.Horizontal(*(p for p, _ in shown), column_shares=[s for _, s in shown]) if shown else None


def _column(*parts: Part, name: str | None = None) -> rrb.Container | None:
    shown = [(part, share) for part, share in parts if part is not None]
    return (
        rrb.Vertical(*(p for p, _ in shown), row_shares=[s for _, s in shown], name=name) if shown else None
    )


def _tabs(*pages: rrb.View | rrb.Container | None) -> rrb.Container | None:
    shown = [page for page in pages if page is not None]
    return rrb.Tabs(*shown) if shown else None


def _following_view(canvas: Canvas, recording: Recording) -> rrb.View:
    """Make the 3D view, whose camera follows the robot so that orbiting never loses it."""
    if not canvas.first_chunk:
        return rrb.Spatial3DView()
    low, high = canvas.robot_bounds(recording)
    size_m = canvas.robot_size_m(recording)
    azimuth = geometry.heading(recording)[0] + EYE_AZIMUTH
    to_eye = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(EYE_ELEVATION)]) * np.cos(EYE_ELEVATION)
    target = np.array([0, 0, 0.45 * low[2] + 0.55 * high[2]])  # a little high, for the arrows
    if not recording.feet:  # an arm works in front of its base
        axes_w = geometry.rotation_matrix(np.nan_to_num(recording.body_quat_w[0, recording.base]))
        target[:2] = axes_w[:2] @ (low + high) / 2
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
