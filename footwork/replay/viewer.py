"""Where a drawing goes: to a window, or to a file."""

import os
import re
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import rerun as rr

from footwork.errors import UserError
from footwork.formats.atomic import write_bytes
from footwork.formats.recording import Recording
from footwork.replay.layout import draw

# Through this interpreter, since `rerun` is not on the PATH unless the environment is activated.
VIEWER = (sys.executable, "-m", "rerun_cli", "--bind", "127.0.0.1", "--port", "auto")
_REMEDY = "pass --save FILE.rrd, and open that with `rerun` on another computer"
NO_DISPLAY = f"there is no display to open the viewer on; {_REMEDY}"


def show(recording: Recording, save: Path | None = None) -> None:
    """Open the Rerun viewer until its window is closed or, given `save`, only write an .rrd file."""
    check_destination(save)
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


def check_destination(save: Path | None) -> None:
    """Refuse what `show` would refuse, for callers that have a long rollout to make first."""
    if save is not None:
        if Path(save).suffix != ".rrd":
            raise UserError(f"Rerun knows its files by their suffix; make {save} end in .rrd")
    elif not has_display():
        raise UserError(NO_DISPLAY)


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _write(recording: Recording, path: Path) -> None:
    # Without an id of its own, a second recording from this process would be merged into the first.
    # The viewer keeps one layout for each application, so each title is an application of its own.
    application = "footwork-" + re.sub(r"[^A-Za-z0-9]+", "-", recording.title)[:60]
    stream = rr.RecordingStream(application, recording_id=uuid.uuid4())
    if not rr.is_enabled(stream):
        raise UserError("the RERUN environment variable has switched Rerun off; unset it")
    memory = rr.binary_stream(stream)
    draw(stream, recording)
    stream.disconnect()
    try:
        write_bytes(path, memory.read() or b"")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; choose another path") from error
