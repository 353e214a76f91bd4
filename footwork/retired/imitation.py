"""Behaviour cloning of the first release's VLA."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from footwork.errors import UserError
from footwork.formats.dataset.layout import Demonstration
from footwork.formats.settings import Settings
from footwork.policies.algorithms.base import State, copy_of, load_into, tensors_of
from footwork.policies.algorithms.memory import free_bytes
from footwork.retired.vla import VLA, VLASettings
from footwork.workflows.vla.sources import ahead, key_poses_of

OPENING_STEPS = 2
HEAD_BATCHES = 4
WARMUP = 50


class Frames:
    """Every step of the demonstrations, as tensors in memory."""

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
        self.chunks = _joined([ahead(x.joint_target, chunk) for x in kept]).float()
        self.instruction_ids = _joined(
            [np.full(len(x.joint_pos), self.instructions.index(x.instruction)) for x in kept]
        )
        """Each step's place in `instructions`."""
        self.openings = _joined([np.arange(len(x.joint_pos)) < OPENING_STEPS for x in kept]).nonzero()[:, 0]
        """The rows at which episodes begin."""
        self.landmarks = _joined([key_poses_of(x) for x in kept]).float()
        """(steps, 2, J): the episode's pose at the grasp, which is NaN once it is past, and at the end."""
        if not (self.joint_pos.isfinite().all() and self.chunks.isfinite().all()):
            raise UserError("a joint angle or an action in the dataset is not finite; leave that episode out")


def _joined(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays))


class ImitationSettings(Settings):
    """The hyperparameters of behaviour cloning, which has three stages."""

    network: VLASettings = VLASettings()
    """The architecture."""
    tries: PositiveInt = 4
    """Restarts of the first stage, of which the best is kept. About one in five tracks the wrong things."""
    opening_updates: NonNegativeInt = 350
    """First stage: gradient steps of the image encoder alone, on episodes' first steps, in half batches."""
    updates: PositiveInt = 800
    """Second stage: gradient steps of the whole network."""
    head_updates: NonNegativeInt = 5000
    """Third stage: gradient steps of the head alone, on batches four times as large. They cost far less."""
    batch: PositiveInt = 64
    """Samples in a batch."""
    learning_rate: PositiveFloat = 5e-3
    """AdamW's largest step size. It falls to zero along a cosine."""
    weight_decay: NonNegativeFloat = 0.2
    """AdamW's weight decay."""
    text_noise: NonNegativeFloat = 0.1
    """Noise on the instruction's embedding, so that its phrasing does not identify an episode."""
    joint_noise: NonNegativeFloat = 0.015
    """Noise in radians on the joint positions that the head sees, for the same reason."""
    feature_noise: NonNegativeFloat = 0.03
    """Noise on the keypoints, while the head trains alone. An image is 4 wide."""
    foresight: NonNegativeFloat = 2.0
    """Weight of the auxiliary loss that predicts the poses at the grasp and at the end from keypoints."""

    @property
    def all_updates(self) -> int:
        """The gradient steps of all stages together."""
        return self.tries * self.opening_updates + self.updates + self.head_updates


class Foresight(nn.Module):
    """An auxiliary loss: linear predictions of the poses at the grasp and at the end, from keypoints.

    Only an episode's first steps need the instruction. The head can memorize those, and a linear map cannot.
    So each camera's first keypoint learns to find what is named, and its second where things go.
    """

    def __init__(self, cameras: int, joints: int) -> None:
        super().__init__()
        # Both keypoints share this map, so that the one which is easier to find guides the other.
        self.from_image = nn.Parameter(torch.zeros(cameras, 2, joints))
        self.from_joints = nn.Linear(joints, cameras * 2 * joints)

    def forward(self, features: Tensor, joints: Tensor, landmarks: Tensor) -> Tensor:
        points = features.view(len(features), len(self.from_image), -1, 3)[:, :, :2, :2]
        guesses = 3 * points @ self.from_image
        errors = guesses + self.from_joints(joints).view(guesses.shape) - landmarks.nan_to_num()[:, None]
        is_ahead = landmarks.isfinite()
        return ((errors.square().mean(1) * is_ahead).sum(0) / (is_ahead.sum(0) + 1)).mean()


class Imitation:
    """Behaviour cloning of the VLA. Run `train`, and take `net`."""

    def __init__(
        self,
        frames: Frames,
        embeddings: Tensor,
        settings: ImitationSettings,
        *,
        seed: int,
        device: torch.device,
    ) -> None:
        """`embeddings` are those of `frames.instructions`."""
        self.frames, self.embeddings, self.settings, self.device = frames, embeddings, settings, device
        self.generator = torch.Generator().manual_seed(seed)
        self.net, self.foresight = self._fresh()
        self.clean = self.net.offsets((frames.chunks - frames.joint_pos[:, None]).flatten(1).to(device))
        self.meanings = self.net.meaning(embeddings.to(device))
        # The steps up to the grasp need the most precision, and count twice.
        before_grasp = frames.landmarks[:, 0, 0].isfinite().nonzero()[:, 0]
        self.pool = torch.cat([torch.arange(len(self.clean)), before_grasp])
        self.losses: list[float] = []
        """Of every update so far, so their number says where the training stands."""
        self._tried: State = {}
        self._moments: State = {}

    def train(self) -> Iterator[float]:
        """Train from where it stands, and yield the loss after each update."""
        s, losses = self.settings, self.losses
        ends = [(i + 1) * s.opening_updates for i in range(s.tries if s.opening_updates else 0)]
        # Later in an episode the arm itself shows where the grasp will be, and a keypoint would settle on it.
        for end in ends:
            if len(losses) == end - s.opening_updates:
                self.net, self.foresight = self._fresh()
            yield from self._descend(self._opening_loss, s.opening_updates, end)
            if len(losses) == end:
                self._tried[str(end)] = copy_of(self._weights())
        if ends and len(losses) == ends[-1]:
            best = min(ends, key=lambda end: sum(losses[end - min(WARMUP, s.opening_updates) : end]))
            load_into(self._weights(), self._tried[str(best)])
            self._tried = {}
        yield from self._descend(self._whole_loss, s.updates, s.all_updates - s.head_updates)
        with torch.no_grad():
            parts = torch.arange(len(self.clean)).split(256)
            features = torch.cat(
                [self._encode(rows, self.meanings[self.frames.instruction_ids[rows]]) for rows in parts]
            )
        yield from self._descend(lambda: self._head_loss(features), s.head_updates, s.all_updates)

    def state_dict(self) -> State:
        """All that training needs to go on bit for bit."""
        return {
            "weights": self._weights(),
            "tried": self._tried,
            "moments": self._moments,
            "generator": self.generator.get_state(),
            "losses": torch.tensor(self.losses, dtype=torch.float64),
        }

    def load_state_dict(self, state: State) -> None:
        """Go on from a `state_dict`."""
        load_into(self._weights(), state["weights"])
        self._tried, self._moments, self.losses = state["tried"], state["moments"], state["losses"].tolist()
        self.generator.set_state(state["generator"])

    def _weights(self) -> State:
        return {"net": tensors_of(self.net), "foresight": tensors_of(self.foresight)}

    def _fresh(self) -> tuple[VLA, Foresight]:
        frames, cameras = self.frames, len(self.frames.images)
        with torch.random.fork_rng([]):
            torch.manual_seed(int(torch.randint(2**62, (), generator=self.generator)))
            net = VLA(self.settings.network, cameras, frames.joint_pos, frames.chunks, self.embeddings)
            return net.to(self.device), Foresight(cameras, frames.joint_pos.shape[1]).to(self.device)

    def _descend(self, loss: Callable[[], Tensor], updates: int, end: int) -> Iterator[float]:
        """The rest of a stage that ends at update `end`. Weights that the loss does not depend on stay."""
        s, weights = self.settings, [*self.net.parameters(), *self.foresight.parameters()]
        optimizer = torch.optim.AdamW(weights, weight_decay=s.weight_decay, fused=True)
        first = len(self.losses) - (end - updates)
        if 0 < first < updates:
            moments = {int(i): x for i, x in self._moments.items()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        for done in range(first, updates):
            factor = min((done + 1) / WARMUP, 1) * (1 + math.cos(math.pi * done / updates)) / 2
            optimizer.param_groups[0]["lr"] = s.learning_rate * factor
            optimizer.zero_grad()
            value = loss()
            value.backward()
            nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            self._moments = {
                str(i): optimizer.state[x] for i, x in enumerate(weights) if x in optimizer.state
            }
            self.losses.append(value.item())
            yield self.losses[-1]

    def _opening_loss(self) -> Tensor:
        return self._features(self._draw(self.frames.openings, -(-self.settings.batch // 2)))[1]

    def _whole_loss(self) -> Tensor:
        rows = self._draw(self.pool, self.settings.batch)
        features, auxiliary = self._features(rows)
        return self._flow_loss(rows, features) + auxiliary

    def _head_loss(self, features: Tensor) -> Tensor:
        rows = self._draw(self.pool, HEAD_BATCHES * self.settings.batch)
        return self._flow_loss(rows, self._noisy(features[rows], self.settings.feature_noise))

    def _features(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The features, and their foresight loss."""
        frames, s = self.frames, self.settings
        # A longer sentence gives each word less of its embedding.
        meaning = self.meanings[frames.instruction_ids[rows]] * (0.6 + 0.8 * self._uniform(len(rows)))
        features = self._encode(rows, self._noisy(meaning, s.text_noise))
        poses = (self.net.joints(x[rows].to(self.device)) for x in (frames.joint_pos, frames.landmarks))
        return features, s.foresight * self.foresight(features, *poses)

    def _flow_loss(self, rows: Tensor, features: Tensor) -> Tensor:
        # Mostly early times: late in the flow the answer is in plain sight, and the images teach nothing.
        clean, time = self.clean[rows], self._uniform(len(rows)) ** 3
        noisy = self._noisy(torch.zeros_like(clean), 1.0).lerp(clean, time)
        joint_pos = self._noisy(self.frames.joint_pos[rows].to(self.device), self.settings.joint_noise)
        return (self.net.denoise(features, joint_pos, noisy, time) - clean).square().mean()

    def _encode(self, rows: Tensor, meaning: Tensor) -> Tensor:
        return self.net.encode([x[rows].to(self.device) for x in self.frames.images.values()], meaning)

    def _draw(self, rows: Tensor, count: int) -> Tensor:
        return rows[torch.randint(len(rows), (count,), generator=self.generator)]

    def _uniform(self, count: int) -> Tensor:
        return torch.rand(count, 1, generator=self.generator).to(self.device)

    def _noisy(self, values: Tensor, std: float) -> Tensor:
        return values + std * torch.randn(values.shape, generator=self.generator).to(self.device)
