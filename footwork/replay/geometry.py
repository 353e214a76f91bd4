"""Where the robot is, how big it is and which way it faces, over a whole recording."""

import numpy as np

from footwork.formats.recording import Recording, Shape

CAMERA_SMOOTHING_S = 0.35  # about a stride, which is what hides the bob and sway


def rotation_matrix(quat: np.ndarray | tuple[float, ...]) -> np.ndarray:
    """Convert wxyz quaternions (..., 4) to rotation matrices (..., 3, 3). NaNs pass through."""
    w, x, y, z = np.moveaxis(np.asarray(quat), -1, 0)
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def xyzw(quat: np.ndarray | list[tuple[float, ...]]) -> np.ndarray:
    """Reorder wxyz quaternions to Rerun's xyzw."""
    return np.roll(quat, -1, axis=-1)


def heading(recording: Recording) -> np.ndarray:
    """Return the base's yaw at each step, in rad."""
    forward_w = rotation_matrix(recording.body_quat_w[:, recording.base])[..., 0]
    return np.nan_to_num(np.arctan2(forward_w[:, 1], forward_w[:, 0]))


def base_path_w(recording: Recording) -> np.ndarray:
    """Return the base's positions, held at the last finite one wherever the simulation diverged."""
    path = recording.body_pos_w[:, recording.base]
    good = np.isfinite(path).all(axis=1)
    return np.nan_to_num(path[np.maximum.accumulate(np.where(good, np.arange(len(path)), good.argmax()))])


def episode_first_step(recording: Recording) -> np.ndarray:
    """Return, for each step, the step at which its episode began."""
    return np.maximum.accumulate(np.where(recording.episode_start, np.arange(recording.steps), 0))


def smooth_path_w(recording: Recording) -> np.ndarray:
    """Return the base's path after a Gaussian filter, which has no lag and jumps at a reset."""
    sigma = CAMERA_SMOOTHING_S / recording.control_dt
    reach = min(int(3 * sigma), recording.steps)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    episodes = np.split(base_path_w(recording), np.flatnonzero(recording.episode_start[1:]) + 1)
    smooth = []
    for path in episodes:
        # An odd reflection carries the motion on past both ends, so the ends stay where they are.
        padded = np.pad(path, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
        smooth.append(np.stack([np.convolve(x, kernel / kernel.sum(), "valid") for x in padded.T], axis=1))
    return np.concatenate(smooth)


class Follower:
    """A smooth path for a live camera, which cannot look ahead as `smooth_path_w` does.

    Double exponential smoothing has no lag at a steady speed. It jumps at a reset.
    """

    def __init__(self) -> None:
        self._means_w: np.ndarray | None = None  # the path smoothed once, and twice

    def follow(self, chunk: Recording) -> np.ndarray:
        """Return the smoothed position of the base at each of the next steps."""
        gain, path_w = -np.expm1(-chunk.control_dt / (2 * CAMERA_SMOOTHING_S)), []
        for pos_w, reset in zip(base_path_w(chunk), chunk.episode_start):
            if reset or self._means_w is None:
                self._means_w = np.array([pos_w, pos_w], float)
            once_w, twice_w = self._means_w
            once_w += gain * (pos_w - once_w)
            twice_w += gain * (once_w - twice_w)
            path_w.append(2 * once_w - twice_w)
        return np.array(path_w)


def half_sizes(shape: Shape) -> tuple[float, ...]:
    """Return half of each side of a shape's bounding box, in its own frame."""
    radius, half_length, _ = shape.size
    along = {"sphere": radius, "cylinder": half_length, "capsule": half_length + radius}
    return (radius, radius, along[shape.kind]) if shape.kind in along else shape.size


def robot_bounds(recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    """Return two corners of the robot's bounding box in its first pose, in the base's frame."""
    pos_w, quat_w = np.nan_to_num(recording.body_pos_w[0]), np.nan_to_num(recording.body_quat_w[0])
    axes_w = rotation_matrix(quat_w)
    points = [np.full(3, -0.05), np.full(3, 0.05)]
    for shape in recording.scene.shapes:
        if recording.body_names[shape.body] != "world":
            centre_w = pos_w[shape.body] + axes_w[shape.body] @ shape.pos
            points.append((centre_w - pos_w[recording.base]) @ axes_w[recording.base])
    return np.min(points, axis=0), np.max(points, axis=0)


def robot_size_m(recording: Recording) -> float:
    """Return the diagonal of the robot's bounding box, which scales the camera, arrows and floor."""
    low, high = robot_bounds(recording)
    return float(np.linalg.norm(high - low))
