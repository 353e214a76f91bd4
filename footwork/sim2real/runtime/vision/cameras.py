"""Cameras, through OpenCV, and their images as a policy wants them."""

import math
import threading
import time
from typing import Protocol

import numpy as np

from footwork.errors import UserError, optional, without_secrets
from footwork.sim2real.runtime.vision.fetching import TIMEOUT_S, fetch
from footwork.sim2real.runtime.vision.rig import RigCamera, mapped

with optional("feetech"):
    import cv2

_FRESH_S = 0.05
_TIMEOUT_MS = int(1000 * TIMEOUT_S)


class Camera(Protocol):
    """A source of RGB images."""

    def picture(self) -> np.ndarray:
        """The image of this moment: (height, width, 3), 8-bit RGB. It may wait, and any thread may ask."""

    def close(self) -> None:
        """Release the device or stream."""


def open_camera(name: str, rigged: RigCamera) -> Camera:
    """Open a rig's camera, and check the size of its images."""
    cv2.setNumThreads(1)  # the other cores are the loop's and the base's
    source, place = rigged.source, str(rigged.source).partition("?")[0]
    stills = place.startswith(("http://", "https://")) and place.endswith(".jpg")
    camera: Camera = Stills(str(source)) if stills else Stream(source, rigged.size)
    try:
        height, width, _ = camera.picture().shape
        if rigged.size not in (None, (width, height)):
            raise UserError(
                f"the camera {name} gives {width}x{height} pixels, not the rig's {rigged.size}; "
                "set a size that it has, and run `footwork inspect` again"
            )
    except BaseException:
        camera.close()
        raise
    return camera


class Stills:
    """A camera that serves its current image as a JPEG file over HTTP."""

    def __init__(self, url: str) -> None:
        self._url = url

    def picture(self) -> np.ndarray:
        """Fetch and decode the current image."""
        data = fetch(self._url)
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) if data else None
        if image is None:
            raise UserError(
                f"{without_secrets(self._url)} does not send a picture; check the camera's address"
            )
        return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))

    def close(self) -> None:
        """Do nothing, since no connection is kept."""


class Stream:
    """A video device or stream. A thread keeps reading it, or OpenCV would hand out queued frames."""

    def __init__(self, source: int | str, size: tuple[int, int] | None) -> None:
        self._source, self._capture = source, _capture(source, size)
        self._arrived = threading.Condition()
        self._frame: np.ndarray | None = None
        self._frame_s = -math.inf
        self._ended = self._closing = False
        self._thread = threading.Thread(target=self._keep_reading, name="camera", daemon=True)
        self._thread.start()

    def picture(self) -> np.ndarray:
        """Wait for a fresh frame, so that a frozen camera does not pass for a scene that stands still."""
        since_s = time.monotonic() - _FRESH_S
        with self._arrived:
            self._arrived.wait_for(lambda: self._frame_s > since_s or self._ended, TIMEOUT_S)
            frame = self._frame if self._frame_s > since_s else None
        if frame is None:
            raise UserError(
                f"the camera {without_secrets(self._source)} gives no picture; "
                "check its cable, and that no other program has it"
            )
        return np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))

    def close(self) -> None:
        """Stop the thread, which releases the device."""
        self._closing = True
        self._thread.join(2.0)

    def _keep_reading(self) -> None:
        while not self._ended:
            got, frame = self._capture.read()
            with self._arrived:
                if got:
                    self._frame, self._frame_s = frame, time.monotonic()
                self._ended = self._closing or not got
                self._arrived.notify_all()
        self._capture.release()


def _capture(source: int | str, size: tuple[int, int] | None) -> cv2.VideoCapture:
    if "://" in str(source):
        waits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _TIMEOUT_MS]
        # Each decoding thread would hold a frame back.
        return cv2.VideoCapture(source, cv2.CAP_FFMPEG, [*waits, cv2.CAP_PROP_N_THREADS, 1])
    capture = cv2.VideoCapture(source)
    # Uncompressed, two cameras do not fit on one USB 2 bus.
    capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
    if size:
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
    return capture


def as_trained(image: np.ndarray, rigged: RigCamera, height: int, width: int) -> np.ndarray:
    """Resize an image for a policy, and warp or crop it to the view of the camera in training."""
    if rigged.pose and rigged.trained:
        fine = max(1, image.shape[0] // height)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        homography = _trained_to_real(rigged, image, fine * height, fine * width)
        size = (fine * width, fine * height)
        middle = cv2.warpPerspective(image, homography, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    else:
        scale = min(image.shape[0] / height, image.shape[1] / width) / rigged.zoom
        rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
        top, left = (image.shape[0] - rows) // 2, (image.shape[1] - columns) // 2
        middle = image[top : top + rows, left : left + columns]
    return np.asarray(cv2.resize(middle, (width, height), interpolation=cv2.INTER_AREA))


def coverage(image: np.ndarray, rigged: RigCamera, size: tuple[int, int] = (1, 1)) -> float:
    """The fraction of the trained camera's view that is in this image. `size` gives that view's shape."""
    height, width = 32, max(1, round(32 * size[1] / size[0]))
    grid = np.indices((width, height)).reshape(2, -1).T
    pixels = mapped(_trained_to_real(rigged, image, height, width), grid)
    return float(((pixels >= 0) & (pixels <= image.shape[1::-1])).all(1).mean())


def _trained_to_real(rigged: RigCamera, image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Exact for whatever lies on the table."""
    assert rigged.pose and rigged.trained
    to_table = np.linalg.inv(rigged.trained.from_plane(height, width))
    return np.asarray(rigged.pose.from_plane(*image.shape[:2]) @ to_table)
