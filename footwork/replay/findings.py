"""A clip's review: its text, a lane on the timeline for each kind of finding, and marks on the robot."""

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


def report_view(canvas: Canvas, review: Review) -> rrb.View:
    text = "\n\n".join(" ".join(line.split()) for line in str(review).splitlines())
    canvas.fixed("/report", rr.TextDocument(text, media_type=rr.MediaType.TEXT))
    return rrb.TextDocumentView(origin="/report", name="Report")


def findings_view(canvas: Canvas, recording: Recording, review: Review) -> rrb.View | None:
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
    """(steps, bodies)"""
    marked = np.zeros((recording.steps, len(recording.body_names)), bool)
    for finding in findings:
        bodies = np.isin(recording.body_names, finding.bodies)
        for start_s, end_s in finding.spans_s:
            start, end = np.searchsorted(
                canvas.time_s + 1e-6, [start_s, max(end_s, start_s + SHORTEST_MARK_S)]
            )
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
    canvas.moving(
        path, rr.Ellipsoids3D.columns(centers=centres_w, half_sizes=half_sizes).partition(marked.sum(1))
    )
