"""The table's colour, texture and edges, and the walls and the room behind it."""

import numpy as np

from footwork.tasks.vision.looks.chance import Chance, change, first_fit
from footwork.tasks.vision.looks.layout import Layout
from footwork.tasks.vision.scenery import Kind, Wrap, new_shapes, rotation

_DESKS = {"wood": 32, "grey": 15, "white": 18, "black": 8, "muted": 18, "vivid": 9}
_DESK_PATTERNS = {
    "wood": 30,
    "stripes": 10,
    "checks": 12,
    "grid": 7,
    "blotches": 14,
    "spots": 6,
    "speckle": 8,
    "gradient": 13,
}
_ROOMS = {"wood": 2, "grey": 3, "white": 3, "black": 1, "muted": 3, "vivid": 1}
_ROOM_PATTERNS = {"clutter": 8, "blotches": 2, "gradient": 3, "wood": 2, "checks": 1, "stripes": 1, "grid": 1}
_VISIBLE = 0.25
"""A table's colours are at least this far from every item's, which would otherwise vanish on it."""
_TRIES = 4
_OUTWARD = np.array([[-1, 0], [0, -1], [1, 0], [0, 1]])
_WALL_AXES = np.array([[[y, 0, -x], [-x, 0, -y], [0, 1, 0]] for x, y in _OUTWARD], np.float32)
"""Their normals point at the table. A camera behind a wall sees through it."""


def _clear_of_items(layout: Layout, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return first_fit(candidates, (layout.colour_gaps(candidates) > _VISIBLE).all(-1))


def colour_table(table: np.ndarray, layout: Layout, chance: Chance, fraction: float) -> None:
    """Give tables (N,) the colours of desks, and now and then any."""
    rgb, fits = _clear_of_items(layout, chance.colour(_DESKS, _TRIES))
    finish = {"specular": chance.often_least(0, 0.7), "shininess": chance.spread(0.05, 0.8)}
    change(table, chance.happens(fraction) & fits, rgb=rgb, wrap=Wrap.NONE, **finish)


def texture_table(table: np.ndarray, layout: Layout, chance: Chance, fraction: float) -> None:
    """Give tables (N,) a pattern between their colour and another, which is mostly a shade of it."""
    rgb, contrast = table["rgb"][:, None], chance.spread(0.1, 0.75, _TRIES, 1)
    darker = rgb * (1 - contrast * chance.uniform(0.85, 1.15, _TRIES, 3))
    is_lighter = chance.happens(1.2 - 1.5 * rgb.max(2, keepdims=True), _TRIES, 1)
    shades = np.where(is_lighter, rgb + (1 - rgb) * contrast * 0.6, darker)
    other, fits = _clear_of_items(
        layout, np.where(chance.happens(0.15, 1, 1), chance.colour(_DESKS, _TRIES), shades)
    )
    pattern = chance.pattern(_DESK_PATTERNS, (0.1 * layout.scale, 1.5 * layout.scale))
    change(table, chance.happens(fraction) & fits, dark_rgb=other, **pattern)


def add_background(
    shapes: np.ndarray, standing: np.ndarray, layout: Layout, chance: Chance, fraction: float
) -> np.ndarray:
    """Give scenes a room for a sky, and edges to a table that is a plane. Return their walls, (N, 4).

    The table stays under the area, the robot's base and the shapes that are `standing` on it.
    """
    is_on, count = chance.happens(fraction), len(shapes)
    room = chance.pattern(_ROOM_PATTERNS, (1, 1))
    room.update(wrap=Wrap.CUBE, rgb=chance.colour(_ROOMS))
    room["mapping"][..., :3], room["mapping"][..., 3] = chance.turn(np.pi), 0
    change(
        shapes[:, -1], is_on, kind=Kind.SKY, dark_rgb=chance.colour(_ROOMS) * chance.uniform(0, 1, 1), **room
    )
    walls = new_shapes((count, 4), casts_shadow=0, specular=0, rgb=chance.colour(_ROOMS, 4))
    if (
        layout.table is None
        or layout.shapes[layout.table]["kind"] != Kind.PLANE
        or layout.bodies[layout.table]
    ):
        return walls
    axes = rotation(chance.middling(-0.3, 0.3, 1) * np.array([0, 0, 1], np.float32))
    rectangles = [x for x in (layout.area_m, layout.base_m) if x is not None]
    corners = np.array([(x[i, 0], x[k, 1]) for x in rectangles for i in (0, 1) for k in (0, 1)])
    places = np.where(standing["kind"][..., None] > 0, standing["pos"][..., :2], corners[0])
    points = np.concatenate([np.broadcast_to(corners, (count, *corners.shape)), places], 1)
    reach = (points @ axes[:, :2, :2] @ _OUTWARD.T).max(1) + layout.scale * chance.spread(0.015, 0.5, 4)
    middle, half = (reach[:, 2:] - reach[:, :2]) / 2, (reach[:, 2:] + reach[:, :2]) / 2

    def in_world(xy: np.ndarray) -> np.ndarray:
        return np.asarray(xy @ axes[:, :, :2].swapaxes(1, 2) + [0, 0, layout.top_m])

    table = {
        "pos": in_world(middle[:, None])[:, 0],
        "axes": axes,
        "half_m": np.column_stack([half, np.ones(count)]),
    }
    change(shapes[:, layout.table], is_on, **table)
    walls["kind"] = Kind.PLANE * (is_on[:, None] & chance.happens(0.3, 4))
    walls["pos"], walls["axes"] = (
        in_world(middle[:, None] + _OUTWARD * half[:, None]),
        axes[:, None] @ _WALL_AXES,
    )
    walls["half_m"][..., :2] = layout.scale * chance.spread(0.15, 2.0, 4, 2)
    pattern = chance.pattern(_ROOM_PATTERNS, (0.3 * layout.scale, 2 * layout.scale), 4)
    change(walls, chance.happens(0.6, 4), dark_rgb=walls["rgb"] * chance.uniform(0, 0.9, 4, 1), **pattern)
    return walls
