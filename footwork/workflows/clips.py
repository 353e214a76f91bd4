"""Reviewing a motion clip, and making a recording of it to watch."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from footwork import replay, robots
from footwork.formats.motion import Motion, read_motion
from footwork.formats.recording import Ground, Recording
from footwork.robots.reference import reference
from footwork.robots.review import DT, Review, review


def review_motion(
    clip: Motion | Path | str, *, robot: robots.Robot | Path | str = "g1", fps: float | None = None
) -> Review:
    """What in a clip the robot cannot do. `fps` replaces the clip's frame rate."""
    return review(*_opened(clip, robot, fps))


def record_motion(
    clip: Motion | Path | str, *, robot: robots.Robot | Path | str = "g1", fps: float | None = None
) -> Recording:
    """The robot posed by a clip, with the clip's review, for `footwork.play`. Nothing is simulated."""
    motion, chosen = _opened(clip, robot, fps)
    poses = reference(motion, chosen, DT)
    return Recording(
        title=motion.name,
        control_dt=DT,
        scene=replace(replay.scene_of(chosen.model), ground=Ground()),
        body_names=poses.body_names,
        joint_names=tuple(chosen.joint_names),
        foot_names=chosen.feet,
        base_name=chosen.base,
        body_pos_w=poses.body_pos_w,
        body_quat_w=poses.body_quat_w,
        contact_force_w=np.zeros_like(poses.body_pos_w),
        joint_pos=poses.joint_pos,
        joint_target=poses.joint_pos,
        joint_torque=np.zeros_like(poses.joint_pos),
        episode_start=np.arange(poses.steps) == 0,
        review=review(motion, chosen),
    )


def _opened(
    clip: Motion | Path | str, robot: robots.Robot | Path | str, fps: float | None
) -> tuple[Motion, robots.Robot]:
    if not isinstance(clip, Motion):
        clip = read_motion(clip, fps)
    elif fps is not None:
        clip = replace(clip, fps=fps, fps_assumed=False)
    return clip, robot if isinstance(robot, robots.Robot) else robots.load(robots.located(robot))
