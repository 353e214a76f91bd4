"""Datasets as sources of samples for the VLA: recorded images from disk, or a simulation rendered anew."""

import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.dataset.layout import COMMAND, QPOS, Demonstration
from footwork.policies.vla.grounding import UNKNOWN, Labels
from footwork.policies.vla.imitation import DRAW, Samples
from footwork.policies.vla.model import VLASettings
from footwork.tasks.env import Env
from footwork.tasks.task import Task
from footwork.tasks.vision.cameras import capture
from footwork.workflows.vla.labelling import Labeller

if TYPE_CHECKING:
    from footwork.formats.dataset import Dataset

SHIFT_FRACTION, EXPOSURE, COLOUR_CAST = 0.03, 0.3, 0.1
"""The largest changes to a recorded image."""
SHUFFLED_FRACTION, SHUFFLED_RAD = 0.6, 0.25


class Steps:
    """The numbers of every step of a dataset's episodes, and the instructions that may go with each."""

    has_labels = False

    def __init__(self, episodes: Sequence[Demonstration], chunk: int, sentences: dict[str, int]) -> None:
        """`sentences` numbers the instructions of all datasets, and gets these."""
        self.episodes = episodes
        self.joint_pos = joined([x.joint_pos for x in episodes])
        self.chunks = joined([ahead(x.joint_target, chunk) for x in episodes])
        self._weights = joined([supervised_rows(x, chunk) for x in episodes])
        self._key_poses = joined([key_poses_of(x) for x in episodes])
        self._episode = joined([np.full(len(x.joint_pos), i) for i, x in enumerate(episodes)]).long()
        self._wordings = [[sentences.setdefault(x.instruction, len(sentences))] for x in episodes]
        # The steps up to the grasp need the most precision, and count twice.
        counts = (self._weights[:, 0] > 0) * (1 + self._key_poses[:, 0, 0].isfinite())
        self._pool = torch.repeat_interleave(counts)
        if not len(self._pool):
            raise UserError("a dataset has the column `intervention`, and no takeover; leave it out")
        self.checksum = zlib.crc32(str(self._wordings).encode(), zlib.crc32(self.chunks.numpy().tobytes()))

    def _draw(self, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Random steps, and an instruction for each."""
        rows = self._pool[random.integers(len(self._pool), size=DRAW)]
        choices = [self._wordings[i] for i in self._episode[rows].tolist()]
        return rows, torch.tensor([x[int(u * len(x))] for x, u in zip(choices, random.random(DRAW))])


class Recorded(Steps):
    """A dataset's own images. They are decoded once into a temporary file, and read from there as needed."""

    def __init__(
        self,
        episodes: Iterable[Demonstration],
        cameras: Sequence[str],
        network: VLASettings,
        sentences: dict[str, int],
        scratch: Path,
    ) -> None:
        """The file is made in the folder `scratch`, since the system's own may be in memory."""
        self._shape = (len(cameras), network.image_size, network.image_size, 3)
        self._file, kept = tempfile.TemporaryFile(dir=scratch), []  # noqa: SIM115 (it lasts as long as this)
        for episode in episodes:
            self._file.write(np.stack([episode.images[name] for name in cameras], 1).data)
            kept.append(replace(episode, images={}))
        super().__init__(kept, network.chunk, sentences)
        self._labels = Labels.unknown(DRAW, len(cameras), network.keypoints, network.referents)

    def draw(self, seed: int, shuffled: bool) -> Samples:
        """Random steps, with small random changes to their images."""
        random, images = np.random.default_rng(seed), np.empty((DRAW, *self._shape), np.uint8)
        rows, sentence = self._draw(random)
        for row, image in zip(rows.tolist(), images):
            self._file.seek(row * image.nbytes)
            self._file.readinto(image.data)
        numbers = self.joint_pos[rows], self.chunks[rows], self._weights[rows], self._key_poses[rows]
        return Samples(
            _jittered(images, random), sentence, *numbers, torch.full((DRAW,), UNKNOWN), self._labels
        )

    def close(self) -> None:
        """Delete the file."""
        self._file.close()


class Simulated(Steps):
    """A dataset from `footwork demos`, whose states are rendered again under new visual randomization.

    The simulator also says where each object is, and the task gives other words for each command.
    """

    def __init__(
        self,
        episodes: Sequence[Demonstration],
        task: Task,
        number: int,
        cameras: Sequence[str],
        network: VLASettings,
        sentences: dict[str, int],
        keypoints: Sequence[str],
    ) -> None:
        """`number` tells its task from the others. `keypoints` names the thing that each one finds."""
        super().__init__(episodes, network.chunk, sentences)
        self._number, self._sizes = number, dict.fromkeys(cameras, (network.image_size,) * 2)
        self._qpos, self._command = (joined([x.extras[key] for x in episodes]) for key in (QPOS, COMMAND))
        self._env = Env(task, DRAW, threads=1, auto_reset=False)
        self._labeller = Labeller(task, keypoints, network)
        self.has_labels = task.objects is not None
        self._referents = self._labeller.referents([x.extras[QPOS] for x in episodes])
        self._arm = torch.tensor(task.model.jnt_qposadr[self._env.world.joint_ids]).long()

    @staticmethod
    def fits(episode: Demonstration, task: Task, cameras: Sequence[str]) -> bool:
        """Whether an episode of this task says all that rendering it needs."""
        sizes = {QPOS: task.model.nq, COMMAND: len(task.command_ranges)}
        has_states = all(
            key in episode.extras and episode.extras[key].shape[1] == x for key, x in sizes.items()
        )
        return has_states and task.cameras.keys() >= set(cameras)

    def paraphrase(self, count: int, sentences: dict[str, int], seed: int) -> None:
        """Add about this many of the task's other instructions, for the commands of its episodes."""
        said, random, alike = self._env.task.instructions, np.random.default_rng(seed), defaultdict(list)
        if not (said and said.paraphrase and count):
            return
        for i, episode in enumerate(self.episodes):
            alike[tuple(episode.extras[COMMAND][0])].append(i)
        for command, members in alike.items():
            texts = [said.paraphrase(np.array(command), random) for _ in range(-(-count // len(alike)))]
            numbers = [sentences.setdefault(text, len(sentences)) for text in texts]
            numbers += [self._wordings[i][0] for i in members]
            for i in members:
                self._wordings[i] = numbers

    def draw(self, seed: int, shuffled: bool) -> Samples:
        """Random steps in new surroundings. If `shuffled`, some have a moved arm or a new layout."""
        random, env = np.random.default_rng(seed), self._env
        rows, sentence = self._draw(random)
        qpos, is_new = self._qpos[rows], torch.arange(DRAW) < shuffled * SHUFFLED_FRACTION * DRAW
        if shuffled and self.has_labels:
            moves = SHUFFLED_RAD * random.random((DRAW, 1)) * random.uniform(-1, 1, (DRAW, len(self._arm)))
            limits = torch.tensor(env.task.robot.joint_limits).float()
            arm = qpos[:, self._arm] + torch.tensor(moves).float() * (limits[:, 1] - limits[:, 0]).clamp(
                max=1
            )
            env.reset(seed=seed + 1)
            others = torch.where(torch.tensor(random.random((DRAW, 1)) < 0.4), env.sim.qpos.cpu(), qpos)
            qpos = torch.where(is_new[:, None], others.index_copy(1, self._arm, arm), qpos)
        else:
            is_new[:] = False
        env.reseed(seed)
        env.start_from(qpos, self._command[rows])
        shots = list(capture(env.world, env.task.cameras, self._sizes, torch.arange(DRAW)).values())
        labels = self._labeller(env.world, shots, self._referents[self._episode[rows]])
        key_poses = self._key_poses[rows] * (torch.nan if self.has_labels else 1.0)
        numbers = (self.joint_pos[rows], self.chunks[rows], self._weights[rows] * ~is_new[:, None], key_poses)
        images = torch.from_numpy(np.stack([x.rgb for x in shots], 1))
        return Samples(images, sentence, *numbers, torch.full((DRAW,), self._number), labels)


def adapted(
    dataset: "Dataset", sizes: Mapping[str, tuple[int, int]], names: Sequence[str], fps: float
) -> Iterator[Demonstration]:
    """A dataset's episodes as a base takes them: with these cameras, of one size, and at this rate."""
    pairs = [pair.split("=", 1) for pair in names]
    theirs = {x: x for x in dataset.cameras} | {ours: x for ours, x in pairs if x in dataset.cameras}
    if missing := [name for name in sizes if name not in theirs]:
        raise UserError(
            f"{dataset.folder} has the cameras {', '.join(dataset.cameras) or 'none'}, and the base needs "
            f"{missing[0]!r}; say which that is, as --cameras {missing[0]}=THEIRS"
        )
    if dataset.fps < 0.98 * fps:
        raise UserError(f"{dataset.folder} has {dataset.fps:g} frames a second, and the base needs {fps:g}")
    for x in dataset.episodes(next(iter(sizes.values()), None), images=bool(sizes)):
        rows = np.arange(0, len(x.joint_pos) - 0.5, max(dataset.fps / fps, 1)).round().astype(int)
        images, extras = (
            {name: x.images[theirs[name]][rows] for name in sizes},
            {k: y[rows] for k, y in x.extras.items()},
        )
        taken = None if x.intervention is None else x.intervention[rows]
        yield Demonstration(x.instruction, x.joint_pos[rows], x.joint_target[rows], images, extras, taken)


def ahead(values: np.ndarray, length: int) -> np.ndarray:
    """(T, length, ...): the values from each step on. An episode's last one holds."""
    return values[(np.arange(len(values))[:, None] + np.arange(length)).clip(max=len(values) - 1)]


def supervised_rows(episode: Demonstration, length: int) -> np.ndarray:
    """(T, length): 1 for the rows of each step's chunk up to the first in which a policy drove."""
    taken = np.ones(len(episode.joint_pos), bool) if episode.intervention is None else episode.intervention
    return np.cumprod(ahead(taken, length), 1)


def joined(arrays: Sequence[np.ndarray]) -> Tensor:
    """The episodes' arrays as one float32 tensor."""
    return torch.from_numpy(np.concatenate(arrays)).float()


def key_poses_of(episode: Demonstration) -> np.ndarray:
    """The pose at the grasp, until it is past, and at the end. The grasp is the last joint's last closing."""
    gripper = episode.joint_target[:, -1]
    shut = gripper <= gripper.min() + 0.2 * np.ptp(gripper)
    grasp = int(np.flatnonzero(shut[1:] & ~shut[:-1]).max(initial=-1)) + 1
    poses = np.repeat(episode.joint_pos[None, [grasp, -1]], len(gripper), 0)
    poses[grasp + 1 :, 0] = np.nan
    return poses


def _jittered(images: np.ndarray, random: np.random.Generator) -> Tensor:
    """Shift (B, cameras, size, size, 3) images a little, and change their exposure and their colour."""
    side, reach = images.shape[2], round(SHIFT_FRACTION * images.shape[2])
    for image in images.reshape(-1, side, side, 3):
        rows, columns = (np.arange(side) + random.integers(-reach, reach + 1, (2, 1))).clip(0, side - 1)
        gains = (1 + EXPOSURE * random.uniform(-1, 1)) * (1 + COLOUR_CAST * random.uniform(-1, 1, 3))
        image[:] = (image[rows][:, columns] * gains.astype(np.float32)).clip(max=255)
    return torch.from_numpy(images)
