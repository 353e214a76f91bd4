"""The colours and textures of a user's mesh, as meshes and images that MuJoCo takes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from footwork.errors import UserError
from footwork.robots.importing import meshes, xml_text

LARGEST_SIDE = 1024
_MOST_BYTES = 100_000_000


class FilesBeside(trimesh.resolvers.FilePathResolver):  # type: ignore[misc]
    """Opens the materials and images that a mesh file names, but only in its own folder or below."""

    def __init__(self, path: Path) -> None:
        self._folder = path.resolve().parent
        self.parent, self.file_name, self.file_path = str(self._folder), path.name, str(path)

    def get(self, name: str) -> bytes:
        """Read a file. trimesh goes on without one that is not found."""
        path = (self._folder / name.strip().replace("\\", "/")).resolve()
        try:
            if path.is_relative_to(self._folder):
                return xml_text.read_bytes(path, _MOST_BYTES)
        except UserError as error:
            raise FileNotFoundError(name) from error
        raise FileNotFoundError(name)


def painted(parts: Sequence[trimesh.Trimesh], plain_rgb: Sequence[float]) -> list[dict[str, Any]]:
    """The `vertices`, `faces`, `uv` and `image` of each textured part, and of all the others as one.

    A face without a colour gets `plain_rgb`. If none has any, the list is empty.
    """
    textured, others, colours, has_colour = [], [], [], False
    for part in parts:
        image, rgb = _look(part)
        if image is not None:
            textured.append(_drawn(part, (part.visual.uv * [1, -1] + [0, 1])[part.faces], image))
            continue
        has_colour |= rgb is not None
        others.append(trimesh.Trimesh(part.vertices, part.faces, process=False))
        colours.append(np.broadcast_to(np.multiply(plain_rgb, 255) if rgb is None else rgb, part.faces.shape))
    if not others or not (textured or has_colour):
        return textured
    # MuJoCo has no colours of faces, so each face points at one texel of a palette.
    palette, texel = np.unique(np.concatenate(colours).round().astype(np.uint8), axis=0, return_inverse=True)
    side = 1 << math.isqrt(len(palette) - 1).bit_length()
    uv = (np.column_stack(np.divmod(texel.ravel(), side)[::-1]) + 0.5) / side
    image = np.resize(palette, (side, side, 3))
    return [*textured, _drawn(trimesh.util.concatenate(others), uv[:, None].repeat(3, 1), image)]


def mean_colour(drawn: Sequence[dict[str, Any]]) -> tuple[float, ...]:
    """The colour of what `painted` gave, averaged over its surface."""
    colours, areas = [], []
    for part in drawn:
        size = part["image"].shape[1::-1]
        u, v = (np.floor(part["uv"].mean(1) * size).astype(int) % size).T
        colours.append(part["image"][v, u])
        areas.append(trimesh.triangles.area(part["vertices"][part["faces"]]))
    return tuple((np.average(np.concatenate(colours), 0, np.concatenate(areas)) / 255).round(3).tolist())


def _look(part: trimesh.Trimesh) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Its texture, or else its colour or those of its faces, from 0 to 255."""
    visual = part.visual
    if visual.kind != "texture":
        return None, visual.face_colors[:, :3] if visual.defined else None
    material = visual.material
    if isinstance(material, trimesh.visual.material.PBRMaterial):
        image, rgb = material.baseColorTexture, material.baseColorFactor
        factor = 1 if rgb is None else rgb[:3] / 255
    else:  # as viewers do, an OBJ's texture replaces its diffuse colour
        image, rgb, factor = material.image, material.diffuse, 1
        if image is not None and image.format is None:  # trimesh's stand-in for a material that is missing
            return None, None
    if image is None or visual.uv is None or len(visual.uv) != len(part.vertices):
        return None, None if rgb is None else rgb[:3]
    try:
        image = image.convert("RGB").resize([min(x, LARGEST_SIDE) for x in image.size])
    except OSError as error:
        raise meshes.Unusable(f"a texture is damaged ({error}); export it again") from error
    return (np.asarray(image) * factor).round().astype(np.uint8), None


def _drawn(part: trimesh.Trimesh, uv: np.ndarray, image: np.ndarray) -> dict[str, Any]:
    vertices = np.resize(part.vertices, (max(len(part.vertices), 4), 3))  # MuJoCo takes no fewer
    return {"vertices": vertices, "faces": np.array(part.faces), "uv": np.nan_to_num(uv), "image": image}
