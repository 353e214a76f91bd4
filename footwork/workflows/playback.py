"""Recording one robot under a policy file, and watching recordings."""

import copy
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import torch

from footwork import replay
from footwork.errors import UserError
from footwork.formats import deploy_log
from footwork.formats.motion import is_motion
from footwork.formats.recording import SUFFIX, Recording
from footwork.physics import Parameter
from footwork.policies.threads import torch_threads
from footwork.robots.posing import posed
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks.env import Env
from footwork.tasks.task import Task
from footwork.tasks.vision.cameras import photograph
from footwork.workflows.clips import record_motion
from footwork.workflows.log_playback import recording_of
from footwork.workflows.policy_source import open_file, task_for

log = logging.getLogger(__name__)

LONGEST_S = 3600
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
) -> Recording:
    """One robot, for `seconds` or an episode's length. `command` is held in place of the task's own."""
    if seconds is not None and not 0 < seconds <= LONGEST_S:
        raise UserError(f"seconds must be above 0 and at most {LONGEST_S}, not {seconds}")
    file = open_file(policy)
    chosen = task_for(file, task, env, seed, base, robot)
    steps = max(1, round((seconds or min(chosen.episode_s, LONGEST_S)) / chosen.control_dt))
    rows: dict[str, list[np.ndarray]] = defaultdict(list)
    images: dict[str, list[np.ndarray]] = defaultdict(list)
    told: list[str] = []
    sizes = dict.fromkeys(chosen.cameras, (IMAGE_SIDE, IMAGE_SIDE))
    with torch_threads(1):
        robots = SimulatedRobots(file, chosen, 1, backend=backend, seed=seed)
        if command is not None:
            _hold(robots.env, command)
        sized = copy.copy(chosen.model)  # a scene has one size for each shape: the first episode's
        sized.geom_size = robots.env.sim.parameter(Parameter.GEOM_SIZE)[0].numpy(force=True)
        for _ in range(steps):
            asked = {"commands": robots.env.sensors.command}
            if chosen.base_policy and chosen.instructions:
                asked["base_action"] = robots.env.sensors.others["base_action"]
                told += chosen.instructions.now(robots.env.world, _FIRST)
                for name, image in photograph(robots.env.world, chosen.cameras, sizes, _FIRST).items():
                    images[name].append(image[0])
            robots.step()
            for name, values in (asked | _moment(robots.env)).items():
                rows[name].append(values[0].numpy(force=True).copy())
            if robots.env.ended:
                robots.reset()
    arrays: dict[str, Any] = {name: np.stack(values) for name, values in rows.items()}
    if chosen.ghost:
        arrays |= _ghost(chosen.model, arrays.pop("ghost_qpos"))
    named = {"commands": chosen.command_ranges, "actuals": chosen.command_ranges, "rewards": chosen.rewards}
    arrays |= {group: dict(zip(names, arrays[group].T)) for group, names in named.items()}
    return Recording(
        title=chosen.name,
        control_dt=chosen.control_dt,
        scene=replay.scene_of(sized),
        body_names=tuple(chosen.model.body(i).name for i in range(chosen.model.nbody)),
        joint_names=tuple(chosen.robot.joint_names),
        foot_names=chosen.robot.feet,
        base_name=chosen.robot.base,
        instructions=tuple(told),
        images={name: np.stack(frames) for name, frames in images.items()},
        **arrays,
    )


def play(source: Recording | Path | str, save: Path | str | None = None, **options: Any) -> Recording:
    """Open Rerun on a recording, a log, a clip, or a policy that is recorded with `record`'s options.

    Given `save`, only write that .rrd file, which needs no display.
    """
    destination = None if save is None else Path(save)
    replay.check_destination(destination)
    recording = load_or_record(source, **options)
    replay.show(recording, destination)
    return recording


def load_or_record(source: Recording | Path | str, **options: Any) -> Recording:
    """From a recording, a robot's log, a motion clip or a policy."""
    is_log = False
    if not isinstance(source, Recording):
        if is_motion(source) and not Path(source).is_dir():
            return record_motion(source, **options)
        is_log = Path(source).suffix == deploy_log.SUFFIX
        if not is_log and Path(source).suffix != SUFFIX:
            return record(source, **options)
    if options:
        kind = "log" if is_log else "recording"
        raise UserError(f"a {kind} is shown as it is; leave out {', '.join(options)}, or give a policy")
    if isinstance(source, Recording):
        return source
    return recording_of(source) if is_log else Recording.load(Path(source))


def _moment(env: Env) -> dict[str, torch.Tensor]:
    world, commands = env.world, env.task.commands
    scans = [sensor.points_w(world) for sensor in env.task.sensors.values() if sensor.points_w]
    return {
        **({"scan_points_w": torch.cat(scans, 1)} if scans else {}),
        **({"ghost_qpos": env.task.ghost(world)} if env.task.ghost else {}),
        "body_pos_w": env.sim.body_pos_w,
        "body_quat_w": env.sim.body_quat_w,
        "contact_force_w": env.sim.contact_force_w,
        "joint_pos": world.joint_pos,
        "joint_target": env.joint_target,
        "joint_torque": world.joint_torque,
        "episode_start": world.episode_steps == 1,
        "actuals": commands.achieved(world) if commands else world.command,
        "rewards": env.reward_terms.T,
    }


def _ghost(model: mujoco.MjModel, qpos: np.ndarray) -> dict[str, np.ndarray]:
    poses = np.array([np.hstack([data.xpos, data.xquat]) for data in posed(model, qpos)], np.float32)
    return {"ghost_pos_w": poses[..., :3], "ghost_quat_w": poses[..., 3:]}


def _hold(env: Env, command: Sequence[float]) -> None:
    ranges = env.task.command_ranges
    if not ranges:
        raise UserError(f"{env.task.name} has no commands; leave out the command")
    env.hold_command(command)
    for value, (name, (low, high)) in zip(command, ranges.items()):
        if not low <= value <= high:
            log.warning("%s = %g is outside the task's range of %g to %g", name, value, low, high)
