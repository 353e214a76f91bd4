"""The ray caster's kernel, and the arrays that it is called with."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np
import torch
from llvmlite import ir

from footwork.physics.lanes.compiler import CLAIM, Kernel, vector_width
from footwork.physics.lanes.tracing.control import Index, Int, count_to, each, when
from footwork.physics.lanes.tracing.memory import Block, Storage
from footwork.physics.lanes.tracing.tracer import I64, current, emit, minimum
from footwork.tasks.vision.casting import meshes, sensor, textures
from footwork.tasks.vision.casting.records import Floats, Groups, Records, store_at, truncated, whole
from footwork.tasks.vision.casting.tile import ROWS, Tile
from footwork.tasks.vision.casting.view import PLACED, POSE, View
from footwork.tasks.vision.scenery import CAMERA, FAR_M, LIGHT, SHAPE, Scenery

_SHARE: dict[str, tuple[int, ...]] = {"share": ()}
"""A block of the kernel is one share of the scenes, with scratch memory of its own."""
_FOLDER = Path(__file__).parent
_SOURCES = [*sorted(_FOLDER.glob("*.py")), _FOLDER.with_name("scenery.py"), _FOLDER.with_name("patterns.py")]
_VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()


class _Arguments(NamedTuple):
    """The kernel's arguments: counts, and the addresses of arrays."""

    shares: Any
    scenes: Any
    shape_count: Any
    body_count: Any
    layers: Any
    width: Any
    height: Any
    scratch: Any
    scratch_bytes: Any
    film_bytes: Any
    shapes: Any
    light: Any
    cameras: Any
    poses: Any
    roots: Any
    nodes: Any
    leaves: Any
    surfaces: Any
    textures: Any
    texels: Any
    rgb: Any
    frames: Any
    depth: Any
    """0 if neither depth nor labels are wanted."""
    labels: Any


def _trace(block: Block, _: Index, shared: ir.Value) -> None:
    integers = emit().bitcast(shared, I64.as_pointer())
    given = _Arguments(
        *(Int(emit().load(emit().gep(integers, [I64(i)]))) for i in range(len(_Arguments._fields)))
    )
    share = whole(block["share"][0])
    first, stop = (given.scenes * i // given.shares for i in (share, share + 1))
    for scene in each(stop, first):
        _trace_image(given, scene, given.scratch + share * given.scratch_bytes)


def _trace_image(given: _Arguments, scene: Int, scratch: Int) -> None:
    lanes, size, camera = (
        current.get().width,
        (given.width, given.height),
        Records(given.cameras, CAMERA)[scene],
    )
    view = View(
        camera,
        Records(given.light, LIGHT)[scene],
        Records(given.poses, POSE, scene * given.body_count),
        Records(given.shapes, SHAPE, scene * given.shape_count),
        given.shape_count,
        size,
        scratch + given.film_bytes,
    )
    for i, x in enumerate([*view.frame.pos, *(x for row in view.frame.mat for x in row)]):
        Floats(given.frames).set_one(scene * 12 + i, x)
    hierarchy = meshes.Meshes(
        Floats(given.roots),
        Groups(given.nodes, meshes.CHILD),
        Groups(given.leaves, meshes.TRIANGLE),
        Records(given.surfaces, meshes.SURFACE),
    )
    pictures = textures.Textures(Records(given.textures, textures.TEXTURE), Floats(given.texels))
    film = sensor.Film(Floats(scratch), size)
    stride = film.vectors * lanes
    for band in each((given.height + (ROWS - 1)) // ROWS):
        top, rows = band * ROWS, film.rows_from(band * ROWS, ROWS)
        for vector in each(film.vectors):
            tile = Tile(view, hierarchy, pictures, left := vector * lanes, top, rows)
            for layer in count_to(given.layers):
                tile.draw(layer)
            for row in each(rows):
                film.expose(top + row, left, tile.rgb[row])
                with when(given.depth):
                    pixel = (scene * given.height + top + row) * stride + left
                    Floats(given.depth)[pixel] = minimum(tile.depth[row], FAR_M)
                    labels = emit().trunc(truncated(tile.label[row]), current.get().vector(ir.IntType(16)))
                    store_at(given.labels + pixel * 2, labels)
    film.blur(camera.blur_px)
    film.develop(camera, given.rgb + scene * given.height * stride * 3)


@cache
def _kernel(lanes: int) -> Kernel:
    return Kernel(_trace, _SHARE, lanes, f"ray caster {_VERSION}")


@cache
def _numbered(shares: int, lanes: int) -> Storage:
    storage = Storage(_SHARE, shares * lanes)
    storage.arrays["share"][:] = torch.arange(shares * lanes) // lanes
    return storage


class Caster:
    """Draws scenes that are made of one model's meshes and textures."""

    def __init__(self, model: mujoco.MjModel, shapes: np.ndarray, threads: int) -> None:
        self._kernel, self._threads = _kernel(vector_width()), threads
        self._assets = meshes.build(model, shapes, self._kernel.width)._asdict()
        self._assets["textures"], self._assets["texels"] = textures.pack(model, shapes)

    def __call__(
        self, scenery: Scenery, poses: np.ndarray, size: tuple[int, int], has_depth: bool
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Draw scenes of one camera each, from (N, nbody, 7) poses.

        Return the cameras' positions and axes, (N, 4, 3), and the RGB images with any depth and labels.
        """
        (count, shape_count), (height, width), lanes = scenery.shapes.shape, size, self._kernel.width
        pixels = count, height, width + -width % lanes
        images = {"rgb": np.empty((*pixels, 3), np.uint8)}
        if has_depth:
            images |= {"depth": np.empty(pixels, np.float32), "labels": np.empty(pixels, np.int16)}
        threads = max(min(self._threads, count // CLAIM), 1)
        shares = threads * CLAIM // lanes if threads > 1 else 1  # a thread claims that many at a time
        film_bytes = 4 * sensor.film_size(height, pixels[2], lanes)
        scratch_bytes = film_bytes + PLACED.itemsize * (shape_count + -shape_count % lanes)
        scratch, frames = np.zeros(shares * scratch_bytes + 64, np.uint8), np.empty((count, 4, 3), np.float32)
        given = scenery._asdict() | {"poses": poses, "frames": frames} | self._assets | images
        arrays = {name: np.ascontiguousarray(x) for name, x in given.items()}
        arguments = _Arguments(
            shares=shares,
            scenes=count,
            shape_count=shape_count,
            body_count=poses.shape[1],
            layers=1 + (scenery.shapes["alpha"] < 1).any(),
            width=width,
            height=height,
            scratch=scratch.ctypes.data + -scratch.ctypes.data % 64,
            scratch_bytes=scratch_bytes,
            film_bytes=film_bytes,
            **{"depth": 0, "labels": 0} | {name: x.ctypes.data for name, x in arrays.items()},
        )
        packed = np.array(arguments, np.int64)
        self._kernel.run(
            _numbered(shares, lanes), np.arange(shares), shared=packed.ctypes.data, threads=threads
        )
        return frames, [np.ascontiguousarray(x[:, :, :width]) for x in images.values()]
