"""Training the built-in VLA on demonstrations, by flow matching."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from footwork.errors import UserError
from footwork.formats.demonstration import Demonstration
from footwork.formats.settings import Settings
from footwork.policies.capacity import free_bytes
from footwork.policies.vla import VLA, VLASettings

DRAWS = 2
"""Of noise, for each pass through the encoders, which cost more than the head."""
WARMUP = 100


class ImitationSettings(Settings):
    network: VLASettings = VLASettings()
    updates: PositiveInt = 2500
    """Gradient steps."""
    batch: PositiveInt = 64
    learning_rate: PositiveFloat = 5e-3
    """AdamW's largest step size. It falls to zero along a cosine."""
    weight_decay: NonNegativeFloat = 0.2
    text_noise: NonNegativeFloat = 0.1
    """On the instruction's meaning, so that a wording does not tell which episode this is."""
    joint_noise: NonNegativeFloat = 0.015
    """In radians, on the angles that the head sees, for the same reason."""
    foresight: NonNegativeFloat = 1.0
    """Weight of a loss for telling, from each camera's keypoints, where the grasp and the end will be."""


class Foresight(nn.Module):
    """Only an episode's first steps need the instruction, and a head can learn those by heart.

    These linear guesses cannot, so they make the keypoints find what is named.
    """

    def __init__(self, cameras: int, features: int, joints: int) -> None:
        super().__init__()
        self.guesses = nn.ModuleList(nn.Linear(features + joints, 2 * joints) for _ in range(cameras))

    def forward(self, features: Tensor, joints: Tensor, landmarks: Tensor) -> Tensor:
        parts = zip(self.guesses, features.chunk(len(self.guesses), 1))
        guessed = torch.stack([guess(torch.cat([part, joints], 1)) for guess, part in parts])
        wanted = landmarks.flatten(1)
        ahead = wanted.isfinite()
        return ((guessed - wanted.nan_to_num()).square() * ahead).mean(0).sum(0).div(ahead.sum(0) + 1).mean()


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
        self.landmarks = _joined([_landmarks(x) for x in kept]).float()
        """(steps, 2, J): the episode's pose at the grasp, which is NaN once it is past, and at the end."""
        if not (self.joint_pos.isfinite().all() and self.chunks.isfinite().all()):
            raise UserError("a joint angle or an action in the dataset is not finite; leave that episode out")


def imitate(
    frames: Frames,
    embeddings: Tensor,
    settings: ImitationSettings,
    *,
    seed: int,
    device: torch.device,
    after_update: Callable[[int, float], bool] = lambda done, loss: False,
) -> VLA:
    """The trained network, on the CPU. Training stops early once `after_update` returns true."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        net = VLA(settings.network, len(frames.images), frames.joint_pos, frames.chunks, embeddings)
        foresight = Foresight(len(frames.images), 3 * settings.network.keypoints, frames.joint_pos.shape[1])
    generator = torch.Generator().manual_seed(seed)
    clean = net.offsets((frames.chunks - frames.joint_pos[:, None]).flatten(1))
    meanings = net.meaning(embeddings)
    landmarks = net.joints(frames.landmarks).to(device)
    trained = nn.ModuleList([net, foresight]).to(device)
    optimizer = torch.optim.AdamW(trained.parameters(), weight_decay=settings.weight_decay, fused=True)
    for done in range(1, settings.updates + 1):
        rows = torch.randint(len(clean), (settings.batch,), generator=generator)
        meaning = meanings[frames.told[rows]]
        # A longer sentence gives each word less of its embedding.
        meaning = meaning * (0.6 + 0.8 * torch.rand(len(rows), 1, generator=generator))
        meaning += settings.text_noise * torch.randn(meaning.shape, generator=generator)
        noise = torch.randn(DRAWS, *clean[rows].shape, generator=generator)
        # Mostly early times: late in the flow the answer is in plain sight, and the images teach nothing.
        time = torch.rand(DRAWS, len(rows), 1, generator=generator) ** 3
        features = net.see([x[rows].to(device) for x in frames.images.values()], meaning.to(device))
        shaken = settings.joint_noise * torch.randn(frames.joint_pos[rows].shape, generator=generator)
        inputs = (frames.joint_pos[rows] + shaken, noise.lerp(clean[rows], time), time)
        loss = (
            (net.denoise(features, *(x.to(device) for x in inputs)) - clean[rows].to(device)).square().mean()
        )

        share = min(done / WARMUP, 1) * (1 + math.cos(math.pi * (done - 1) / settings.updates)) / 2
        optimizer.param_groups[0]["lr"] = settings.learning_rate * share
        optimizer.zero_grad()
        guide = foresight(features, net.joints(inputs[0].to(device)), landmarks[rows])
        (loss + settings.foresight * guide).backward()
        torch.nn.utils.clip_grad_norm_(trained.parameters(), 1.0)
        optimizer.step()
        if after_update(done, loss.item()):
            break
    return copy.deepcopy(net).cpu().requires_grad_(False).eval()


def _chunks(targets: np.ndarray, length: int) -> np.ndarray:
    """From each step on. An episode's last target holds."""
    return targets[(np.arange(len(targets))[:, None] + np.arange(length)).clip(max=len(targets) - 1)]


def _landmarks(episode: Demonstration) -> np.ndarray:
    """The grasp is where the last joint, the gripper, is first told to be nearly as shut as it gets."""
    gripper = episode.joint_target[:, -1]
    grasp = int(np.argmax(gripper <= gripper.min() + 0.2 * np.ptp(gripper)))
    poses = np.repeat(episode.joint_pos[None, [grasp, -1]], len(gripper), 0)
    poses[grasp + 1 :, 0] = np.nan
    return poses


def _joined(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays))
