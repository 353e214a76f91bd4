"""Textures: packed with their mipmaps, and sampled bilinearly at the level that suits a pixel's size."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import mujoco
import numpy as np
from PIL import Image

from footwork.physics.lanes.tracing import algebra as la
from footwork.physics.lanes.tracing.algebra import Vector
from footwork.physics.lanes.tracing.tracer import (
    Lanes,
    Scalar,
    Truth,
    clip,
    current,
    emit,
    floor,
    maximum,
    minimum,
    sign,
    where,
)
from footwork.tasks.vision import patterns
from footwork.tasks.vision.casting.records import Floats, Records, bits_of, byte_of, whole, words
from footwork.tasks.vision.scenery import Wrap, record, texture_image

TEXTURE = record(start=(), side=(), faces=())
"""Each face is a square whose side is a power of two. `start` counts in `_ALIGNMENT` texels."""
LARGEST_SIDE = 1024
_ALIGNMENT = 64
_EXPONENT = 0x7F800000


def pack(model: mujoco.MjModel, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The records and the texels of the patterns, last first, and then of the textures that `shapes` use."""
    used = set(shapes["texture"][(shapes["wrap"] != Wrap.NONE) & (shapes["kind"] > 0)].tolist())
    unused = np.zeros((1, 1, 1, 3), np.uint8)
    own = [_mipmaps(texture_image(model, i) if i in used else unused) for i in range(model.ntex)]
    texels, sides, faces = zip(*_patterns(), *own)
    starts = np.cumsum([0, *map(len, texels[:-1])]) // _ALIGNMENT
    return np.array(list(zip(starts, sides, faces)), TEXTURE), np.concatenate(texels)


@cache
def _patterns() -> list[tuple[np.ndarray, int, int]]:
    return [_mipmaps(image[None]) for image in reversed(patterns.images())]


def _mipmaps(faces: np.ndarray) -> tuple[np.ndarray, int, int]:
    side = min(1 << (max(faces.shape[1:3]) - 1).bit_length(), LARGEST_SIDE)
    images = [
        Image.fromarray(x).resize((side, side), Image.Resampling.BILINEAR).convert("RGBX") for x in faces
    ]
    levels = [x.reduce(1 << level).tobytes() for level in range(side.bit_length()) for x in images]
    texels = np.frombuffer(b"".join(levels), np.uint32)
    return np.pad(texels, (0, -len(texels) % _ALIGNMENT)), side, len(faces)


def on_cube(direction: Vector) -> tuple[Vector, Scalar, Scalar]:
    """Where a direction meets a cube map, as in OpenGL: the place on a face, the face, and its distance."""
    x, y, z = direction
    major = maximum(maximum(abs(x), abs(y)), abs(z))
    of_z = [x * sign(z), -y, 4.5 - 0.5 * sign(z)]
    of_y = la.choose(abs(y) >= major, [x, z * sign(y), 2.5 - 0.5 * sign(y)], of_z)
    s, t, face = la.choose(abs(x) >= major, [-z * sign(x), -y, 0.5 - 0.5 * sign(x)], of_y)
    return [value * (0.5 / major) + 0.5 for value in (s, t)], face, major


def _within(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    """Unlike `clip`, it turns NaN into a number, which an index must be."""
    return minimum(where(x > low, x, low), high)


def _mixed(a: Sequence[Scalar], b: Sequence[Scalar], fraction: Scalar) -> Vector:
    return [x + (y - x) * fraction for x, y in zip(a, b)]


class Textures(NamedTuple):
    """What `pack` gives, in traced code."""

    records: Records
    texels: Floats

    def sample(self, number: Scalar, uv: Vector, face: Scalar, footprint: Scalar, repeats: Truth) -> Vector:
        """The colour from 0 to 1 at `uv`, averaged over about `footprint` of the texture's side."""
        texture = self.records[whole(number) + patterns.COUNT]
        full, faces = texture.side, texture.faces
        wanted = _within(1.4 / footprint, 1.0, full)  # rounded down to a power of two, it is the nearest
        side = Lanes(emit().bitcast(emit().and_(bits_of(wanted), words(_EXPONENT)), current.get().vector()))
        area = side * side
        start = floor((full * full - area) * (1 / 3) + 0.5) * 4 * faces + minimum(face, faces - 1) * area
        taps, fractions = [], []
        for x in uv:
            x = where(repeats, (x - floor(x)) * side - 0.5, clip(x * side - 0.5, 0.0, side - 1))
            low = floor(x := _within(x, -0.5, side - 0.5))
            taps.append([where(low < 0, side - 1, low), where(low + 1 < side, low + 1, 0.0)])
            fractions.append(x - low)
        texels = self.texels + whole(texture.start) * _ALIGNMENT

        def texel(column: Scalar, row: Scalar) -> Vector:
            packed = bits_of(texels.gathered(start + row * side + column))
            return [byte_of(packed, channel) for channel in range(3)]

        upper, lower = (
            _mixed(texel(taps[0][0], row), texel(taps[0][1], row), fractions[0]) for row in taps[1]
        )
        return la.scale(_mixed(upper, lower, fractions[1]), 1 / 255)
