"""Training the built-in VLA on demonstrations, by flow matching."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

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
    updates: PositiveInt = 5000
    """Gradient steps."""
    batch: PositiveInt = 64
    learning_rate: PositiveFloat = 2e-3
    """AdamW's largest step size. It falls to zero along a cosine."""
    weight_decay: NonNegativeFloat = 0.02
    text_noise: NonNegativeFloat = 0.1
    """On the instruction's meaning, so that a wording does not tell which episode this is."""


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
    generator = torch.Generator().manual_seed(seed)
    clean = net.offsets((frames.chunks - frames.joint_pos[:, None]).flatten(1))
    meanings = net.meaning(embeddings)
    net.to(device)
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=settings.weight_decay, fused=True)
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
        inputs = (frames.joint_pos[rows], noise.lerp(clean[rows], time), time)
        loss = (
            (net.denoise(features, *(x.to(device) for x in inputs)) - clean[rows].to(device)).square().mean()
        )

        share = min(done / WARMUP, 1) * (1 + math.cos(math.pi * (done - 1) / settings.updates)) / 2
        optimizer.param_groups[0]["lr"] = settings.learning_rate * share
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimizer.step()
        if after_update(done, loss.item()):
            break
    return copy.deepcopy(net).cpu().requires_grad_(False).eval()


def _chunks(targets: np.ndarray, length: int) -> np.ndarray:
    """From each step on. An episode's last target holds."""
    return targets[(np.arange(len(targets))[:, None] + np.arange(length)).clip(max=len(targets) - 1)]


def _joined(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays))
