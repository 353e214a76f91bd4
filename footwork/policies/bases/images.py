"""A view's frames, as a base wants them."""

import numpy as np

from footwork.formats.base_policy import BaseFailure, View
from footwork.formats.resizing import resized


def frames_for(base_name: str, view: View, camera: str, size: tuple[int, int]) -> np.ndarray:
    """(B, height, width, 3). Frames of another size are stretched to it."""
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
