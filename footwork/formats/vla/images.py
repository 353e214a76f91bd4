"""How an image changes size, whether it comes from a dataset or goes to a base policy."""

import numpy as np
from PIL import Image

from footwork.formats.vla.base import BaseFailure, View


def resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """An image stretched to a height and width, and averaged where it shrinks."""
    if frame.shape[:2] == size:
        return frame
    return np.asarray(Image.fromarray(frame).resize(size[::-1], Image.Resampling.BILINEAR))


def padded(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """An image scaled to fit a height and width, and centred between black bars, as openpi does it."""
    shrink = max(frame.shape[0] / size[0], frame.shape[1] / size[1])
    height, width = (max(1, int(side / shrink)) for side in frame.shape[:2])
    top, left, result = (size[0] - height) // 2, (size[1] - width) // 2, np.zeros((*size, 3), np.uint8)
    result[top : top + height, left : left + width] = resized(frame, (height, width))
    return result


def frames_for(
    base_name: str, view: View, camera: str, size: tuple[int, int], pad: bool = False
) -> np.ndarray:
    """One camera's images of a view, checked, and stretched or padded to (B, height, width, 3)."""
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
    return np.stack([(padded if pad else resized)(frame, size) for frame in frames])
