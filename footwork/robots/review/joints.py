"""Joint limits, speeds and jumps in a clip, and the timeline that turns per-frame measures into findings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import mujoco
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.transform import Rotation

from footwork.formats.motion import Motion
from footwork.formats.motion.findings import Finding
from footwork.robots.robot import Robot

LIMIT_TOLERANCE_RAD = 0.02  # retargeting rides the limits, and revisions of a robot round them differently
JUMP_RAD = 0.3
JUMP_M = 0.05
NEIGHBOURS = 5  # frames on each side
STANDS_OUT = 10  # times their scatter, which a quick shake of a wrist does not reach
JUMP_FPS = 30  # below this rate, ordinary motion changes more from frame to frame


def joint_findings(clip: Motion, robot: Robot) -> Iterator[Finding]:
    """Find limit violations, jumps and excess speeds, in the file's own frames, as resampling blurs them."""
    model, names, timeline = robot.model, robot.joint_names, Timeline(1 / clip.fps, clip.fps)
    links = [(model.body(body).name,) for body in model.jnt_bodyid[robot.joint_ids]]
    units = np.where(model.jnt_type[robot.joint_ids] == mujoco.mjtJoint.mjJNT_SLIDE, "m", "rad")
    yield from timeline.findings(
        "joint limit",
        above(past_limits(clip.joint_pos, robot), LIMIT_TOLERANCE_RAD),
        lambda j, x: (f"{names[j]} is {x:.2f} {units[j]} past its limit", links[j]),
    )

    slack = max(1, JUMP_FPS / clip.fps)
    turn = Rotation.from_quat(np.roll(clip.root_quat_w, -1, axis=1))
    root_moves = (np.diff(clip.root_pos_w, axis=0), (turn[1:] * turn[:-1].inv()).as_rotvec())
    for moves, limit, what in zip(root_moves, (JUMP_M, JUMP_RAD), ("jumps {:.2f} m", "turns {:.2f} rad")):
        yield from timeline.findings(
            "jump",
            above(np.linalg.norm(unexpected(moves), axis=1, keepdims=True), slack * limit),
            lambda _, x, what=what: (f"the root {what.format(x)} in one frame", (robot.base,)),  # type: ignore[misc]
        )
    moves = np.diff(clip.joint_pos, axis=0)
    jumps = above(np.abs(unexpected(moves)), slack * JUMP_RAD)
    yield from timeline.findings(
        "jump", jumps, lambda j, x: (f"{names[j]} jumps {x:.2f} {units[j]} in one frame", links[j])
    )

    speeds, limits = np.abs(np.r_[0 * moves[:1], moves]) * clip.fps, robot.velocity_limit
    yield from timeline.findings(
        "joint speed",
        above(speeds, limits) * (jumps == 0),
        lambda j, x: (f"{names[j]}, good for {limits[j]:g} {units[j]}/s, reaches {x:.1f}", links[j]),
    )


def past_limits(joint_pos: np.ndarray, robot: Robot) -> np.ndarray:
    """Return how far outside its range each joint is, or 0."""
    outside = np.abs(joint_pos - np.clip(joint_pos, *robot.joint_limits.T))
    return outside * robot.model.jnt_limited[robot.joint_ids]


def unexpected(moves: np.ndarray) -> np.ndarray:
    """Return the part of the move into each frame that those around it lack, where that stands out."""
    padded = np.pad(moves, ((NEIGHBOURS, NEIGHBOURS), (0, 0)), "reflect")
    window = sliding_window_view(padded, 2 * NEIGHBOURS + 1, 0)
    usual = np.median(window, axis=2)
    scatter = np.median(np.abs(window - usual[..., None]), axis=2)
    stands_out = (np.abs(moves - usual) > STANDS_OUT * scatter) & (np.abs(moves) > np.abs(usual))
    return np.r_[0 * moves[:1], (moves - usual) * stands_out]


@dataclass(frozen=True)
class Timeline:
    """The time axis of a per-frame measure."""

    dt: float  # between the rows of a measure
    fps: float  # of the file, by whose frames a user finds the place

    def findings(
        self,
        kind: str,
        amounts: np.ndarray,
        describe: Callable[[int, float], tuple[str, tuple[str, ...]]],
        level: str = "warning",
    ) -> Iterator[Finding]:
        """Yield a finding for each column of `amounts` (rows, parts) that is ever positive, worst first.

        `describe` takes a column and its largest amount, and gives the text and the bodies concerned.
        """
        worst = amounts.max(0, initial=0)
        for part in np.argsort(-worst, kind="stable")[: np.count_nonzero(worst)].tolist():
            spans = runs(amounts[:, part] > 0) * self.dt
            text, bodies = describe(part, float(worst[part]))
            at_s = amounts[:, part].argmax() * self.dt
            text += f" at {at_s:.2f} s (frame {round(at_s * self.fps)})"
            if len(spans) > 1:
                text += f", the worst of {len(spans)} times"
            elif (length_s := spans[0, 1] - spans[0, 0]) > max(1.5 * self.dt, 0.01):
                text += f"; it lasts {length_s:.2f} s"
            yield Finding(level, kind, text, tuple(spans), bodies)


def runs(flags: np.ndarray) -> np.ndarray:
    """Return where each run of true values starts, and one past where it ends, as (runs, 2)."""
    return np.flatnonzero(np.diff(np.r_[False, flags, False])).reshape(-1, 2)


def above(values: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    """Keep the values that exceed the limit, and set the others to zero."""
    return np.where(values > limit, values, 0.0)
