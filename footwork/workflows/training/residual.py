"""What a run may start with: a copy of a residual's base, and demonstrations in its replay buffer."""

import logging
from pathlib import Path

import numpy as np
import torch

from footwork.errors import UserError
from footwork.formats.dataset.layout import COMMAND, QPOS
from footwork.formats.files import write_bytes
from footwork.policies.algorithms.off_policy import OffPolicy
from footwork.tasks.env import Env
from footwork.workflows.loading import arm_of

log = logging.getLogger(__name__)


def keep_base(task: object, path: Path) -> None:
    """Copy the base file of a task or an environment, if it has one, so that the pair travels together."""
    base = getattr(getattr(task, "base_policy", task), "base", None)
    if base and getattr(base, "sha256", None):
        write_bytes(path, base.path.read_bytes())


def seed_buffer(learner: object, env: Env, folder: Path) -> None:
    """Fill the replay buffer by playing each demonstration with the actions that come nearest to it.

    What the buffer gets is then true of this action space, this reward, and any base.
    """
    from footwork.formats.dataset import Dataset

    if not isinstance(learner, OffPolicy):
        raise UserError("only a learner with a replay buffer takes demonstrations; use --algo td3 or sac")
    task, dataset = env.task, Dataset(folder, arm_of(env.task.robot))
    episodes = list(dataset.episodes(images=False))
    sizes = {QPOS: task.model.nq, COMMAND: len(task.command_ranges)}
    starts = [{key: x.extras.get(key, np.zeros((1, 0), np.float32))[0] for key in sizes} for x in episodes]
    fitting = (len(start[key]) == size for start in starts for key, size in sizes.items())
    if not (episodes and all(fitting) and dataset.fps == round(1 / task.control_dt)):
        raise UserError(
            f"{folder} does not say how {task.name}'s scene began; record it with `footwork demos`"
        )
    needed = -(-len(episodes) // env.num_envs) * env.num_envs * task.episode_steps
    if needed >= learner.total_steps:
        raise UserError(f"playing the demonstrations takes {needed:,} steps; give --steps more than that")
    steps = np.arange(task.episode_steps)
    for first in range(0, len(episodes), env.num_envs):
        chosen = (first + np.arange(env.num_envs)) % len(episodes)
        batch = [episodes[i] for i in chosen]
        env.start_from(*(torch.tensor(np.stack([starts[i][key] for i in chosen])) for key in sizes))
        targets = np.stack([x.joint_target[steps.clip(max=len(x.joint_target) - 1)] for x in batch], 1)
        for target in torch.tensor(targets, device=env.device):
            learner.watch(env.action_towards(target))
    env.stagger()
    log.info("the buffer starts with %d demonstrations, in %d steps", len(episodes), learner.steps)
