"""The robot's colours and its drawn shape. Neither changes what it collides with."""

import numpy as np

from footwork.tasks.vision.looks.chance import Chance, change, floats
from footwork.tasks.vision.looks.layout import Layout
from footwork.tasks.vision.scenery import Kind, new_shapes

LUMPS = 16
_LIKE_AN_ITEM = 0.25
"""How often the paint is an item's colour, so that colour alone does not tell the two apart."""
_PAINTS = {"white": 22, "black": 22, "grey": 10, "muted": 12, "vivid": 34}
_FITTINGS = {"black": 6, "white": 1.5, "grey": 1.5, "vivid": 1}
_ALONG_SIGHT = np.array([0, 0.15, 0.3, 0.5, 0.75, 1])
_CLEARANCE_M, _CLEARANCE_RAD = 0.01, 0.08
"""Around the line of sight of a camera on a link, which no change may block."""


def recolour(shapes: np.ndarray, layout: Layout, chance: Chance, fraction: float) -> None:
    """Paint the links alike, or one time in four each in its own colour. Fittings often keep theirs."""
    own = layout.shapes[layout.robot]
    colours, group = np.unique(own["rgb"], axis=0, return_inverse=True)
    links, link = np.unique(own["body"], return_inverse=True)
    is_main = np.arange(len(colours)) == np.bincount(group.ravel(), own["half_m"].prod(1)).argmax()
    paint = np.where(
        chance.happens(0.25, 1, 1), chance.colour(_PAINTS, len(links)), chance.colour(_PAINTS, 1)
    )
    if len(items := np.unique(layout.shapes["rgb"][layout.items], axis=0)):
        alike = items[chance.choice(np.ones(len(items)), 1)] * chance.uniform(0.7, 1.1, 1, 3)
        paint = np.where(chance.happens(_LIKE_AN_ITEM, 1, 1), alike.clip(max=1), paint)
    fate = np.where(is_main, 0, chance.choice([0.25, 0.6, 0.15], len(colours)))[:, group.ravel(), None]
    other = chance.colour(_PAINTS, len(colours))[:, group.ravel()]
    before = shapes["rgb"][:, layout.robot]
    rgb = np.where(fate == 0, paint[:, link], np.where(fate == 1, before, other))
    shapes["rgb"][:, layout.robot] = np.where(chance.happens(fraction, 1, 1), rgb, before)


def reshape(shapes: np.ndarray, layout: Layout, chance: Chance, fraction: float) -> np.ndarray:
    """Resize and tilt the robot's shapes, and return lumps (N, LUMPS) to draw on them."""
    own, parts, count = layout.shapes[layout.robot], shapes.take(layout.robot, 1), len(layout.robot)
    is_on = chance.happens(fraction, 1)
    amount = (
        chance.uniform(0.4, 1, 1, 1) * np.where(own["kind"] == Kind.MESH, 0.3, 1).astype(np.float32)[:, None]
    )
    # Lengths change little, so that links still meet and fingertips stay where they touch.
    freedom = np.where(np.arange(3) == own["half_m"].argmax(1)[:, None], 0.2, 1).astype(np.float32) * amount
    growth = chance.uniform(-0.35, 0.35, count, 3) + chance.uniform(-0.2, 0.2, 1, 1)
    moved = {
        "half_m": own["half_m"] * np.exp(freedom * growth),
        "pos": own["pos"]
        + amount * chance.uniform(-0.2, 0.2, count, 3) * own["half_m"].min(1, keepdims=True),
        "axes": own["axes"] @ chance.turn(0.08 * amount, count),
    }
    sights = _sight_lines(layout)
    is_moved = is_on & ~_blocks(sights, layout.bodies[layout.robot], **moved)
    for name, values in moved.items():
        change(parts, is_moved, **{name: values})
        shapes[name][:, layout.robot] = parts[name]
    lumps = _lumps(parts, layout, chance)
    is_blocking = _blocks(sights, lumps["body"].astype(int), lumps["half_m"], lumps["pos"], lumps["axes"])
    lumps["kind"] *= is_on & chance.happens(chance.uniform(0.2, 1, 1), LUMPS) & ~is_blocking
    return lumps


def _lumps(parts: np.ndarray, layout: Layout, chance: Chance) -> np.ndarray:
    """Each is a sleeve that makes its host bulkier, a bracket on its side, a cable along it, or a taper."""
    own, carriers = layout.shapes[layout.robot], layout.plain.cameras["body"][0, ~layout.is_fixed_camera]
    bodies = layout.bodies[layout.robot]
    is_in_view = np.isin(bodies, carriers) | np.isin(layout.model.body_parentid[bodies], carriers)
    host, order = chance.choice(1 + 1.5 * is_in_view, LUMPS), own["half_m"].argsort(1)
    host_half = np.take_along_axis(own["half_m"], order, 1)[host]  # its longest axis becomes z
    host_axes = np.take_along_axis(own["axes"], order[:, None], 2)[host]
    style = chance.choice([4, 3, 2, 7], LUMPS, 1)
    is_taper = style == 3
    is_sleeve, is_cable, numbers = style == 0, style == 2, chance.uniform(0, 1, LUMPS, 3)
    sleeve = host_half * (floats(0.9, 0.9, 0.4) + floats(1.1, 1.1, 0.5) * numbers)
    sleeve = np.minimum(sleeve, host_half + 0.008 * layout.scale)
    bracket = host_half[..., 1:2] * (0.2 + 0.6 * numbers)
    radius = layout.scale * (0.001 + 0.0015 * numbers[..., :1])
    cable = np.concatenate([radius, radius, host_half[..., 2:] * (0.6 + 0.4 * numbers[..., 2:])], 2)
    half = np.where(is_sleeve, sleeve, np.where(is_cable, cable, bracket))
    offset = chance.uniform(-1, 1, LUMPS, 3)
    outward = np.where(is_cable, chance.uniform(1.1, 1.7, LUMPS, 1), 1) / abs(offset[..., :2]).max(
        2, keepdims=True
    ).clip(1e-3)
    offset[..., :2] *= host_half[..., :2] * np.where(is_sleeve, 0.5, outward)
    offset[..., 2] *= host_half[..., 2] - half[..., 2]
    # A taper is a slanted copy of its host that meets it at the far end, as fingers widen to the root.
    turn = chance.turn(floats(0.2, 0.35, 0.35, 0.4)[style], LUMPS)
    far = np.where(np.einsum("nli,nli->nl", own["pos"][host], host_axes[..., 2]) < 0, -1, 1)[..., None]
    half = np.where(is_taper, host_half * (floats(0.8, 0.8, 0.9) + floats(0.8, 0.8, 0.1) * numbers), half)
    offset = np.where(is_taper, far * (floats(0, 0, 1) * host_half - turn[..., 2] * half[..., 2:]), offset)
    solid = np.array([Kind.BOX, Kind.CYLINDER, Kind.ELLIPSOID])[chance.choice([6, 2, 2], LUMPS)]
    is_painted = chance.happens(floats(0.85, 0.5, 0, 1)[style], LUMPS, 1)
    return new_shapes(
        host.shape,
        kind=np.where(is_cable[..., 0], Kind.CAPSULE, solid),
        body=bodies[host],
        label=bodies[host],
        pos=own["pos"][host] + np.einsum("nlij,nlj->nli", host_axes, offset),
        axes=host_axes @ turn,
        half_m=half,
        rgb=np.where(
            is_painted, np.take_along_axis(parts["rgb"], host[..., None], 1), chance.colour(_FITTINGS, LUMPS)
        ),
    )


def _sight_lines(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Points on the sight lines of cameras on links, in each body's frame, and the room around each."""
    points, room_m = np.zeros((0, 3)), np.zeros(0)
    for i in np.flatnonzero(~layout.is_fixed_camera).tolist():
        (pos_w, axes_w), mount = layout.camera(i), layout.mounts[i]
        depths_m = _ALONG_SIGHT * np.linalg.norm(np.subtract(mount.looks_at, mount.pos))
        points = np.concatenate([points, pos_w - depths_m[:, None] * axes_w[:, 2]])
        room_m = np.concatenate([room_m, _CLEARANCE_M * layout.scale + _CLEARANCE_RAD * depths_m])
    return ((points - layout.body_pos_w[:, None]) @ layout.body_axes_w).astype(np.float32), room_m


def _blocks(
    sights: tuple[np.ndarray, np.ndarray],
    bodies: np.ndarray,
    half_m: np.ndarray,
    pos: np.ndarray,
    axes: np.ndarray,
) -> np.ndarray:
    points, room_m = sights
    outside = np.maximum(abs((points[bodies] - pos[..., None, :]) @ axes) - half_m[..., None, :], 0)
    return np.asarray((np.einsum("...i,...i", outside, outside) < room_m**2).any(-1))
