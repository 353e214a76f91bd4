"""The one way that an image changes size, whether it comes from a dataset or goes to a base policy."""

import numpy as np
from PIL import Image

from footwork.formats.vla.base import BaseFailure, View


def resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """An image stretched to a height and width, and averaged where it shrinks."""
    if frame.shape[:2] == size:
        return frame
    return np.asarray(Image.fromarray(frame).resize(size[::-1], Image.Resampling.BILINEAR))


def frames_for(base_name: str, view: View, camera: str, size: tuple[int, int]) -> np.ndarray:
    """One camera's images of a view, checked and stretched to (B, height, width, 3)."""
    if camera not in view.images:
        raise BaseFailure(
            f"{base_name} needs the camera {camera!r}; there are: {', '.join(view.images) or 'none'}"
        )
    frames = view.images[camera]
    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[::3] != (len(view.joint_pos), 3):
        raise BaseFailure(
            f"the camera {camera!r} gave {frames.dtype} of shape {frames.shape}; "
            f"{base_name} needs uint8 of shape ({len(view.joint_pos)}, height, width, 3)"
        )
    return np.stack([resized(frame, size) for frame in frames])
