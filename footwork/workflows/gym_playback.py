"""A video of a policy in its Gymnasium environment."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
from PIL import Image, ImageOps

from footwork.errors import UserError, one_line
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.formats.recording import Recording
from footwork.formats.video import VideoSettings
from footwork.replay import scene_of
from footwork.replay.video.encoding import write_video
from footwork.replay.video.filming import save_video
from footwork.tasks import registry
from footwork.tasks.adapters import gym
from footwork.workflows.evaluating import external_task

DEFAULT_SECONDS = 10.0  # for an environment with no time limit
DEFAULT_FPS = 30  # for one that does not say how long a step takes


def save_gym_video(
    policy: ExternalPolicyFile,
    path: Path,
    video: VideoSettings,
    *,
    seconds: float | None = None,
    seed: int = 0,
    task: str | None = None,
    env: Mapping[str, Any] | None = None,
) -> float:
    """Film a policy for `seconds` or an episode's length, and return that time.

    A MuJoCo environment is filmed as a robot is, without OpenGL. Any other draws its own frames.
    """
    name = registry.named(task) if task else policy.info.task
    if not name.startswith(gym.PREFIX):
        raise UserError(f"footwork cannot film {name}; use its own library's recorder, or give --task gym:ID")
    _, settings = external_task(policy, task, env)
    assert isinstance(settings, gym.GymSettings)
    options = settings.options
    with closing(gym.make(name.removeprefix(gym.PREFIX), options)) as made:
        sizes = [gymnasium.spaces.flatdim(space) for space in (made.observation_space, made.action_space)]
        if sizes != [policy.observation_size, policy.action_size]:
            raise UserError(f"{policy.name} does not fit the observations or actions of {name}; name its own")
        inner: Any = made.unwrapped
        dt = getattr(inner, "dt", None) or 1 / (made.metadata.get("render_fps") or DEFAULT_FPS)
        episode_s = dt * ((made.spec and made.spec.max_episode_steps) or 0)
        steps = max(1, round((seconds or episode_s or DEFAULT_SECONDS) / dt))
        if isinstance(getattr(inner, "data", None), mujoco.MjData):
            save_video(_recording(name, inner.data, dt, islice(_run(policy, made, seed), steps)), path, video)
            return steps * dt
        if "rgb_array" not in made.metadata.get("render_modes", ()):
            raise UserError(f"{name} cannot draw itself; give it the render mode rgb_array")
    if fixed := [
        x for x in ("azimuth", "elevation", "zoom") if getattr(video, x) != getattr(VideoSettings(), x)
    ]:
        raise UserError(f"{name} has its own camera; leave out the video's {', '.join(fixed)}")
    shown = [min(int(time_s / dt + 1e-6), steps - 1) for time_s in video.frame_times_s(path, steps * dt)]
    arguments: dict[str, Any] = gym.parsed(options) | {"render_mode": "rgb_array"}
    try:
        with closing(gymnasium.make(name.removeprefix(gym.PREFIX), **arguments)) as made:
            size = video.size(path) if video.width or video.height else None
            frames = _own_frames(made, _run(policy, made, seed), shown, size)
            write_video(path, frames, video.frame_rate(path), len(shown))
    except (gymnasium.error.Error, ImportError) as error:  # whose text names what to install
        raise UserError(f"{name} cannot draw itself: {one_line(error, 400)}") from error
    return steps * dt


def _run(policy: ExternalPolicyFile, env: gymnasium.Env, seed: int) -> Iterator[bool]:
    """Run episodes without end. Before each step, yield whether it is an episode's first."""
    space: Any = env.action_space
    observation, _ = env.reset(seed=seed)
    while True:
        policy.reset()
        first, ended = True, False
        while not ended:
            yield first
            flat = np.asarray(gymnasium.spaces.flatten(env.observation_space, observation), np.float32)
            action = policy(flat[None]).reshape(space.shape).astype(space.dtype)
            observation, _, terminated, truncated, _ = env.step(action)
            first, ended = False, bool(terminated or truncated) or not np.isfinite(flat).all()
        observation, _ = env.reset()


def _recording(name: str, data: mujoco.MjData, dt: float, steps: Iterator[bool]) -> Recording:
    """The bodies' poses alone. The camera follows the first body that is not the world."""
    model = data.model
    starts, pos_w, quat_w = zip(*((first, data.xpos.copy(), data.xquat.copy()) for first in steps))
    names = ("world", *(f"body {i}" for i in range(1, model.nbody)))  # the model's may be empty
    no_joints = np.zeros((len(starts), 0))
    return Recording(
        title=name,
        control_dt=dt,
        scene=scene_of(model),
        body_names=names,
        joint_names=(),
        foot_names=(),
        base_name=names[:2][-1],
        body_pos_w=np.array(pos_w),
        body_quat_w=np.array(quat_w),
        contact_force_w=np.zeros_like(pos_w),
        joint_pos=no_joints,
        joint_target=no_joints,
        joint_torque=no_joints,
        episode_start=np.array(starts),
    )


def _own_frames(
    env: gymnasium.Env, steps: Iterator[bool], shown: list[int], size: tuple[int, int] | None
) -> Iterator[np.ndarray]:
    """The environment's images at the steps `shown`, at `size` or else at their own, made even."""
    for repeats, _ in zip(np.bincount(shown), steps):
        if repeats:
            image = Image.fromarray(np.asarray(env.render(), np.uint8)).convert("RGB")
            size = size or (image.width + image.width % 2, image.height + image.height % 2)
            yield from [
                np.asarray(ImageOps.pad(image, size, color=tuple(np.asarray(image)[0, 0].tolist())))
            ] * repeats
