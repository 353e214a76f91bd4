"""The one way that a frame changes size, whether it comes from a dataset or goes to a base."""

import numpy as np
from PIL import Image


def resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Stretched to a height and width, and averaged where it shrinks."""
    if frame.shape[:2] == size:
        return frame
    return np.asarray(Image.fromarray(frame).resize(size[::-1], Image.Resampling.BILINEAR))
