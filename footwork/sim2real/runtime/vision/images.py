"""Camera images as inputs of a policy file, taken beside the control loop."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from footwork.formats.vla.base import IMAGE_PREFIX
from footwork.sim2real.runtime.inputs import InputSource, Tick
from footwork.sim2real.runtime.vision.background import Sampler

MAX_AGE_S, MAX_AGE_STEPS = 0.25, 2.5
"""Images that are older than both are stale."""

Look = Callable[[], Mapping[str, np.ndarray]]
"""What cameras see now, by name: (height, width, 3) in 8-bit RGB, at the sizes that a policy wants."""


def image_sampler(look: Look, period_s: float) -> Sampler[Mapping[str, np.ndarray]]:
    """Make the sampler that takes images just before each step."""
    return Sampler(look, max(MAX_AGE_S, MAX_AGE_STEPS * period_s), period_s)


class CameraImages(InputSource):
    """The source of a policy's `image_<camera>` inputs, which are taken just before each step."""

    def __init__(self, look: Look, cameras: Sequence[str], period_s: float) -> None:
        self.names = tuple(IMAGE_PREFIX + name for name in cameras)
        self._sampler = image_sampler(look, period_s)

    def open(self) -> None:
        self._sampler.now()

    def read(self, tick: Tick) -> Mapping[str, np.ndarray] | None:
        images = self._sampler.fresh(tick)
        return None if images is None else {IMAGE_PREFIX + name: x for name, x in images.items()}

    def close(self) -> None:
        self._sampler.finish()
