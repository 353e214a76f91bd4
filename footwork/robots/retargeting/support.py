"""Where the floor is under a human, and when each foot is planted on it. Lengths are in legs."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import grey_opening, median_filter, minimum_filter1d

from footwork.robots.retargeting.human import Human
from footwork.robots.retargeting.smoothing import bridged, smoothed
from footwork.robots.review.joints import runs

WINDOW_S = 1.6  # twice the longest flight
FLESH = 0.08  # around a joint that lies on the floor
NEAR_FLOOR = 0.06
NEAR_OTHER_FOOT = 0.04
TOUCHING = 0.02
STILL_PER_S = 0.45
SKID_PER_S = 1.5  # a foot that alone can bear the body is planted, up to this speed along the floor
TREADMILL_PER_S = 0.5
LONGEST_SKID = 0.4
SHORTEST_S = 0.08  # the top of a hop is slow for less


@dataclass(frozen=True)
class Support:
    """What carries a human, frame by frame."""

    ground_w: np.ndarray
    """(frames, 3), in the file's unit: the floor's height, and how far it has moved, as a treadmill does."""
    planted: np.ndarray  # (frames, feet)
    on_feet: np.ndarray  # (frames, feet): touching the floor, whether planted or sliding
    on_body: np.ndarray  # (frames,): another part than a foot touches it

    @property
    def flying(self) -> np.ndarray:
        """The frames in which nothing touches the floor."""
        return np.asarray(~self.on_feet.any(1) & ~self.on_body)


def find_support(human: Human, leg: float, fps: float, floor: float | None, may_move: bool) -> Support:
    """Find the contacts. Unless it is given, the floor follows the lowest part, since a capture drifts.

    With `may_move`, feet that keep sliding one way, as in a clip made in place, are on a treadmill.
    """
    soles = smoothed(human.soles_w / leg, 0.015, fps)
    feet = soles[..., 2].min(2)
    others = np.min([x[:, 2] for name, x in human.pos_w.items() if "ankle" not in name], axis=0) / leg - FLESH
    lowest, window = np.minimum(feet.min(1), others), round(WINDOW_S * fps) | 1
    level = (
        smoothed(grey_opening(lowest, window), 0.3, fps) if floor is None else np.full(len(feet), floor / leg)
    )

    velocities = np.gradient(soles, axis=0) * fps
    belt = _belt(soles, velocities, feet.min(1) < level + NEAR_FLOOR, fps) * may_move
    velocities -= belt[:, None, None]
    is_low = soles[..., 2] < feet[..., None] + NEAR_OTHER_FOOT
    speeds, skids = (
        np.where(is_low, np.linalg.norm(velocities[..., :n], axis=-1), np.inf).min(2) for n in (3, 2)
    )
    is_near = feet < np.minimum(level + NEAR_FLOOR, lowest + NEAR_OTHER_FOOT)[:, None]
    planted = _lasting(is_near & (speeds < STILL_PER_S), soles, SHORTEST_S, fps)

    if floor is None:
        lands = (lowest == minimum_filter1d(lowest, round(0.15 * fps) | 1)) & (
            lowest < level + 2 * NEAR_FLOOR
        )
        under = np.where(planted.any(1), np.where(planted, feet, np.inf).min(1), lowest)
        level = level + smoothed(bridged(under - level, planted.any(1) | lands), 0.05, fps)
    heights = feet - level[:, None]
    on_body = others < level + TOUCHING
    planted = _lasting(planted | ((heights < TOUCHING) & (speeds < STILL_PER_S)), soles, SHORTEST_S / 2, fps)
    skidding = _bearing(planted, heights, fps) & (skids < SKID_PER_S) & ~on_body[:, None]
    for flags, speed in zip(skidding.T, skids.T):
        for start, end in runs(flags):
            flags[start:end] = speed[start:end].sum() / fps < LONGEST_SKID
    planted = _lasting(planted | skidding, soles, SHORTEST_S / 2, fps)
    ground_w = leg * np.column_stack([belt[:, :2].cumsum(0) / fps, level])
    return Support(ground_w, planted, planted | (heights < TOUCHING), on_body)


def _bearing(planted: np.ndarray, heights: np.ndarray, fps: float) -> np.ndarray:
    """The feet that must bear the body although they are not still, as is usual in a capture from video."""
    bears, touches = np.zeros_like(planted), heights < TOUCHING
    is_down, is_free = touches.max(1), ~planted.max(1)
    for span in (slice(*x) for x in runs(is_free)):
        bears[span] = touches[span] & is_down[span].all()
    for start, end in runs(is_down & is_free):  # longer than a take-off
        bears[start:end] |= touches[start:end] & (end - start > 2 * SHORTEST_S * fps)
    for foot in range(2):  # a landing between two flights
        for span in (slice(*x) for x in runs(heights[:, foot] < NEAR_FLOOR)):
            bears[span, foot] |= touches[span, foot].any() and not planted[span].any()
    return bears


def _belt(soles: np.ndarray, velocities: np.ndarray, is_down: np.ndarray, fps: float) -> np.ndarray:
    """The velocity that the slowest of the lowest points has for most of the time, if it has any."""
    heights, velocities = soles[..., 2].reshape(-1, 4), velocities.reshape(-1, 4, 3) * [1, 1, 0]
    speeds = np.where(
        heights < heights.min(1, keepdims=True) + TOUCHING, np.linalg.norm(velocities, axis=2), np.inf
    )
    slowest = bridged(velocities[np.arange(len(speeds)), speeds.argmin(1)], is_down)
    for start, end in runs(~is_down):  # longer than a stride's flight, or at an end of the clip
        slowest[start:end] *= start > 0 and end < len(is_down) and end - start < WINDOW_S / 4 * fps
    usual = np.column_stack([median_filter(x, round(2 * WINDOW_S * fps) | 1) for x in slowest.T])
    return smoothed(usual * (np.linalg.norm(usual, axis=1, keepdims=True) > TREADMILL_PER_S), 0.2, fps)


def _lasting(planted: np.ndarray, soles: np.ndarray, shortest_s: float, fps: float) -> np.ndarray:
    """Mend the stances that noise has broken, which left the foot where it was, and drop the brief ones."""
    for foot, flags in enumerate(planted.T):
        for start, end in runs(~flags):
            if start and end < len(flags) and end - start < 2 * SHORTEST_S * fps:
                moved = np.linalg.norm(soles[start : end + 1, foot] - soles[start - 1, foot], axis=-1).max(0)
                flags[start:end] = moved.min() < 1.5 * TOUCHING
        for start, end in runs(flags):
            flags[start:end] = end - start >= min(shortest_s * fps, len(flags))
    return planted
