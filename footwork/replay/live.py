"""Where a live stream goes: Rerun's window, a web page or a file. Every socket is bound to loopback."""

import getpass
import os
import shlex
import socket
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from footwork.errors import UserError
from footwork.replay.canvas import TIMELINE
from footwork.replay.viewer import VIEWER, has_display
from footwork.replay.world import WORLD

LOOPBACK = "127.0.0.1"
WEB_PORTS = range(9090, 9190, 2)
NO_DISPLAY = "there is no display to open a window on; use --viewer web, and watch in a browser"
STATUS = "/status"
PUSH_COLOUR, PUSH_SHOWN_S = (255, 92, 92), 0.3
_RELAY_MEMORY = "256MiB"  # for a browser that connects late; beyond it the oldest steps go
_VIEWER_MEMORY = "2GiB"


def connect(
    stream: rr.RecordingStream, viewer: str | None, port: int | None, save: Path | None
) -> tuple[subprocess.Popen | None, list[str]]:
    """Send a stream to the viewer `rerun` or `web`, and to any file. A web page's data take the next port.

    Return the window's process, if there is one, and the lines that tell a user how to watch.
    """
    if viewer == "rerun" and not has_display():
        raise UserError(NO_DISPLAY)
    stream.set_log_time_enabled(False)  # the robot's time is the only timeline
    page = _web_port(port) if viewer == "web" else None
    relay = rr.RelayServerSink(
        LOOPBACK, page + 1 if page else _free_port(), server_memory_limit=_RELAY_MEMORY
    )
    try:
        if save:
            save.parent.mkdir(parents=True, exist_ok=True)
        stream.set_sinks(*[relay] * bool(viewer), *([rr.FileSink(save)] if save else []))
        if page:
            rr.serve_web_viewer(bind_ip=LOOPBACK, web_port=page, open_browser=False)
    except (OSError, RuntimeError) as error:
        raise UserError(f"cannot stream to Rerun ({error}); choose another path or port") from error
    if viewer == "rerun":
        options = ["--connect", relay.uri, "--memory-limit", _VIEWER_MEMORY, "--hide-welcome-screen"]
        return subprocess.Popen([*VIEWER, *options], env={"RUST_LOG": "error", **os.environ}), []
    if not page:
        return None, []
    return None, [
        f"Watch at http://{LOOPBACK}:{page}/?url={quote(relay.uri, safe=':/')}",
        f"From another computer, first run there: {ssh_line([page, page + 1], os.environ)}",
    ]


def crash_of(window: subprocess.Popen) -> UserError:
    """Return the error for a window that has stopped of itself."""
    return UserError(f"the Rerun viewer stopped with status {window.returncode}; try --viewer web")


def ssh_line(ports: list[int], environ: Mapping[str, str]) -> str:
    """Return the command that forwards these ports, by the address of the present SSH session if any."""
    *_, host, port = [socket.gethostname(), "22", *environ.get("SSH_CONNECTION", "").split()[2:4]]
    with suppress(KeyError, OSError):  # a container's user may have no name
        host = f"{getpass.getuser()}@{host}"
    forwards = [word for x in ports for word in ("-L", f"{LOOPBACK}:{x}:{LOOPBACK}:{x}")]
    return shlex.join(["ssh", "-N", *forwards, *(["-p", port] if port != "22" else []), host])


def banner() -> rrb.View:
    """Return the view that shows the status."""
    return rrb.TextDocumentView(origin=STATUS, name="Status")


def draw_status(stream: rr.RecordingStream, time_s: float, status: str, hint: str) -> None:
    """Show the status line in the banner, above a hint such as the keys."""
    stream.set_time(TIMELINE, duration=time_s)
    stream.log(STATUS, rr.TextDocument(f"{status}\n{hint}".strip(), media_type=rr.MediaType.TEXT))


def draw_push(stream: rr.RecordingStream, time_s: float, push_w: np.ndarray | None, size_m: float) -> None:
    """Draw an arrow that ends at a push, or take it away. `push_w` is its point and its force."""
    stream.set_time(TIMELINE, duration=time_s)
    if push_w is None:
        stream.log(f"{WORLD}/push", rr.Clear(recursive=False))
        return
    point_w, force_w = push_w
    direction_w = force_w / np.linalg.norm(force_w)
    arrow_w = direction_w * size_m * np.clip(np.linalg.norm(force_w), 0.2, 0.6)
    origin_w = point_w - arrow_w - 0.12 * size_m * direction_w  # its tip stays outside the body
    look = {"colors": PUSH_COLOUR, "radii": 0.025 * size_m}
    stream.log(f"{WORLD}/push", rr.Arrows3D(origins=[origin_w], vectors=[arrow_w], **look))  # type: ignore[arg-type]


def _web_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else WEB_PORTS:
        if _is_free(port) and _is_free(port + 1):
            return port
    busy = f"port {wanted} or {wanted + 1} is" if wanted else f"the ports from {WEB_PORTS[0]} on are"
    raise UserError(f"{busy} in use; choose another --viewer-port")


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return int(server.getsockname()[1])


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True
