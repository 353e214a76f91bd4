"""Demonstrations as tensors to learn from."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.demonstration import Demonstration
from footwork.policies.capacity import free_bytes

OPENING_STEPS = 2


class Frames:
    """Every step of the demonstrations, in memory."""

    def __init__(self, episodes: Iterable[Demonstration], chunk: int) -> None:
        kept: list[Demonstration] = []
        room = free_bytes(torch.device("cpu")) / 2  # joining them takes a copy
        for episode in episodes:
            kept.append(episode)
            room -= sum(x.nbytes for x in episode.images.values())
            if room < 0:
                raise UserError(
                    f"the memory is full after {len(kept)} episodes; use fewer, or smaller images"
                )
        if not kept or not kept[0].images:
            raise UserError("a VLA needs at least one episode, and a camera")
        self.episodes = len(kept)
        self.instructions = sorted({episode.instruction for episode in kept})
        self.images = {name: _joined([x.images[name] for x in kept]) for name in kept[0].images}
        self.joint_pos = _joined([x.joint_pos for x in kept]).float()
        self.chunks = _joined([_chunks(x.joint_target, chunk) for x in kept]).float()
        self.told = _joined([np.full(len(x.joint_pos), self.instructions.index(x.instruction)) for x in kept])
        """Each step's place in `instructions`."""
        self.openings = _joined([np.arange(len(x.joint_pos)) < OPENING_STEPS for x in kept]).nonzero()[:, 0]
        """The rows at which episodes begin."""
        self.landmarks = _joined([_landmarks(x) for x in kept]).float()
        """(steps, 2, J): the episode's pose at the grasp, which is NaN once it is past, and at the end."""
        if not (self.joint_pos.isfinite().all() and self.chunks.isfinite().all()):
            raise UserError("a joint angle or an action in the dataset is not finite; leave that episode out")


def _chunks(targets: np.ndarray, length: int) -> np.ndarray:
    """From each step on. An episode's last target holds."""
    return targets[(np.arange(len(targets))[:, None] + np.arange(length)).clip(max=len(targets) - 1)]


def _landmarks(episode: Demonstration) -> np.ndarray:
    """The grasp is where the last joint, the gripper, is last told to go nearly as shut as it gets."""
    gripper = episode.joint_target[:, -1]
    shut = gripper <= gripper.min() + 0.2 * np.ptp(gripper)
    grasp = int(np.flatnonzero(shut[1:] & ~shut[:-1]).max(initial=-1)) + 1
    poses = np.repeat(episode.joint_pos[None, [grasp, -1]], len(gripper), 0)
    poses[grasp + 1 :, 0] = np.nan
    return poses


def _joined(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays))
