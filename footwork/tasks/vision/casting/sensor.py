"""From the light that reaches a camera to its 8-bit image: blur, exposure, the tone curve and noise."""

import math
from collections.abc import Iterator

from llvmlite import ir

from footwork.physics import random
from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.control import Index, Int, each, in_lanes, least
from footwork.physics.lanes.tracing.tracer import I32, Scalar, current, emit, floor, maximum, minimum, where
from footwork.tasks.vision.casting.records import (
    Floats,
    Record,
    byte_of,
    lane_numbers,
    store_at,
    truncated,
    whole,
    words,
)

_LUMA = [0.3, 0.59, 0.11]
_NOISE_SHARES = (0.8, 0.6)
"""Of the noise that the three channels share, and of each one's own. Their squares add up to 1."""


def film_size(height: int, padded_width: int, lanes: int) -> int:
    """The floats of scratch memory that a `Film` needs."""
    return 2 * 3 * height * (padded_width + 2 * lanes)


class Film:
    """An image in floats, with a margin of one vector on each side, and room for a copy."""

    def __init__(self, floats: Floats, size: tuple[Int, Int]) -> None:
        """`size` is the width and the height."""
        self._lanes = lanes = current.get().width
        self._width, self._height = size
        self.vectors = (self._width + (lanes - 1)) // lanes
        """In a row."""
        self._stride = (self.vectors + 2) * lanes
        self._image = floats + lanes
        self._copy = self._image + self._stride * self._height * 3

    def expose(self, row: Index, column: Index, rgb: Vector) -> None:
        """Store one vector of pixels."""
        for channel, x in enumerate(rgb):
            self._image[(row * 3 + channel) * self._stride + column] = x

    def blur(self, deviation_px: Scalar) -> None:
        """Blur nearly as a Gaussian does, by passes of three taps that each add a variance of up to 0.5."""
        variance, stride, lines = deviation_px * deviation_px, self._stride, self._height * 3
        passes = -floor(-2 * variance)
        weight = variance * 0.5 / maximum(passes, 1.0)
        for _ in each(whole(passes)):
            for line in each(lines):
                here, target = self._image + line * stride, self._copy + line * stride
                above, below = here + (line > 2) * stride * -3, here + (line < lines - 3) * stride * 3
                for i in self._columns():
                    target[i] = here[i] + (above[i] + below[i] - 2 * here[i]) * weight
                target.set_one(-1, target.one(0))
                target.set_one(self._width, target.one(self._width - 1))
            for line in each(lines):
                here, target = self._copy + line * stride, self._image + line * stride
                for i in self._columns():
                    target[i] = here[i] + (here[i - 1] + here[i + 1] - 2 * here[i]) * weight

    def develop(self, camera: Record, address: Index) -> None:
        """Write the image as 8-bit RGB, in rows of whole vectors."""
        width, height = in_lanes(self._width), in_lanes(self._height)
        vignette = camera.vignette * 4 / (width * width + height * height)
        key = emit().mul(truncated(camera.noise_seed), words(random.SPACING))
        for row in each(self._height):
            for column in self._columns():
                x, y = in_lanes(column) + lane_numbers(), in_lanes(row)
                offset = [x - (width - 1) * 0.5, y - (height - 1) * 0.5]
                shade = 1 - vignette * la.dot(offset, offset)
                light = [self._image[(row * 3 + i) * self._stride + column] for i in range(3)]
                rgb = [minimum(value * gain * shade, 1.0) for value, gain in zip(light, camera.gain_rgb)]
                grey, toned = la.dot(rgb, _LUMA), []
                for value, noise in zip(rgb, _noise(emit().add(truncated(y * width + x), key))):
                    value = grey + (value - grey) * camera.saturation
                    value += (1 - value) * (camera.curve * value + camera.black)
                    toned.append(value + noise * camera.noise)
                _store_bytes(address + (row * self.vectors * self._lanes + column) * 3, toned)

    def rows_from(self, top: Index, most: int) -> Int:
        """The number of rows from `top` on, up to `most`."""
        return least(self._height - top, most)

    def _columns(self) -> Iterator[Index]:
        for i in each(self.vectors):
            yield i * self._lanes


def _noise(numbers: ir.Value) -> Vector:
    """Noise of deviation 1 for each channel, from the four bytes of a hash."""
    for shift, factor in random.ROUNDS:
        numbers = emit().mul(emit().xor(numbers, emit().lshr(numbers, words(shift))), words(factor))
    shared, *own = ((byte_of(numbers, i) - 127.5) * (math.sqrt(12) / 256) for i in range(4))
    return [shared * _NOISE_SHARES[0] + x * _NOISE_SHARES[1] for x in own]


def _store_bytes(address: Index, rgb: Vector) -> None:
    builder, lanes, packed = emit(), current.get().width, words(0)
    for channel, x in enumerate(rgb):
        level = truncated(minimum(where(x > 0, x, 0.0), 1.0) * 255 + 0.5)
        packed = builder.or_(packed, builder.shl(level, words(8 * channel)))
    data = builder.bitcast(packed, ir.VectorType(ir.IntType(8), 4 * lanes))
    order = ir.Constant(ir.VectorType(I32, 3 * lanes), [i for i in range(4 * lanes) if i % 4 < 3])
    store_at(address, builder.shuffle_vector(data, data, order))
