"""Splitting a mesh into convex pieces, since a simulator collides only those."""

import hashlib
import io
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
import vhacdx

from footwork.errors import UserError
from footwork.formats.files import cache_folder, write_bytes
from footwork.robots.importing import meshes

MOST_PARTS = 64
MOST_TRIANGLES = 200_000
"""MuJoCo draws no larger mesh."""
PIECE_VERTICES = 16
"""Each vertex costs simulation time."""


def read(path: Path, scale: float, files: Any = None) -> tuple[np.ndarray, np.ndarray, list[trimesh.Trimesh]]:
    """Read a mesh file's vertices, about the middle of their bounding box, its triangles, and its parts.

    The parts have their colours, and the textures that the trimesh resolver `files` finds.
    """
    if not 0 < scale < np.inf:
        raise UserError(f"the scale of {path} must be above 0, not {scale}")
    solids = meshes.load_with_visuals(path, files)
    whole = trimesh.util.concatenate([trimesh.Trimesh(x.vertices, x.faces) for x, _ in solids])
    if len(whole.faces) > MOST_TRIANGLES:
        raise UserError(
            f"{path} has {len(whole.faces):,} triangles; simplify it to {MOST_TRIANGLES:,} or fewer"
        )
    if np.linalg.matrix_rank(whole.vertices - whole.vertices[0]) < 3:
        raise UserError(f"{path} is flat; give a mesh of a solid")
    middle = whole.bounds.mean(0)
    parts = [
        trimesh.Trimesh(scale * (x.vertices - middle), x.faces, visual=visual, process=False)
        for x, visual in solids
    ]
    return scale * (whole.vertices - middle), np.array(whole.faces), parts


def split(vertices: np.ndarray, faces: np.ndarray, parts: int, name: str) -> list[np.ndarray]:
    """The vertices of at most `parts` convex pieces, by V-HACD. It takes seconds, so they are cached."""
    if not 1 <= parts <= MOST_PARTS:
        raise UserError(f"{name} can be split into 1 to {MOST_PARTS} parts, not {parts}")
    key = hashlib.sha256(vertices.tobytes() + faces.tobytes() + bytes([parts, PIECE_VERTICES])).hexdigest()
    if not (path := cache_folder("convex") / f"{key[:24]}.npz").exists():
        triangles = np.column_stack([np.full(len(faces), 3), faces]).astype(np.uint32).ravel()
        options = {"maxNumVerticesPerCH": PIECE_VERTICES, "resolution": 200_000, "asyncACD": False}
        pieces = vhacdx.compute_vhacd(vertices, triangles, maxConvexHulls=parts, **options)
        np.savez(packed := io.BytesIO(), *(piece for piece, _ in pieces))
        write_bytes(path, packed.getvalue())
    with np.load(path) as saved:
        return list(saved.values())
