"""Distractors: things on the table that are only drawn, and that a policy must learn to ignore."""

from typing import NamedTuple

import numpy as np

from footwork.tasks.vision.looks.chance import Chance, change, first_fit, floats
from footwork.tasks.vision.looks.layout import Layout
from footwork.tasks.vision.scenery import Kind, joined, new_shapes, rotation


class _Family(NamedTuple):
    weight: float
    kind: Kind
    least_m: tuple[float, float, float]
    """Its length, width and height."""
    most_m: tuple[float, float, float]
    ties: tuple[int, int, int] = (0, 1, 2)
    """Which of the three drawn sizes each one takes."""
    lies: bool = False
    """Its axis is level."""
    inside: float = 0.0
    """How often it is in the items' area."""


PAPER_M = 0.0002
"""Thinner than any mark on the table, which therefore stays on top."""
_FAMILIES = (
    _Family(14, Kind.BOX, (0.012, 0.012, 0.01), (0.09, 0.07, 0.06)),  # blocks
    _Family(6, Kind.BOX, (0.025, 0.02, 0.06), (0.09, 0.06, 0.16)),  # cartons
    _Family(8, Kind.BOX, (0.06, 0.03, 0.006), (0.2, 0.12, 0.03)),  # books and phones
    _Family(20, Kind.CYLINDER, (0.02, 0, 0.03), (0.1, 1, 0.15), (0, 0, 2)),  # cups and bottles
    _Family(6, Kind.CYLINDER, (0.015, 0, 0.002), (0.12, 1, 0.02), (0, 0, 2), inside=0.4),  # coins and lids
    _Family(8, Kind.ELLIPSOID, (0.015, 0, 0), (0.08, 1, 1), (0, 0, 0)),  # balls
    _Family(4, Kind.ELLIPSOID, (0.03, 0.02, 0.015), (0.12, 0.07, 0.05)),  # mice and fruit
    _Family(10, Kind.CAPSULE, (0.05, 0.004, 0), (0.22, 0.025, 1), (0, 1, 1), True, 0.35),  # pens and cables
    _Family(5, Kind.CYLINDER, (0.04, 0.006, 0), (0.18, 0.04, 1), (0, 1, 1), True, 0.3),  # markers and cans
    _Family(5, Kind.BOX, (0.06, 0.006, 0.002), (0.25, 0.03, 0.012), inside=0.35),  # rulers and tools
    _Family(14, Kind.BOX, (0.04, 0.03, PAPER_M), (0.3, 0.21, PAPER_M), inside=0.5),  # paper
)
_WEIGHTS, _KINDS, _LEAST_M, _MOST_M, _TIES, _LIES, _INSIDE = (
    np.array(x, np.float32) for x in zip(*_FAMILIES)
)
_COLOURS = {"white": 3, "black": 2, "grey": 1.5, "wood": 1, "muted": 2, "vivid": 4}
_TRIMS = {"black": 3, "white": 2, "grey": 2}
_PRINTS = {"print": 5, "stripes": 2, "grid": 1, "blotches": 1, "spots": 1, "checks": 0.5}
_LYING = np.array([[0, 0, 1], [0, 1, 0], [-1, 0, 0]], np.float32)
SAME_COLOUR, OTHER_COLOUR, DIMMING = 0.3, 0.35, 1.6
"""Colours are alike or far apart by these distances in RGB, in light that is up to `DIMMING` times off."""
SAME_SIZE = 1.6
"""Sizes are alike if no length is off by more than this factor."""
_UNSEEN_M = 0.006
"""Lengths below this look the same."""
_LOW, _NARROW = 0.35, 0.6
"""In the area, a distractor is flat, or at most these fractions of the smallest item high and wide."""
_HANDLE = 0.5
_TRIES = 8


def scatter(layout: Layout, chance: Chance, counts: tuple[int, int]) -> np.ndarray:
    """Draw distractors, (N, 2 * most): each one's body, and then each one's lid or handle."""
    most = counts[1]
    is_wanted = np.arange(most) < np.floor(chance.uniform(counts[0], most + 1, 1))
    family = chance.choice(_WEIGHTS, most)
    size_m = _LEAST_M[family] + (_MOST_M - _LEAST_M)[family] * chance.uniform(0, 1, most, 3) ** 1.3
    size_m = np.take_along_axis(size_m, _TIES[family].astype(int), 2) * layout.scale
    lies, is_inside = _LIES[family] > 0, chance.happens(_INSIDE[family], most)
    rgb, is_far = _colours(layout, chance, is_inside)
    is_inside &= is_far
    size_m = _fitted(layout, size_m, rgb, lies, is_inside)
    is_flat = size_m[..., 2] < 0.001 * layout.scale
    size_m[..., 2] = np.where(is_flat, PAPER_M * (1 + np.arange(most) / most), size_m[..., 2])
    kind = np.where(is_flat & lies, Kind.BOX, _KINDS[family])
    lies &= ~is_flat
    extra = np.where(is_flat | is_inside | lies, 0, chance.choice([5, 3, 2], most))  # none, a lid or a handle
    turned = rotation(chance.uniform(-np.pi, np.pi, most, 1) * floats(0, 0, 1))
    span_m = size_m[..., :2] / 2 * np.where(extra[..., None] == 2, floats(1 + _HANDLE, 1), 1)
    reach_m = np.einsum("nkij,nkj->nki", abs(turned[..., :2, :2]), span_m)
    is_round = (kind != Kind.BOX) & ~lies
    reach_m = np.where(is_round[..., None], np.minimum(reach_m, span_m.max(2, keepdims=True)), reach_m)
    xy, has_room = _places(layout, chance, reach_m, size_m[..., 2], is_inside, is_flat)
    bodies = new_shapes(
        family.shape,
        kind=kind * (is_wanted & has_room & ~_is_lookalike(layout, size_m, rgb)),
        pos=np.concatenate([xy, layout.top_m + size_m[..., 2:] / 2], 2),
        axes=np.where(lies[..., None, None], turned @ _LYING, turned),
        half_m=np.where(lies[..., None], size_m[..., ::-1], size_m) / 2,
        rgb=rgb,
        specular=chance.often_least(0, 1, most),
        casts_shadow=~is_flat,
    )
    extras = _extras(bodies, extra, layout, chance)
    pattern = chance.pattern(_PRINTS, (0.08 * layout.scale, 0.4 * layout.scale), most)
    change(bodies, chance.happens(0.25, most), dark_rgb=rgb * chance.uniform(0.2, 0.8, most, 1), **pattern)
    return joined(bodies, extras)


def _colours(layout: Layout, chance: Chance, is_inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their colours, and whether each could be in the area. Over half of the others take an item's."""
    most = is_inside.shape[1]
    candidates = chance.colour(_COLOURS, most, 3)
    is_far = (layout.colour_gaps(candidates, DIMMING) > OTHER_COLOUR).all(-1)
    rgb, fits = first_fit(candidates, is_far | ~is_inside[..., None])
    if len(layout.item_rgb):
        copied = layout.item_rgb[chance.choice(np.ones(len(layout.item_rgb)), most)]
        copied = (copied * chance.uniform(0.8, 1.15, most, 1) + chance.uniform(-0.06, 0.06, most, 3)).clip(
            0, 1
        )
        rgb = np.where((chance.happens(0.55, most) & ~is_inside)[..., None], copied, rgb)
    return rgb, fits


def _is_lookalike(layout: Layout, size_m: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Its kind does not count, since a few pixels do not tell a ball from a cube."""
    ratios = np.sort(size_m).clip(_UNSEEN_M)[..., None, :] / layout.item_size_m.clip(_UNSEEN_M)
    is_alike = (ratios < SAME_SIZE) & (ratios > 1 / SAME_SIZE)
    is_alike = is_alike[..., 0] & is_alike[..., 1] & is_alike[..., 2]
    return np.asarray((is_alike & (layout.colour_gaps(rgb, DIMMING) < SAME_COLOUR)).any(-1))


def _fitted(
    layout: Layout, size_m: np.ndarray, rgb: np.ndarray, lies: np.ndarray, is_inside: np.ndarray
) -> np.ndarray:
    """Enlarge what looks like an item, and lower or flatten what is in the area."""
    size_m = size_m * np.where(_is_lookalike(layout, size_m, rgb), np.float32(2.2), 1)[..., None]
    least_m = layout.item_size_m[:, 0]
    smallest_m = least_m[least_m > _UNSEEN_M].min(initial=0.025 * layout.scale)
    length, width, height = np.moveaxis(size_m, 2, 0)
    low = np.minimum(height, _LOW * smallest_m)
    width = np.where(lies & is_inside, low, width)
    height = np.where(is_inside, np.where(width > _NARROW * smallest_m, PAPER_M, low), height)
    return np.stack([length, width, height], 2)


def _places(
    layout: Layout,
    chance: Chance,
    reach_m: np.ndarray,
    height_m: np.ndarray,
    is_inside: np.ndarray,
    is_flat: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The first of some tries around the area that has room and, mostly, that a fixed camera sees."""
    shape, area = (is_inside.shape[1], _TRIES), layout.area_m.astype(np.float32)
    centre, half = area.mean(0), (area[1] - area[0]) / 2
    reach_m, height_m = reach_m[:, :, None], height_m[..., None]
    within, side = chance.uniform(-1, 1, *shape, 2), chance.choice([1, 1, 1, 1], *shape)[..., None]
    gap_m = 0.2 * layout.scale * chance.uniform(0, 1, *shape, 1) ** 3
    across = (half + reach_m + gap_m) * np.where(side < 2, np.float32(1), np.float32(-1))
    around = np.where(side % 2 == np.arange(2), across, within * (half + reach_m + 0.06 * layout.scale))
    xy = centre + np.where(is_inside[..., None, None], within * half, around)
    has_room, is_seen = np.ones(xy.shape[:3], bool), np.zeros(xy.shape[:3], bool)
    if layout.base_m is not None:
        apart = abs(xy - layout.base_m.mean(0)) > reach_m + np.ptp(layout.base_m, axis=0) / 2
        has_room = apart[..., 0] | apart[..., 1] | is_flat[..., None]
    for i in np.flatnonzero(layout.is_fixed_camera).tolist():
        pos_w, axes_w = (x.astype(np.float32) for x in layout.camera(i))
        inner = xy + np.clip(centre - xy, -reach_m / 4, reach_m / 4)
        local = (inner - pos_w[:2]) @ axes_w[:2] + (layout.top_m - pos_w[2]) * axes_w[2]
        is_seen |= np.maximum(abs(local[..., 0]), abs(local[..., 1])) < -local[..., 2] * np.tan(
            np.radians(layout.mounts[i].fovy_deg) / 2
        )
        # From the camera, its top may hide the area's margin, but no whole item.
        stretch = 1 / np.maximum(1 - height_m / max(pos_w[2] - layout.top_m, 1e-3), 0.1)[..., None]
        for part in (stretch, (1 + stretch) / 2):
            clear = (
                abs(pos_w[:2] + (xy - pos_w[:2]) * part - centre)
                > half + reach_m * part - 0.02 * layout.scale
            )
            has_room &= clear[..., 0] | clear[..., 1] | is_inside[..., None]
    is_best = has_room & (is_seen | chance.happens(0.15, shape[0], 1))
    return first_fit(xy, has_room * 1 + is_best)


def _extras(bodies: np.ndarray, extra: np.ndarray, layout: Layout, chance: Chance) -> np.ndarray:
    """A lid, a label or an opening on top in a plain colour, or a handle in the body's own."""
    most, half, is_lid = extra.shape[1], bodies["half_m"], extra[..., None] == 1
    lid = half * np.where(
        np.arange(3) < 2, chance.uniform(0.4, 0.9, most, 1), chance.spread(0.01, 0.2, most, 1)
    )
    handle = half * chance.uniform(floats(0.3, 0.1, 0.3), floats(_HANDLE, 0.3, 0.7), most, 3)
    offset = half * np.where(is_lid, floats(0, 0, 1), floats(1, 0, 0))
    size_m = 2 * np.where(is_lid, lid, handle)
    rgb = np.where(is_lid, chance.colour(_TRIMS, most), bodies["rgb"])
    is_drawn = (extra > 0) & (bodies["kind"] > 0) & ~_is_lookalike(layout, size_m, rgb)
    return new_shapes(
        extra.shape,
        kind=np.where(is_lid[..., 0], bodies["kind"], Kind.BOX) * is_drawn,
        pos=bodies["pos"] + np.einsum("nkij,nkj->nki", bodies["axes"], offset),
        axes=bodies["axes"],
        half_m=size_m / 2,
        rgb=rgb,
    )
