"""The panels that are not plots: camera images, the instruction, and a motion clip's review."""

import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from footwork.formats.motion.findings import Finding, Review
from footwork.formats.recording import Recording
from footwork.replay import colours, geometry
from footwork.replay.canvas import Canvas, entity
from footwork.replay.world import WORLD

CLEAR = " "  # the state of a lane between its findings
SHORTEST_MARK_S = 0.1  # a fault of one frame must still catch the eye


def camera_views(canvas: Canvas, recording: Recording) -> list[rrb.View]:
    """Send each camera's images, and return a view for each."""
    views: list[rrb.View] = []
    for i, (name, frames) in enumerate(recording.images.items()):
        path, (_, height, width, _) = entity("/cameras", i, name), frames.shape
        kind = rr.components.ImageFormat(width=width, height=height, color_model="RGB", channel_datatype="U8")
        canvas.fixed(path, rr.Image.from_fields(format=kind))
        canvas.moving(path, rr.Image.columns(buffer=frames.reshape(len(frames), -1)))
        views.append(rrb.Spatial2DView(origin=path, name=name))
    return views


def instruction_view(canvas: Canvas, recording: Recording) -> rrb.View | None:
    """Send the language instructions, if there are any, and return their view."""
    texts = recording.instructions
    if not texts:
        return None
    changes = [i for i, text in enumerate(texts) if i == 0 or text != texts[i - 1]]
    canvas.fixed("/instruction", rr.TextDocument.from_fields(media_type=rr.MediaType.TEXT))
    canvas.moving(
        "/instruction", rr.TextDocument.columns(text=[texts[i] for i in changes]), np.array(changes)
    )
    return rrb.TextDocumentView(origin="/instruction", name="Instruction")


def report_view(canvas: Canvas, review: Review) -> rrb.View:
    """Send a clip's review as text, and return its view."""
    text = "\n\n".join(" ".join(line.split()) for line in str(review).splitlines())
    canvas.fixed("/report", rr.TextDocument(text, media_type=rr.MediaType.TEXT))
    return rrb.TextDocumentView(origin="/report", name="Report")


def findings_view(canvas: Canvas, recording: Recording, review: Review) -> rrb.View | None:
    """Draw a timeline lane for each kind of finding, and mark the bodies at fault in the 3D view."""
    kinds: dict[tuple[str, str], list[Finding]] = {}
    for finding in review.findings:
        if finding.spans_s:
            kinds.setdefault((finding.kind, finding.level), []).append(finding)
    for i, ((kind, level), findings) in enumerate(kinds.items()):
        marked = _marked(canvas, recording, findings)
        changes = np.flatnonzero(np.r_[True, (marked[1:] != marked[:-1]).any(1)])
        lane = f"/findings/{rr.escape_entity_path_part(kind.replace(' ', '-'))}"  # the path is its label
        _draw_lane(canvas, recording, lane, level, marked, changes)
        _draw_marks(canvas, recording, entity(f"{WORLD}/findings", i, kind), level, marked)
    return rrb.StateTimelineView(origin="/findings", name="Findings") if kinds else None


def _marked(canvas: Canvas, recording: Recording, findings: list[Finding]) -> np.ndarray:
    """Return which bodies are at fault at each step, (steps, bodies)."""
    marked = np.zeros((recording.steps, len(recording.body_names)), bool)
    for finding in findings:
        bodies = np.isin(recording.body_names, finding.bodies)
        for start_s, end_s in finding.spans_s:
            span_s = [start_s, max(end_s, start_s + SHORTEST_MARK_S)]
            start, end = np.searchsorted(canvas.time_s + 1e-6, span_s)
            marked[min(start, recording.steps - 1) : end] |= bodies
    return marked


def _draw_lane(
    canvas: Canvas, recording: Recording, path: str, level: str, marked: np.ndarray, changes: np.ndarray
) -> None:
    names = np.array([name.removesuffix("_link") for name in recording.body_names])
    states = [", ".join(names[marked[step]]) or CLEAR for step in changes]
    values = sorted(set(states))
    paints = [colours.BACKGROUND if value == CLEAR else colours.FINDINGS[level] for value in values]
    canvas.fixed(path, rr.StateConfiguration(values=values, colors=np.array(paints, np.uint8)))
    canvas.moving(path, rr.StateChange.columns(state=states), changes)


def _draw_marks(canvas: Canvas, recording: Recording, path: str, level: str, marked: np.ndarray) -> None:
    centres_w = recording.body_pos_w[marked]
    half_sizes = np.full(centres_w.shape, 0.08 * geometry.robot_size_m(recording))
    canvas.fixed(path, rr.Ellipsoids3D.from_fields(colors=(*colours.FINDINGS[level], 110), fill_mode="solid"))
    marks = rr.Ellipsoids3D.columns(centers=centres_w, half_sizes=half_sizes)
    canvas.moving(path, marks.partition(marked.sum(1)))
