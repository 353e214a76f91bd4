"""Where the robot's feet and hips go, so that planted feet stay put and flight is kept."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.spatial.transform import Rotation

from footwork.robots.retargeting.smoothing import bridged, smoothed
from footwork.robots.retargeting.solver import Goals
from footwork.robots.retargeting.support import Support
from footwork.robots.review.joints import runs

FLAT_RAD = 0.15  # a human's foot that is tilted by less lies flat, and one tilted by thrice that is left so
LEVEL_RAD = 0.05  # likewise for the roll that the robot's ankle reaches
TWIST_RAD = 0.15  # a planted foot turns only when the human's has turned by more
EDGE_M = 0.002  # points of a sole that are this much higher hardly bear
STEP_SLOPE = 0.5  # of a foot's rise from the floor
HIGHEST_STEP_M = 0.03
LONGEST_HOP_S = 0.6
HIGH_M = 0.25  # a foot that is this high follows its leg, and keeps to no path of its own
SWAY_S = 0.15  # about the time in which weight shifts from one foot to the other


@dataclass(frozen=True)
class Foot:
    """A foot's path."""

    pos_w: np.ndarray  # (frames, 3), of the ankle
    rot_w: np.ndarray  # (frames, 3, 3)
    sole: np.ndarray  # (points, 3), in the foot's frame

    @property
    def sole_w(self) -> np.ndarray:
        """The sole's points, (frames, points, 3)."""
        return np.asarray(self.pos_w[:, None] + self.sole @ self.rot_w.transpose(0, 2, 1))

    @property
    def height_m(self) -> np.ndarray:
        """The height of its lowest point."""
        return np.asarray(self.sole_w[..., 2].min(1))


def flattened(rot_w: np.ndarray, planted: np.ndarray, is_alone: np.ndarray) -> np.ndarray:
    """Lay a human's foot flat while it is planted and nearly so. A robot's sole does not give.

    In a stance that bears the body alone, the heel comes down, since a robot's ankle is too weak for tiptoe.
    """
    yaw, pitch, roll = _angles(rot_w).T
    for span in (slice(*x) for x in runs(planted)):
        pitch[span] -= max(pitch[span].min(), 0) * (is_alone[span].mean() > 0.5)
    flat = _matrices(yaw, _deadband(pitch, FLAT_RAD), _deadband(roll, 2 * FLAT_RAD))
    return _carried_over(rot_w, flat, planted)


def plan(
    hips_w: np.ndarray,
    feet: list[Foot],
    human: list[Foot],
    support: Support,
    body_height_m: np.ndarray,
    fps: float,
) -> Goals:
    """Plan the second stage's goals.

    `hips_w` and `feet` are the robot's after the first stage, and `human` has the scaled human's feet.
    `body_height_m` is that of the robot's lowest point, in the frames where the human is `on_body`.
    """
    heights = np.stack([foot.height_m for foot in feet], axis=1)
    # The hips sink until every foot that touches can, since a straight leg cannot reach any further.
    above = np.where(support.on_feet, heights, -np.inf).max(1)
    above[support.on_body] = np.where(
        np.isfinite(above[support.on_body]), above[support.on_body], body_height_m
    )
    drop = smoothed(bridged(above, ~support.flying), 0.05, fps)[:, None] * [0, 0, 1]
    placed = [
        _placed(Foot(foot.pos_w - drop, foot.rot_w, foot.sole), theirs.rot_w, planted, other, fps)
        for foot, theirs, planted, other in zip(feet, human, support.planted.T, support.planted.T[::-1])
    ]
    # A robot's hips are wider than a human's, and must still come over the foot that bears them.
    apart = np.stack([ours.pos_w - theirs.pos_w for ours, theirs in zip(placed, human)], axis=1) * [1, 1, 0]
    bearing = support.on_feet[..., None]
    shift = bridged((apart * bearing).sum(1) / np.maximum(bearing.sum(1), 1), support.on_feet.max(1))
    firm = np.minimum(1, 2 * smoothed(maximum_filter1d(support.planted, 3, axis=0), 0.03, fps))
    firm -= np.clip(np.stack([foot.height_m for foot in placed], axis=1) / HIGH_M, 0, 1) ** 2
    return Goals(
        hips_w - drop + smoothed(shift, SWAY_S, fps),
        np.stack([foot.pos_w for foot in placed], axis=1),
        np.stack([foot.rot_w for foot in placed], axis=1),
        firm,
    )


def unchanged(hips_w: np.ndarray, feet: list[Foot]) -> Goals:
    """Return the goals that leave the feet on their paths, for motion that is a robot's already."""
    pos_w = np.stack([_above(foot, 0.0) for foot in feet], axis=1)
    return Goals(hips_w, pos_w, np.stack([foot.rot_w for foot in feet], axis=1), np.zeros(pos_w.shape[:2]))


def _placed(foot: Foot, human_rot_w: np.ndarray, planted: np.ndarray, other: np.ndarray, fps: float) -> Foot:
    """Pin a foot in each stance, where it may roll and pivot, and ease the difference out in between."""
    rot_w, pos_w, spans = foot.rot_w.copy(), foot.pos_w.copy(), runs(planted)
    for span in (slice(*x) for x in spans):
        (own_yaw, _, roll), (yaw, pitch, _) = _angles(foot.rot_w[span]).T, _angles(human_rot_w[span]).T
        yaw = smoothed(_with_play(np.unwrap(yaw)), 0.03, fps)
        yaw += np.angle(np.exp(1j * (own_yaw - yaw)).mean())
        rot_w[span] = _matrices(yaw, pitch, _deadband(roll, LEVEL_RAD))
        pos_w[span] = _rolled(Foot(foot.pos_w[span], rot_w[span], foot.sole))
    rot_w = _carried_over(foot.rot_w, rot_w, planted)
    pos_w = foot.pos_w + bridged(pos_w - foot.pos_w, planted)
    return Foot(_above(Foot(pos_w, rot_w, foot.sole), _lift_m(pos_w, planted, other, fps)), rot_w, foot.sole)


def _lift_m(pos_w: np.ndarray, planted: np.ndarray, other: np.ndarray, fps: float) -> np.ndarray:
    """A foot's least height between stances. People shuffle along the floor, where a robot would trip."""
    lift_m = np.zeros(len(planted))
    for start, end in runs(~planted):
        stances = [frame for frame in (start - 1, end) if 0 <= frame < len(planted)]
        if stances:
            away_m = np.linalg.norm(pos_w[start:end, None, :2] - pos_w[stances, :2], axis=2).min(1)
            lift_m[start:end] = HIGHEST_STEP_M * np.tanh(STEP_SLOPE * away_m / HIGHEST_STEP_M)
    # With no stance near in time the human truly slides, and the robot must not hover.
    return lift_m * smoothed(maximum_filter1d(planted | other, round(LONGEST_HOP_S * fps) | 1), 0.05, fps)


def _above(foot: Foot, height_m: np.ndarray | float) -> np.ndarray:
    return np.asarray(foot.pos_w + np.maximum(0, height_m - foot.height_m)[:, None] * [0, 0, 1])


def _rolled(foot: Foot) -> np.ndarray:
    """The ankle's path that keeps the bearing point of the sole still on the floor, nearest to its own."""
    sole_w = foot.sole_w
    heights = sole_w[..., 2] - sole_w[..., 2].min(1, keepdims=True)
    # Of the points that bear, a pivot is about the one that the human moves least.
    slips = np.square(np.diff(sole_w[..., :2], axis=0)).sum(-1)
    weights = np.exp(-(heights[1:] + heights[:-1]) / (2 * EDGE_M)) / (slips + 1e-8) + 1e-30
    turned = np.diff(sole_w - foot.pos_w[:, None], axis=0)
    moves = -(turned * weights[..., None]).sum(1) / weights.sum(1)[:, None]
    path = np.vstack([np.zeros(3), moves.cumsum(0)])
    path += (foot.pos_w - path).mean(0)
    path[:, 2] = foot.pos_w[:, 2] - foot.height_m
    return path


def _with_play(angles: np.ndarray) -> np.ndarray:
    """Follow the angles through a gear with backlash, starting where it can stay longest."""
    spread = np.maximum.accumulate(angles) - np.minimum.accumulate(angles)
    first = angles[spread <= 2 * TWIST_RAD]
    held, followed = (first.max() + first.min()) / 2, []
    for value in angles.tolist():
        followed.append(held := min(max(held, value - TWIST_RAD), value + TWIST_RAD))
    return np.array(followed)


def _deadband(angles: np.ndarray, width: float) -> np.ndarray:
    return np.asarray(np.sign(angles) * np.clip(1.5 * (np.abs(angles) - width), 0, np.abs(angles)))


def _angles(rot_w: np.ndarray) -> np.ndarray:
    """Yaw, pitch and roll, with the yaw taken from the sideways axis, which stays level on tiptoe."""
    left = rot_w[..., 1]
    yaw, roll = np.arctan2(-left[:, 0], left[:, 1]), np.arcsin(np.clip(left[:, 2], -1, 1))
    return np.stack([yaw, np.arctan2(-rot_w[:, 2, 0], rot_w[:, 2, 2]), roll], axis=1)


def _matrices(yaw: np.ndarray, pitch: np.ndarray, roll: np.ndarray) -> np.ndarray:
    return np.asarray(Rotation.from_euler("ZXY", np.stack([yaw, roll, pitch], axis=1)).as_matrix())


def _carried_over(rot_w: np.ndarray, changed_w: np.ndarray, planted: np.ndarray) -> np.ndarray:
    """Take the changed rotations while planted, and ease the change from one stance's to the next's."""
    change = Rotation.from_matrix(rot_w.transpose(0, 2, 1) @ changed_w).as_rotvec()
    return np.asarray(rot_w @ Rotation.from_rotvec(bridged(change, planted)).as_matrix())
