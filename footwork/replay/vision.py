"""What a policy with cameras saw, and was told."""

import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from footwork.formats.recording import Recording
from footwork.replay.canvas import Canvas, entity


def camera_views(canvas: Canvas, recording: Recording) -> list[rrb.View]:
    views: list[rrb.View] = []
    for i, (name, frames) in enumerate(recording.images.items()):
        path, (_, height, width, _) = entity("/cameras", i, name), frames.shape
        kind = rr.components.ImageFormat(width=width, height=height, color_model="RGB", channel_datatype="U8")
        canvas.fixed(path, rr.Image.from_fields(format=kind))
        canvas.moving(path, rr.Image.columns(buffer=frames.reshape(len(frames), -1)))
        views.append(rrb.Spatial2DView(origin=path, name=name))
    return views


def instruction_view(canvas: Canvas, recording: Recording) -> rrb.View | None:
    told = recording.instructions
    if not told:
        return None
    changes = [i for i, text in enumerate(told) if i == 0 or text != told[i - 1]]
    canvas.fixed("/instruction", rr.TextDocument.from_fields(media_type=rr.MediaType.TEXT))
    canvas.moving("/instruction", rr.TextDocument.columns(text=[told[i] for i in changes]), np.array(changes))
    return rrb.TextDocumentView(origin="/instruction", name="Instruction")
