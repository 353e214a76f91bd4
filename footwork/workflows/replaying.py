"""Recording a rollout of a policy file or a motion clip, and showing recordings in Rerun or as videos."""

import copy
import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import mujoco
import numpy as np
import torch

from footwork import replay, robots
from footwork.errors import UserError, require_posix
from footwork.formats import deploy_log
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.formats.motion import Motion, is_motion, read_motion
from footwork.formats.recording import SUFFIX, Ground, Recording
from footwork.formats.settings import overrides
from footwork.formats.video import VideoSettings, is_video
from footwork.formats.vla.base import cameras_of
from footwork.physics import Parameter
from footwork.policies.algorithms.overlap import torch_threads
from footwork.policies.bases.external import attach_base
from footwork.policies.bases.opening import is_foreign
from footwork.replay.figure import with_human
from footwork.robots.reference import posed, reference
from footwork.robots.review import DT, Review, review
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks.env import Env
from footwork.tasks.residual import base_cameras
from footwork.tasks.task import Task
from footwork.tasks.vision.cameras import render
from footwork.workflows.loading import load_policy, open_for_robot, task_for
from footwork.workflows.log_playback import recording_of

if TYPE_CHECKING:
    from footwork.workflows.playing import Played

log = logging.getLogger(__name__)

MAX_SECONDS = 3600
IMAGE_SIDE = 128
_FIRST = torch.tensor([0])


def record(
    policy: Path | str,
    *,
    seconds: float | None = None,
    seed: int = 0,
    backend: str = "mujoco",
    task: str | Task | None = None,
    env: Mapping[str, Any] | None = None,
    command: Sequence[float] | None = None,
    base: Path | str | None = None,
    robot: Path | str | None = None,
    model: Path | str | None = None,
    base_settings: Mapping[str, Any] | None = None,
) -> Recording:
    """Record one robot's rollout, for `seconds` or an episode's length.

    `command` is held in place of the task's random ones. The other options are those of `evaluate`.
    """
    _check_seconds(seconds)
    file = open_for_robot(policy, task, robot, base_settings)
    chosen = task_for(file, task, env, seed, base, robot, model, base_settings)
    steps = max(1, round((seconds or min(chosen.episode_s, MAX_SECONDS)) / chosen.control_dt))
    with torch_threads(1):
        simulated = SimulatedRobots(file, chosen, 1, backend=backend, seed=seed)
        if command is not None:
            hold_command(simulated.env, command)
        recorder = Recorder(simulated)
        for _ in range(steps):
            recorder.step()
            if simulated.env.ended:
                simulated.reset()
    return recorder.take()


class Recorder:
    """Steps a simulation and records its first robot, whole or in chunks for a `replay.Streamer`."""

    def __init__(self, simulated: SimulatedRobots) -> None:
        self.simulated = simulated
        sized = copy.copy(simulated.env.task.model)  # a scene has one size for each shape: this episode's
        sized.geom_size = simulated.env.sim.parameter(Parameter.GEOM_SIZE)[0].numpy(force=True)
        self._scene = replay.scene_of(sized)
        self._rows: dict[str, list[np.ndarray]] = defaultdict(list)
        self._images: dict[str, list[np.ndarray]] = defaultdict(list)
        self._instructions: list[str] = []

    def step(self) -> None:
        """Take one control step and record it. The caller resets a robot whose episode has ended."""
        env = self.simulated.env
        task, inputs = env.task, {"commands": env.sensors.command}
        if task.base_policy:
            inputs["base_action"] = env.sensors.others["base_action"]
            self._instructions += task.instructions.now(env.world, _FIRST) if task.instructions else []
        for name, image in self._look().items():
            self._images[name].append(image[0])
        self.simulated.step()
        for name, values in (inputs | _frame(env)).items():
            self._rows[name].append(values[0].numpy(force=True).copy())

    def take(self) -> Recording:
        """Return the steps since the last call, of which there must be one or more."""
        task = self.simulated.env.task
        arrays: dict[str, Any] = {name: np.stack(values) for name, values in self._rows.items()}
        if task.ghost:
            arrays |= _ghost(task.model, arrays.pop("ghost_qpos"))
        named = {"commands": task.command_ranges, "actuals": task.command_ranges, "rewards": task.rewards}
        arrays |= {group: dict(zip(names, arrays[group].T)) for group, names in named.items()}
        recording = Recording(
            title=task.name,
            control_dt=task.control_dt,
            scene=self._scene,
            body_names=tuple(task.model.body(i).name for i in range(task.model.nbody)),
            command_axes=task.command_axes,
            instructions=tuple(self._instructions),
            images={name: np.stack(frames) for name, frames in self._images.items()},
            **_described(task.robot),
            **arrays,
        )
        for taken in (self._rows, self._images, self._instructions):
            taken.clear()
        return recording

    def _look(self) -> dict[str, np.ndarray]:
        """The images that the policy is given and, under a base policy, the other cameras' too."""
        env, policy = self.simulated.env, self.simulated.policy
        task, seen = env.task, base_cameras(env.task)
        shown = task.cameras if seen or (task.base_policy and task.instructions) else ()
        shapes = {name: seen.get(name, (1, 1)) for name in shown}
        sizes = {name: (IMAGE_SIDE, IMAGE_SIDE * width // height) for name, (height, width) in shapes.items()}
        return render(env.world, task.cameras, sizes | (cameras_of(policy) if policy else {}), _FIRST)


@overload
def play(
    source: Recording | Path | str,
    save: Path | str | None = None,
    *,
    live: Literal[False] = False,
    video: VideoSettings | Mapping[str, Any] | None = None,
    **options: Any,
) -> Recording | None: ...
@overload
def play(
    source: Path | str | Sequence[Path | str],
    save: Path | str | None = None,
    *,
    live: Literal[True],
    **options: Any,
) -> "Played": ...
def play(
    source: Recording | Path | str | Sequence[Path | str],
    save: Path | str | None = None,
    *,
    live: bool = False,
    video: VideoSettings | Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Open Rerun on a recording, a log, a clip, or a policy that is recorded with `record`'s options.

    Given `save`, only write that .rrd, .mp4 or .gif file, which needs no display. `video` has a video's
    settings. Returns the recording, or None for a policy of a Gymnasium environment, which has only a video.
    With `live`, run a policy in real time instead: the options and the result are `playing.play_live`'s.
    """
    if live:
        require_posix("live play")
        from footwork.workflows.playing import play_live  # which imports this module

        if video is not None:
            raise UserError("live play makes no video; leave out `video` or `live`")
        if isinstance(source, Recording):
            raise UserError("a recording cannot be played live; give a policy, or leave out `live`")
        return play_live(source, save=save, **options)
    if not isinstance(source, Recording | os.PathLike | str):
        raise UserError("several policies take turns only in live play; add live=True, or give one")
    if not isinstance(video, VideoSettings):
        video = overrides.apply(VideoSettings(), video or {}, "video.{}".format)
    destination = None if save is None else Path(save)
    replay.check_destination(destination, video)
    if film_external(source, destination, video, **options) is not None:
        return None
    recording = load_or_record(source, **options)
    replay.show(recording, destination, video)
    return recording


def film_external(
    source: Recording | Path | str, save: Path | None, video: VideoSettings, **options: Any
) -> float | None:
    """Film a Gymnasium environment's policy and return the seconds; None for any other source or file."""
    if save is None or not is_video(save) or isinstance(source, Recording) or not _is_policy(source):
        return None
    if is_foreign(source) or not isinstance(file := load_policy(source), ExternalPolicyFile):
        return None
    from footwork.workflows.gym_playback import save_gym_video  # SciPy and PyAV are slow to import

    if stray := sorted(options.keys() - {"seconds", "seed", "task", "env", "base"}):
        raise UserError(f"{source} is for another library's environment; leave out {', '.join(stray)}")
    _check_seconds(options.get("seconds"))
    return save_gym_video(attach_base(file, options.pop("base", None)), save, video, **options)


def _is_policy(source: Path | str) -> bool:
    is_clip = is_motion(source) and not Path(source).is_dir()
    return not is_clip and Path(source).suffix not in (SUFFIX, deploy_log.SUFFIX)


def load_or_record(source: Recording | Path | str, **options: Any) -> Recording:
    """Get a recording from a .rollout file, a robot's log, a motion clip or a policy."""
    is_log = False
    if not isinstance(source, Recording):
        if _is_policy(source):
            return record(source, **options)
        if is_motion(source):
            return record_motion(source, **options)
        is_log = Path(source).suffix == deploy_log.SUFFIX
    if options:
        kind = "log" if is_log else "recording"
        raise UserError(f"a {kind} is shown as it is; leave out {', '.join(options)}, or give a policy")
    if isinstance(source, Recording):
        return source
    return recording_of(source) if is_log else Recording.load(Path(source))


def review_motion(
    clip: Motion | Path | str, *, robot: robots.Robot | Path | str = "g1", fps: float | None = None
) -> Review:
    """Report what in a motion clip the robot cannot do. `fps` replaces the clip's frame rate."""
    return review(*_opened(clip, robot, fps))


def record_motion(
    clip: Motion | Path | str, *, robot: robots.Robot | Path | str = "g1", fps: float | None = None
) -> Recording:
    """Record the robot as a clip poses it, with the clip's review, for `play`. Nothing is simulated."""
    motion, chosen = _opened(clip, robot, fps)
    poses = reference(motion, chosen, DT)
    recording = Recording(
        title=motion.name,
        control_dt=DT,
        scene=replace(replay.scene_of(chosen.model), ground=Ground()),
        body_names=poses.body_names,
        **_described(chosen),
        body_pos_w=poses.body_pos_w,
        body_quat_w=poses.body_quat_w,
        contact_force_w=np.zeros_like(poses.body_pos_w),
        joint_pos=poses.joint_pos,
        joint_target=poses.joint_pos,
        joint_torque=np.zeros_like(poses.joint_pos),
        episode_start=np.arange(poses.steps) == 0,
        review=review(motion, chosen),
    )
    human = motion.human_bones_w
    return recording if human is None else with_human(recording, human, motion.fps)


def _check_seconds(seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds <= MAX_SECONDS:
        raise UserError(f"seconds must be above 0 and at most {MAX_SECONDS}, not {seconds}")


def _opened(
    clip: Motion | Path | str, robot: robots.Robot | Path | str, fps: float | None
) -> tuple[Motion, robots.Robot]:
    if not isinstance(clip, Motion):
        clip = read_motion(clip, fps)
    elif fps is not None:
        clip = replace(clip, fps=fps, fps_assumed=False)
    return clip, robot if isinstance(robot, robots.Robot) else robots.load(robots.located(robot))


def _described(robot: robots.Robot) -> dict[str, Any]:
    """The fields of a recording that describe its robot."""
    return {
        "joint_names": tuple(robot.joint_names),
        "foot_names": robot.feet,
        "base_name": robot.base,
        "foot_height_m": robot.foot_height_m,
        "velocity_limit": robot.velocity_limit,
        "effort_limit": robot.effort_limit,
    }


def _frame(env: Env) -> dict[str, torch.Tensor]:
    world, commands = env.world, env.task.commands
    scans = [sensor.points_w(world) for sensor in env.task.sensors.values() if sensor.points_w]
    return {
        **({"scan_points_w": torch.cat(scans, 1)} if scans else {}),
        **({"ghost_qpos": env.task.ghost(world)} if env.task.ghost else {}),
        "body_pos_w": env.sim.body_pos_w,
        "body_quat_w": env.sim.body_quat_w,
        "contact_force_w": env.sim.contact_force_w,
        "joint_pos": world.joint_pos,
        "joint_vel": world.joint_vel,
        "joint_target": env.joint_target,
        "joint_torque": world.joint_torque,
        "episode_start": world.episode_steps == 1,
        "actuals": commands.achieved(world) if commands else world.command,
        "rewards": env.reward_terms.T,
    }


def _ghost(model: mujoco.MjModel, qpos: np.ndarray) -> dict[str, np.ndarray]:
    poses = np.array([np.hstack([data.xpos, data.xquat]) for data in posed(model, qpos)], np.float32)
    return {"ghost_pos_w": poses[..., :3], "ghost_quat_w": poses[..., 3:]}


def hold_command(env: Env, command: Sequence[float]) -> None:
    """Hold a command in place of the random ones, and warn of values outside the trained ranges."""
    ranges = env.task.command_ranges
    if not ranges:
        raise UserError(f"{env.task.name} has no commands; leave out the command")
    env.hold_command(command)
    for value, (name, (low, high)) in zip(command, ranges.items()):
        if not low <= value <= high:
            log.warning("%s = %g is outside the task's range of %g to %g", name, value, low, high)
