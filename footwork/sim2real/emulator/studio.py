"""A task's cameras and a tracker of its objects, served over HTTP on loopback."""

import json
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import mujoco
import numpy as np
from pydantic import Field

from footwork.errors import optional
from footwork.formats.settings import Settings
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.runtime.vision.rig import MARKERS, Pinhole, Rig, RigCamera, TrackedObject
from footwork.tasks.vision.cameras import Visuals
from footwork.tasks.vision.renderer import Mount, Renderer

if TYPE_CHECKING:
    from footwork.tasks.task import Task

FAULTS = ("camera_lost", "tracker_lost")
_FRAME_S = 1 / 20
_QUALITY = 95
_ON_ROBOT_SIZE = (240, 320)
_UPENDED = 0.7


class CameraSettings(Settings):
    """The flags of `emulate` for a scene with cameras."""

    picture_height: int = Field(720, ge=48, le=1536, multiple_of=3)
    """The height in pixels of a fixed camera's images, which are 4 by 3."""
    stream: bool = False
    """Have `footwork deploy` read the cameras as video, as it does real ones. Not for lock step."""
    camera_delay_ms: float = Field(0.0, ge=0, le=1000)
    """The age of the images and of the tracker's poses, when they are served."""
    looks_seed: int | None = Field(None, ge=0, lt=2**24)
    """Show one draw of the task's visual domain randomization: another desk, light and cameras."""

    def sizes(self, mounts: Mapping[str, Mount]) -> dict[str, tuple[int, int]]:
        """The height and width of each camera's images."""
        fixed = self.picture_height, self.picture_height * 4 // 3
        return {name: fixed if x.body == "world" else _ON_ROBOT_SIZE for name, x in mounts.items()}


def poses(
    task: "Task", model: mujoco.MjModel, body_pos_w: np.ndarray, body_quat_w: np.ndarray
) -> dict[str, Any]:
    """The poses of a task's objects in the frame of the robot's base, as a tracker sends them."""

    def frame(name: str) -> tuple[np.ndarray, np.ndarray]:
        body, axes = model.body(name).id, np.zeros(9)
        mujoco.mju_quat2Mat(axes, body_quat_w[body])
        return body_pos_w[body], axes.reshape(3, 3)

    assert task.objects
    found, (origin_w, base) = {}, frame(task.robot.base)
    for name in task.objects.names:
        pos_w, axes = frame(name)
        # A die that has rolled over has its yaw from the axis that is still level.
        x, y, _ = axes[:, int(task.objects.symmetry == 4 and abs(axes[2, 0]) >= _UPENDED)]
        yaw = np.angle(complex(x, y) * complex(base[0, 0], -base[1, 0]))
        found[name] = {"pos": ((pos_w - origin_w) @ base).tolist(), "yaw": float(yaw)}
    return found


class CameraServer:
    """Serves a camera's image as /NAME.jpg, its stream as /NAME.mjpg, and the true poses as /objects."""

    def __init__(
        self,
        plant: Plant,
        sizes: dict[str, tuple[int, int]],
        task: "Task",
        delay_ms: float = 0.0,
        looks_seed: int | None = None,
    ) -> None:
        """`sizes` are heights and widths, for those of the task's cameras that are served."""
        self._plant, self._task, self._delay_s = plant, task, delay_ms / 1000
        self._coming: deque[tuple[float, tuple[np.ndarray, np.ndarray]]] = deque()
        if sizes:
            with optional("feetech"):
                import cv2
            self._cv2 = cv2
        self.update()
        self._renderers = {name: Renderer(plant.model, task.cameras, {name: x}) for name, x in sizes.items()}
        self._looks = None
        if looks_seed is not None:
            visuals = next((x for x in task.randomizers.values() if isinstance(x, Visuals)), Visuals())
            self._looks = visuals.sampler(plant.model, task.cameras)([looks_seed])
        self._drawing = threading.Lock()
        self._drawn: dict[str, tuple[object, bytes]] = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: _Handler(self, *args))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def rig(
        self, stream: bool, markers: Mapping[str, TrackedObject] | None = None, *, measured: bool = True
    ) -> Rig:
        """The rig that reaches this server. With `markers`, objects are to be found in the images.

        A `measured` one has the poses of the fixed cameras, as `footwork inspect` would add them.
        """
        cameras = {}
        for name in self._renderers:
            x, pose = self._task.cameras[name], None
            if measured and x.body == "world":
                with suppress(ValueError):  # it is not above the table
                    pose = Pinhole(pos=x.pos, looks_at=x.looks_at, up=x.up, fovy_deg=x.fovy_deg)
            cameras[name] = RigCamera(
                source=f"{self.url}/{quote(name)}.{'mjpg' if stream else 'jpg'}", pose=pose
            )
        if markers is None:
            return Rig(cameras=cameras, objects=f"{self.url}/objects")
        return Rig(cameras=cameras, objects=MARKERS, tracked=dict(markers))

    def update(self) -> None:
        """Take the plant's present state for the next images."""
        plant, coming = self._plant, self._coming
        coming.append((plant.time_s + self._delay_s, (plant.data.xpos.copy(), plant.data.xquat.copy())))
        while len(coming) > 1 and coming[1][0] <= plant.time_s + 1e-9:
            coming.popleft()
        self._bodies = coming[0][1]

    def jpeg(self, camera: str) -> bytes | None:
        """Render a camera's image, or return None if there is no such camera or it is lost."""
        if camera not in self._renderers or "camera_lost" in self._plant.faults:
            return None
        with self._drawing:  # one image at a time leaves a core to the motors
            return self._draw(camera)

    def objects(self) -> bytes | None:
        """The tracker's answer as JSON, or None if it is lost or the scene has no objects."""
        with suppress(KeyError):  # the scene has none
            if self._task.objects and "tracker_lost" not in self._plant.faults:
                return json.dumps(poses(self._task, self._plant.model, *self._bodies)).encode()
        return None

    def close(self) -> None:
        """Stop serving, and free the renderers."""
        self._server.shutdown()
        self._server.server_close()
        with self._drawing:
            self._renderers = {}

    def _draw(self, camera: str) -> bytes | None:
        bodies = pos, quat = self._bodies
        if camera not in self._renderers:
            return None
        if camera not in self._drawn or self._drawn[camera][0] is not bodies:
            step = round(self._plant.time_s * 1000)  # for the pixel noise
            image = self._renderers[camera](pos[None], quat[None], self._looks, step)[camera][0]
            cv2, quality = self._cv2, [self._cv2.IMWRITE_JPEG_QUALITY, _QUALITY]
            data = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), quality)[1]
            self._drawn[camera] = bodies, np.asarray(data).tobytes()
        return self._drawn[camera][1]


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, cameras: CameraServer, *args: Any) -> None:
        self._cameras = cameras
        super().__init__(*args)

    def do_GET(self) -> None:
        name, _, kind = self.path[1:].partition(".")
        name = unquote(name)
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
