"""One image of a scene: a tiled ground that fades into the backdrop, and solids under a sun."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from footwork.formats.recording import Ground
from footwork.replay.geometry import rotation_matrix
from footwork.replay.video.camera import Camera, view_axes
from footwork.replay.video.rasterizer import Raster, rasterize
from footwork.replay.video.triangles import mapped, terrain_near

BACKDROP = np.array([0.925, 0.94, 0.96], np.float32)
GROUND = np.array([0.56, 0.63, 0.72], np.float32)
SUN_AZIMUTH, SUN_ELEVATION = np.radians(-55), np.radians(62)  # the azimuth is from the camera's
SAMPLES = 2  # along each side of a pixel, for antialiasing
FADE = 3.2  # how far from the target the ground has faded away, in camera distances
BAND = 32  # the rows that are shaded at once, so that they stay in the processor's cache


class Layer(NamedTuple):
    """Triangles in the world frame, as `Solids` has them."""

    corners_w: np.ndarray
    normals_w: np.ndarray
    rgba: np.ndarray


def render(
    camera: Camera, ground: Ground | None, opaque: Layer, translucent: Sequence[Layer] = ()
) -> np.ndarray:
    """Render an image, (height, width, 3) in 8-bit RGB. Only the opaque layer casts shadows."""
    sun = _Sun(camera, opaque.corners_w)
    image = np.empty((3, camera.height, camera.width), np.float32)
    image[:] = BACKDROP[:, None, None]
    nearness = np.zeros((SAMPLES * camera.height, SAMPLES * camera.width), np.float32)
    if ground is not None:
        _draw_ground(image, nearness, camera, sun, ground)
    for layer in (opaque, *translucent):
        _draw_layer(image, nearness, camera, sun, layer)
    pixels = np.empty((camera.height, camera.width, 3), np.uint8)
    for i, channel in enumerate(image):
        pixels[..., i] = channel * 255 + 0.5
    return pixels


class _Sun:
    """A directional light, with a shadow map of what is near the camera's target. Points are from the eye."""

    def __init__(self, camera: Camera, corners_w: np.ndarray) -> None:
        axes = view_axes(camera.azimuth + SUN_AZIMUTH, SUN_ELEVATION)
        self.direction = -axes[2].astype(np.float32)
        self.side = side = max(camera.height, 360)
        self.texel_m = max(0.9, 0.5 * camera.width / camera.height) * camera.fitting_m / side
        self._matrix = axes * np.array([[1], [1], [-1]]) / self.texel_m
        # The map moves by whole texels, or else the shadows' edges would crawl.
        origin = (self._matrix @ camera.target_w).round() - [side / 2, side / 2, 4 * side]
        self._shift = (self._matrix @ camera.eye_w - origin).astype(np.float32)
        places = self._places(_from_eye(camera, corners_w))
        heights, places[2] = places[2].copy(), 1
        self._heights = np.ascontiguousarray(rasterize(places, heights, side, side).nearness)
        covered = (self._heights > 0).astype(np.float32)
        # A wide blur stands in for ambient occlusion.
        self._darkness = 0.25 * _blurred(covered, side / 300) + 0.2 * _blurred(covered, side / 28)

    def on_ground(self, points: np.ndarray) -> np.ndarray:
        """The soft shadow on points that are under all the solids, as a factor on their colour."""
        column, row, _ = self._places(points)
        inside = (np.maximum(column, row) < self.side - 1) & (np.minimum(column, row) > 0)
        light = np.ones_like(column)
        light[inside] -= sum(w * self._darkness.take(i) for i, w in self._taps(column[inside], row[inside]))
        return light

    def reaching(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """The fraction of the sun that reaches points on the solids."""
        column, row, height = self._places(points + np.float32(2 * self.texel_m) * normals)
        taps = self._taps(column.clip(0, self.side - 1.01), row.clip(0, self.side - 1.01))
        lit = sum(weight * (self._heights.take(i) < height + 1) for i, weight in taps)
        return np.where((np.maximum(column, row) > self.side) | (np.minimum(column, row) < 0), 1, lit)

    def _places(self, points: np.ndarray) -> np.ndarray:
        return mapped(self._matrix, points) + self._shift.reshape(3, *[1] * (points.ndim - 1))

    def _taps(self, column: np.ndarray, row: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """The four texels around each place, with their bilinear weights."""
        u, v = column - np.floor(column), row - np.floor(row)
        i = row.astype(int) * self.side + column.astype(int)
        j = i + self.side
        return [(i, (1 - u) * (1 - v)), (i + 1, u * (1 - v)), (j, (1 - u) * v), (j + 1, u * v)]


def _draw_ground(image: np.ndarray, nearness: np.ndarray, camera: Camera, sun: _Sun, ground: Ground) -> None:
    axes_w, reach_m = rotation_matrix(ground.quat_w), FADE * max(camera.distance_m, camera.fitting_m)
    eye, target = ((x - ground.pos_w) @ axes_w for x in (camera.eye_w, camera.target_w))
    if ground.heights is None:
        a, b, c = (axes_w[:, 2] @ np.linalg.inv(camera.projection(SAMPLES)) / -eye[2]).astype(np.float32)
        rows, columns = (np.arange(n, dtype=np.float32) for n in nearness.shape)
        np.add(a * columns, (b * rows + c)[:, None], out=nearness)
        relief, contrast = np.broadcast_to(np.float32(1), image.shape[1:]), 0.055
    else:
        relief, contrast = _terrain(nearness, camera, sun, ground, reach_m), 0.02
    tile_m = 0.5 if camera.fitting_m > 1.2 else 0.1
    rays, (x, y, _) = np.linalg.inv(camera.projection(SAMPLES)), (target - eye).astype(np.float32)
    for top in range(0, camera.height, BAND):
        band = slice(top, top + BAND)
        near = nearness[::SAMPLES, ::SAMPLES][band]
        if near.max() * (reach_m + camera.distance_m) < 1:
            continue
        depth = 1 / np.maximum(near, 0.1 / reach_m)
        rows, columns = (SAMPLES * np.arange(n, dtype=np.float32) for n in near.shape)
        points = _rays(rays, columns, rows[:, None] + SAMPLES * top) * depth
        local = mapped(axes_w.T, points)
        shade = relief[band] * sun.on_ground(points)
        shade *= 1 + contrast * _stripes(local[0], eye[0], tile_m) * _stripes(local[1], eye[1], tile_m)
        away = ((local[0] - x) ** 2 + (local[1] - y) ** 2) / np.float32(reach_m**2)
        seen = (1.06 * (1 - away)).clip(0, 1) ** 2  # even near the robot, where a GIF would show rings
        shade *= seen
        for channel, colour, backdrop in zip(image, GROUND, BACKDROP):
            channel[band] = colour * shade + backdrop * (1 - seen)


def _terrain(nearness: np.ndarray, camera: Camera, sun: _Sun, ground: Ground, reach_m: float) -> np.ndarray:
    """Fill in a height field's nearness, and return its brightness at each pixel: 1 where it is level."""
    corners = _from_eye(camera, terrain_near(ground, camera.target_w, reach_m))
    raster = rasterize(mapped(camera.projection(SAMPLES), corners), None, *nearness.shape)
    nearness[:] = raster.nearness
    a, b, c = corners.take(raster.drawn, 2).transpose(1, 0, 2)
    normals = np.cross(b - a, c - a, axis=0)
    normals /= np.linalg.norm(normals, axis=0)
    # Slopes are darker whichever way they face, and higher is lighter, so that every step shows.
    light = 0.55 + 0.45 * normals[2] * (sun.direction @ normals).clip(0) / sun.direction[2]
    below_m = (a + b + c)[2] / 3 + camera.eye_w[2] - camera.target_w[2]
    light *= 1 + 0.25 * np.tanh(4 * below_m / camera.fitting_m + 0.5)
    light = np.append(light, 1).astype(np.float32)  # never empty
    return np.mean([light.take(triangle) for triangle in _samples(raster.triangle)], axis=0)


def _stripes(offset_m: np.ndarray, origin_m: float, width_m: float) -> np.ndarray:
    """A square wave of 1 and -1, whose edges are a pixel wide so that they do not flicker."""
    phase = (offset_m + np.float32(origin_m % (2 * width_m))) * np.float32(np.pi / width_m)
    pixel = sum(np.abs(np.gradient(phase, axis=i)) for i in (0, 1) if phase.shape[i] > 1)
    return (np.sin(phase) / (0.6 * pixel + 1e-6)).clip(-1, 1)


def _draw_layer(image: np.ndarray, nearness: np.ndarray, camera: Camera, sun: _Sun, layer: Layer) -> None:
    """Draw solids over the image, within their bounding box."""
    projection, corners = camera.projection(SAMPLES), _from_eye(camera, layer.corners_w)
    low, high = _bounding_box(mapped(camera.projection(), corners), camera)
    if (low >= high).any():
        return
    projection[:2] -= SAMPLES * low[:, None] * projection[2]
    image = image[:, low[1] : high[1], low[0] : high[0]]
    nearness = nearness[SAMPLES * low[1] : SAMPLES * high[1], SAMPLES * low[0] : SAMPLES * high[0]]
    raster = rasterize(mapped(projection, corners), None, *nearness.shape)
    visible = raster.nearness > np.maximum(nearness, 0)
    np.maximum(nearness, raster.nearness, out=nearness)
    shader = _Shader(raster, layer, np.linalg.inv(projection), sun)
    samples = _samples(np.where(visible, raster.triangle, -1))
    for top in range(0, image.shape[1], BAND):
        # As in multisampling, a pixel within one triangle is shaded once.
        triangles = [sample[top : top + BAND] for sample in samples]
        on_edge = np.any([other != triangles[0] for other in triangles[1:]], axis=0)
        colour, cover = np.zeros((3, *on_edge.shape), np.float32), np.zeros(on_edge.shape, np.float32)
        for k, triangle in enumerate(triangles):
            at = row, column = np.nonzero((triangle >= 0) & (on_edge | (k == 0)))
            rgb, alpha = shader(
                triangle[at], SAMPLES * (row + top) + k // SAMPLES, SAMPLES * column + k % SAMPLES
            )
            alpha[on_edge[at]] /= SAMPLES**2
            colour[:, row, column] += rgb * alpha
            cover[at] += alpha
        image[:, top : top + BAND] = image[:, top : top + BAND] * (1 - cover) + colour


class _Shader:
    """The colour and opacity of a raster's samples: sky, sun, a light at the camera, and a sheen."""

    def __init__(self, raster: Raster, layer: Layer, rays: np.ndarray, sun: _Sun) -> None:
        normals = np.einsum("pct,act->pat", raster.weights, layer.normals_w.take(raster.drawn, 2))
        self._normals, self._rgba = normals.astype(np.float32), layer.rgba.take(raster.drawn, 1)
        self._nearness, self._rays, self._sun = raster.nearness, rays, sun

    def __call__(
        self, triangle: np.ndarray, row: np.ndarray, column: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        x, y, sun = column.astype(np.float32), row.astype(np.float32), self._sun.direction[:, None]
        per_column, per_row, constant = self._normals.take(triangle, 2)
        normal, ray = _unit(per_column * x + per_row * y + constant), _rays(self._rays, x, y)
        sunlit = self._sun.reaching(ray / self._nearness[row, column], normal)
        to_eye = -_unit(ray)
        facing, rgba = (normal * to_eye).sum(0).clip(0, 1), self._rgba.take(triangle, 1)
        light = 0.26 + 0.14 * normal[2] + 0.28 * facing + 0.6 * sunlit * (normal * sun).sum(0).clip(0)
        glint = (normal * _unit(to_eye + sun)).sum(0).clip(0.5) ** 48
        sheen = 0.13 * glint * sunlit + 0.05 * (1 - facing) ** 3 + 0.008 * light
        # Light adds up in linear units, of which a displayed value is about the square root.
        return np.sqrt(rgba[:3] ** 2 * light + sheen).clip(0, 1), rgba[3]


def _bounding_box(projected: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The first (column, row) of the pixels that these points can touch, and the one past the last."""
    size = np.array([camera.width, camera.height])
    if not (projected[2] > 0).all():
        return 0 * size, size
    places = (projected[:2] / projected[2]).reshape(2, -1)
    low, high = places.min(1, initial=np.inf) - 1, places.max(1, initial=0) + 2
    return low.clip(0, size).astype(int), high.clip(0, size).astype(int)


def _samples(fine: np.ndarray) -> list[np.ndarray]:
    return [fine[i::SAMPLES, j::SAMPLES] for i in range(SAMPLES) for j in range(SAMPLES)]


def _rays(matrix: np.ndarray, column: np.ndarray, row: np.ndarray) -> np.ndarray:
    return np.stack([a * column + (b * row + c) for a, b, c in matrix.astype(np.float32)])


def _from_eye(camera: Camera, corners_w: np.ndarray) -> np.ndarray:
    return (corners_w - camera.eye_w[:, None, None]).astype(np.float32)


def _blurred(image: np.ndarray, radius: float) -> np.ndarray:
    width = 2 * round(radius) + 1
    return ndimage.uniform_filter(ndimage.uniform_filter(image, width), width)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt((vectors * vectors).sum(0) + np.float32(1e-30))
