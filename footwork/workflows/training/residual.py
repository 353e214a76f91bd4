"""What a residual's run adds: a copy of its base, and demonstrations to start its replay buffer."""

import logging
from pathlib import Path

import numpy as np
import torch

from footwork.errors import UserError
from footwork.formats.dataset.layout import COMMAND, QPOS
from footwork.formats.files import write_bytes
from footwork.formats.vla.base import BaseFile
from footwork.policies import Learner
from footwork.policies.algorithms.off_policy import OffPolicy
from footwork.tasks.env import Env
from footwork.tasks.task import Task
from footwork.workflows.loading import arm_of

log = logging.getLogger(__name__)


def keep_base(task: Task, path: Path) -> None:
    """Copy the task's base file, if it has one, so that the pair travels together."""
    if isinstance(base := getattr(task.base_policy, "base", None), BaseFile):
        write_bytes(path, base.path.read_bytes())


def seed_buffer(learner: Learner, env: Env, folder: Path) -> None:
    """Fill the replay buffer by playing each demonstration with the residual that comes nearest to it.

    What the buffer gets is then true of this base, this bound and this reward.
    """
    from footwork.formats.dataset import Dataset

    if not isinstance(learner, OffPolicy):
        raise UserError("only a learner with a replay buffer takes demonstrations; use --algo td3 or sac")
    task, dataset = env.task, Dataset(folder, arm_of(env.task.robot))
    episodes = list(dataset.episodes(images=False))
    fitting = (
        QPOS in x.extras and COMMAND in x.extras and x.extras[QPOS].shape[1] == task.model.nq
        for x in episodes
    )
    if not (episodes and all(fitting) and dataset.fps == round(1 / task.control_dt)):
        raise UserError(
            f"{folder} does not say how {task.name}'s scene began; record it with `footwork demos`"
        )
    needed = -(-len(episodes) // env.num_envs) * env.num_envs * task.episode_steps
    if needed >= learner.total_steps:
        raise UserError(f"playing the demonstrations takes {needed:,} steps; give --steps more than that")
    steps = np.arange(task.episode_steps)
    for first in range(0, len(episodes), env.num_envs):
        batch = [episodes[(first + i) % len(episodes)] for i in range(env.num_envs)]
        env.start_from(
            *(torch.tensor(np.stack([x.extras[key][0] for x in batch])) for key in (QPOS, COMMAND))
        )
        targets = np.stack([x.joint_target[steps.clip(max=len(x.joint_target) - 1)] for x in batch], 1)
        for target in torch.tensor(targets, device=env.device):
            learner.watch(env.action_towards(target))
    env.stagger()
    log.info("the buffer starts with %d demonstrations, in %d steps", len(episodes), learner.steps)
