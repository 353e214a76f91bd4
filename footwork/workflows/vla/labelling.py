"""A simulator's labels for the VLA: where each object is in an image, and which ones an episode is about."""

from collections.abc import Sequence

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.policies.vla.grounding import UNKNOWN, Labels
from footwork.policies.vla.model import VLASettings
from footwork.tasks.landmarks import HAND, landmarks_of, locate
from footwork.tasks.task import Task
from footwork.tasks.vision.cameras import Shot
from footwork.tasks.world import World

MOVED_M = 0.01


def things_of(task: Task) -> list[str]:
    """The names of what a task's keypoints are taught to find. With no objects, there are no labels."""
    return list(landmarks_of(task)) if task.objects else []


class Labeller:
    """The labels of one task's views. The keypoint of another task's object is labelled as out of view."""

    def __init__(self, task: Task, keypoints: Sequence[str], network: VLASettings) -> None:
        """`keypoints` names the things of all tasks, in the order of the network's first keypoints."""
        self._task, self._network, self._named = task, network, len(keypoints)
        self._slots = [keypoints.index(name) for name in things_of(task)]
        self._bodies = [task.model.body(name).id for name in things_of(task) if name != HAND]
        self._site = task.model.site(task.end_effector) if HAND in things_of(task) else None

    def referents(self, episodes: Sequence[np.ndarray]) -> Tensor:
        """For episodes of qpos, the keypoints of what was moved, of where it went, and of the hand."""
        result = torch.full((len(episodes), max(self._network.referents, 3)), UNKNOWN)
        for row, qpos in zip(result, episodes if self._task.objects else ()):
            (start, _), (end, hand) = self._places(qpos[0]), self._places(qpos[-1])
            ways = np.linalg.norm(end - start, axis=1)
            # If nothing moved, as in reaching, the job was about what the hand came to.
            moved = ways.argmax() if ways.max() > MOVED_M else np.linalg.norm(end - hand, axis=1).argmin()
            before, after = (np.linalg.norm((x - x[moved])[:, :2], axis=1) for x in (start, end))
            after[~(after < before / 2)] = np.inf
            nothing = self._network.keypoints
            row[0] = self._slots[moved]
            row[1] = self._slots[after.argmin()] if np.isfinite(after.min()) else nothing
            row[2] = nothing if self._site is None else self._slots[-1]
        return result[:, : self._network.referents]

    def __call__(self, world: World, shots: Sequence[Shot], referents: Tensor) -> Labels:
        """The labels of every environment's shots, one from each camera."""
        shape = (world.num_envs, len(shots), self._network.keypoints, self._network.referents)
        labels = Labels.unknown(*shape)._replace(referents=referents)
        if self._task.objects:
            labels.present[..., : self._named] = 0
            for table, values in zip(labels, locate(self._task, world, shots)):
                table[:, :, self._slots] = values
        return labels

    def _places(self, qpos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the objects, and of the hand."""
        model = self._task.model
        data = mujoco.MjData(model)
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        return data.xpos[self._bodies], data.site_xpos[self._site.id] if self._site else np.zeros(3)
