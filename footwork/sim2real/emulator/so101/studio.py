"""The scene's cameras and a tracker, served over HTTP on loopback."""

import json
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import cv2
import numpy as np

from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.emulator.so101 import cubes
from footwork.tasks.vision.renderer import Renderer

FAULTS = ("camera_lost", "tracker_lost")
_FRAME_S = 1 / 20
_QUALITY = [cv2.IMWRITE_JPEG_QUALITY, 95]


class CameraServer:
    """Serves a camera's image as /NAME.jpg, its stream as /NAME.mjpg, and the true poses as /objects."""

    def __init__(self, plant: Plant, sizes: dict[str, tuple[int, int]]) -> None:
        """`sizes` are heights and widths, by camera."""
        self._plant = plant
        self.update()
        # OpenGL stays with one thread, which must not be the one that answers for the servos.
        self._drawing = ThreadPoolExecutor(1)
        mounts = cubes.scene_task().cameras
        self._renderers = {
            name: self._drawing.submit(Renderer, plant.model, mounts, {name: size}).result()
            for name, size in sizes.items()
        }
        self._drawn: dict[str, tuple[object, bytes]] = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: _Handler(self, *args))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def update(self) -> None:
        """Take the plant's present state for the next images."""
        self._bodies = self._plant.data.xpos.copy(), self._plant.data.xquat.copy()

    def jpeg(self, camera: str) -> bytes | None:
        """Render a camera's image, or return None if there is no such camera or it is lost."""
        if camera not in self._renderers or "camera_lost" in self._plant.faults:
            return None
        with suppress(RuntimeError, CancelledError):  # it is closing
            return self._drawing.submit(self._draw, camera).result()
        return None

    def objects(self) -> bytes | None:
        """The tracker's answer as JSON, or None if it is lost or the scene has no objects."""
        with suppress(KeyError):  # the scene has none
            if "tracker_lost" not in self._plant.faults:
                return json.dumps(cubes.poses(self._plant.model, *self._bodies)).encode()
        return None

    def close(self) -> None:
        """Stop serving, and free the renderers."""
        self._server.shutdown()
        self._server.server_close()
        renderers, self._renderers = self._renderers, {}
        for renderer in renderers.values():
            self._drawing.submit(renderer.close)
        self._drawing.shutdown()

    def _draw(self, camera: str) -> bytes | None:
        bodies = pos, quat = self._bodies
        if camera not in self._renderers:
            return None
        if camera not in self._drawn or self._drawn[camera][0] is not bodies:
            image = self._renderers[camera](pos[None], quat[None])[camera][0]
            data = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), _QUALITY)[1]
            self._drawn[camera] = bodies, np.asarray(data).tobytes()
        return self._drawn[camera][1]


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, cameras: CameraServer, *args: Any) -> None:
        self._cameras = cameras
        super().__init__(*args)

    def do_GET(self) -> None:
        name, _, kind = self.path[1:].partition(".")
        body = self._cameras.objects() if name == "objects" else self._cameras.jpeg(name)
        with suppress(ConnectionError):
            if body is None:
                self.send_error(404)
            elif kind == "mjpg":
                self._stream(name)
            else:
                self._begin("application/json" if name == "objects" else "image/jpeg")
                self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass

    def _begin(self, kind: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()

    def _stream(self, camera: str) -> None:
        self._begin("multipart/x-mixed-replace; boundary=frame")
        while frame := self._cameras.jpeg(camera):
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(frame)}\r\n\r\n"
            self.wfile.write(head.encode() + frame + b"\r\n")
            time.sleep(_FRAME_S)
