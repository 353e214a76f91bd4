"""A pinhole camera, and where it must be to keep a recording's robot in view."""

from dataclasses import dataclass

import numpy as np

from footwork.formats.recording import Recording
from footwork.formats.video import VideoSettings
from footwork.replay import geometry

FIELD_OF_VIEW = np.radians(32)  # from top to bottom
FILL = 0.7  # of the image's height or width, that the robot's motion takes up
FRAMING_STEPS = 200  # that are looked at to choose the distance


@dataclass(frozen=True)
class Camera:
    """A camera that looks at `target_w`, from the direction of `azimuth` and `elevation`, in rad."""

    target_w: np.ndarray
    azimuth: float
    elevation: float
    fitting_m: float
    """The distance from which the robot fits the image, which scales the shadows and the ground."""
    zoom: float
    width: int
    height: int

    @property
    def distance_m(self) -> float:
        """The distance from the target."""
        return self.fitting_m / self.zoom

    @property
    def eye_w(self) -> np.ndarray:
        """The camera's position."""
        return self.target_w - self.distance_m * view_axes(self.azimuth, self.elevation)[2]

    def projection(self, samples: int = 1) -> np.ndarray:
        """Return the matrix from a point less `eye_w` to (column, row, 1) times its depth.

        The image has `samples` rows and columns for each pixel.
        """
        width, height = samples * self.width, samples * self.height
        focal = height / 2 / np.tan(FIELD_OF_VIEW / 2)
        intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
        return intrinsics @ view_axes(self.azimuth, self.elevation)


def view_axes(azimuth: float, elevation: float) -> np.ndarray:
    """Return the right, down and forward axes, as rows, of a view from this direction."""
    right = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
    forward = -np.array(
        [*(np.cos(elevation) * np.array([np.cos(azimuth), np.sin(azimuth)])), np.sin(elevation)]
    )
    return np.stack([right, np.cross(forward, right), forward])


class Tracking:
    """A tracking shot: the camera moves with the robot's smoothed path, and turns only at a reset."""

    def __init__(self, recording: Recording, settings: VideoSettings, size: tuple[int, int]) -> None:
        self.path_w, self._size = geometry.smooth_path_w(recording), size
        heading = geometry.heading(recording)[geometry.episode_first_step(recording)]
        ground = recording.scene.ground
        on_terrain = ground is not None and ground.heights is not None
        is_fixed = np.ptp(self.path_w, axis=0).max() < 1e-4  # an arm or a hand, with objects before it
        usual = 32 if is_fixed else 24 if on_terrain else 20
        self._elevation = np.radians(usual if settings.elevation is None else settings.elevation)
        self._azimuth, self._zoom = heading + np.radians(settings.azimuth), settings.zoom
        steps = np.unique(np.linspace(0, recording.steps - 1, FRAMING_STEPS).astype(int))
        extents = np.array([self._extents(recording, step) for step in steps])
        low, high = np.percentile(extents[:, 0], 3, axis=0), np.percentile(extents[:, 1], 97, axis=0)
        self._offset = (low + high) / 2
        half_width, half_height, half_depth = (high - low) / 2
        fitting_m = max(half_height, half_width * size[1] / size[0]) / FILL / np.tan(FIELD_OF_VIEW / 2)
        self._fitting_m = (fitting_m + 0.3 * half_depth) * (1.35 if on_terrain else 1)

    def camera(self, step: int, centre_w: np.ndarray) -> Camera:
        """Return the camera at a step. `centre_w` is `path_w` then, or a little later."""
        azimuth = self._azimuth[step]
        target_w = centre_w + self._offset @ view_axes(azimuth, self._elevation)
        return Camera(target_w, azimuth, self._elevation, self._fitting_m, self._zoom, *self._size)

    def _extents(self, recording: Recording, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Two corners of a box along the view's axes, around the robot and the objects near it."""
        shapes = [shape for shape in recording.scene.shapes if recording.body_names[shape.body] != "world"]
        bodies, axes = [shape.body for shape in shapes], view_axes(self._azimuth[step], self._elevation)
        if not shapes:
            return np.full(3, -0.5), np.full(3, 0.5)
        body_axes_w = geometry.rotation_matrix(recording.body_quat_w[step, bodies])
        centres = recording.body_pos_w[step, bodies] - self.path_w[step]
        centres = centres + np.einsum("sij,sj->si", body_axes_w, [shape.pos for shape in shapes])
        shape_axes_w = body_axes_w @ geometry.rotation_matrix(np.array([shape.quat for shape in shapes]))
        half_sizes = [geometry.half_sizes(shape) for shape in shapes]
        reach = np.sqrt(np.einsum("sij,sj->si", (axes @ shape_axes_w) ** 2, np.square(half_sizes)))
        distance_m = np.linalg.norm(centres, axis=1)
        with np.errstate(invalid="ignore"):  # an object that was dropped, or a rollout that diverged
            near = distance_m <= 2 * np.linalg.norm(reach, axis=1) + 5 * np.median(distance_m)
        if not near.any():
            return np.full(3, -0.05), np.full(3, 0.05)
        return (centres @ axes.T - reach)[near].min(0), (centres @ axes.T + reach)[near].max(0)
