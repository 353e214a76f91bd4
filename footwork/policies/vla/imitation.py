"""Behaviour cloning of the built-in VLA, by flow matching."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from footwork.formats.settings import Settings
from footwork.policies.algorithms.base import State, load_into, tensors_of
from footwork.policies.algorithms.memory import keep_freed_memory
from footwork.policies.algorithms.optimizer import Optimizer
from footwork.policies.networks.images import Trunk, start_from_hues
from footwork.policies.networks.keypoint_losses import keypoint_losses
from footwork.policies.vla import grounding
from footwork.policies.vla.descent import Descent, cosine
from footwork.policies.vla.language import SUMMARY_SIZE
from footwork.policies.vla.model import VLA, VLASettings

DRAW = 256
"""The samples that a source gives at once."""
HEAD_BATCHES = 8
WARMUP = 50
SUMMARY_NOISE, SUMMARY_PENALTY = 0.2, 0.02
"""A bottleneck on an instruction's summary, so that it carries only what the actions depend on."""
Rows = TypeVar("Rows", bound=tuple[Any, ...])


class Samples(NamedTuple):
    """B steps of demonstrations."""

    images: Tensor
    """(B, cameras, size, size, 3), 8-bit RGB."""
    sentence: Tensor
    """(B,): the instruction's place in the table of all."""
    joint_pos: Tensor
    chunk: Tensor
    weights: Tensor
    """(B, chunk): 1 for each row that is to be imitated."""
    key_poses: Tensor
    """(B, 2, J): the pose at the grasp and at the end, for `Foresight`, or NaN."""
    task: Tensor
    """(B,): which of the simulated tasks it is from, or `UNKNOWN`."""
    labels: grounding.Labels


class Source(Protocol):
    """One dataset, which need not fit in memory with its images."""

    joint_pos: Tensor
    chunks: Tensor
    has_labels: bool

    def draw(self, seed: int, shuffled: bool) -> Samples:
        """`DRAW` random steps. With `shuffled`, some may be new scenes, with labels and no actions."""


class ImitationSettings(Settings):
    """The hyperparameters of behaviour cloning, which has two stages."""

    network: VLASettings = VLASettings()
    """The architecture."""
    updates: PositiveInt = 4000
    """First stage: gradient steps of the whole network."""
    head_updates: NonNegativeInt = 2000
    """Second stage: gradient steps of the head alone, on batches eight times as large. They cost far less."""
    views: PositiveInt = 4
    """The head trains on the features of this many random looks of each step."""
    batch: PositiveInt = 32
    """Samples in a batch."""
    learning_rate: PositiveFloat = 4e-3
    """SOAP's largest step size. It falls to zero along a cosine in each stage."""
    weight_decay: NonNegativeFloat = 0.05
    """The decoupled weight decay."""
    text_noise: NonNegativeFloat = 0.8
    """Noise on the instruction's token vectors, whose own spread is 1, so that near words mean the same."""
    joint_noise: NonNegativeFloat = 0.015
    """Noise in radians on the joint positions that the head sees, so that they do not identify an episode."""
    feature_noise: NonNegativeFloat = 0.01
    """Noise on the keypoints, while the head trains alone. An image is 2 wide."""
    foresight: NonNegativeFloat = 2.0
    """For images with no labels: the weight of predicting the poses at the grasp and at the end."""

    @property
    def all_updates(self) -> int:
        """The gradient steps of both stages together."""
        return self.updates + self.head_updates


class Imitation:
    """Behaviour cloning of the VLA, in which every source has the same share. Run `train`, and take `net`."""

    def __init__(
        self,
        sources: Sequence[Source],
        cameras: int,
        sentences: Tensor,
        settings: ImitationSettings,
        *,
        seed: int,
        device: torch.device,
    ) -> None:
        """`sentences` are the token vectors of all instructions, (count, L, size)."""
        self.sources, self.settings, self.seed, self.device = sources, settings, seed, device
        self.sentences, self.generator = sentences.to(device), torch.Generator()
        joint_pos, chunks = (torch.cat(x) for x in zip(*((x.joint_pos, x.chunks) for x in sources)))
        with torch.random.fork_rng([]):
            torch.manual_seed(self._seed(0))
            self.net = net = VLA(settings.network, cameras, joint_pos.shape[1], sentences.shape[2])
            self._foresight = grounding.Foresight(cameras, joint_pos.shape[1])
            self._task_of = nn.Linear(SUMMARY_SIZE, len(sources))
        if isinstance(net.trunk, Trunk) and not any(x.has_labels for x in sources):
            start_from_hues(net.trunk, net.keypoints)
        net.head.fit(joint_pos, chunks)
        self._modules = nn.ModuleList([net, self._foresight, self._task_of]).to(device)
        self.done, self.total = 0, settings.all_updates
        self._begin_stage()
        keep_freed_memory()

    def train(self) -> Iterator[dict[str, float]]:
        """Train from where it stands, and yield the losses after each update."""
        s = self.settings
        draws = -(-s.batch // (DRAW * len(self.sources)))
        batches = draws * DRAW * len(self.sources) // s.batch
        while self.done < s.updates:
            number = self.done // batches
            seeds = [self._seed(1, number, i) for i in range(draws)]
            pool = _joined([x.draw(seed, shuffled=True) for x in self.sources for seed in seeds])
            order = torch.randperm(len(pool.sentence), generator=self.generator.manual_seed(seeds[0]))
            for rows in order.split(s.batch)[
                self.done % batches : min(batches, s.updates - number * batches)
            ]:
                self.generator.manual_seed(self._seed(2, self.done))
                yield self._update(self._whole_losses(_rows(pool, rows, self.device)), 0, s.updates)
        cached = self._features() if self.done < self.total else []
        while self.done < self.total:
            self.generator.manual_seed(self._seed(2, self.done))
            rows = torch.randint(len(cached[0]), (HEAD_BATCHES * s.batch,), generator=self.generator)
            features, *others = (x[rows] for x in cached)
            loss = self._flow_loss(self._noisy(features, s.feature_noise), *others)
            yield self._update({"flow": loss}, s.updates, s.head_updates)

    def state_dict(self) -> State:
        """All that training needs to go on bit for bit."""
        optimizers = {str(i): x.tensors() for i, x in enumerate(self._optimizers)}
        return {
            "done": torch.tensor(self.done),
            "weights": tensors_of(self._modules),
            "optimizers": optimizers,
        }

    def load_state_dict(self, state: State) -> None:
        """Go on from a `state_dict`."""
        self.done = int(state["done"])
        self._begin_stage()
        load_into(self.state_dict(), state)

    def _begin_stage(self) -> None:
        head, decay = list(self.net.head.parameters()), self.settings.weight_decay
        if self.done >= self.settings.updates:
            self._optimizers = [Descent(head, weight_decay=decay)]
        else:  # here SOAP would cost as much for the head as for all the rest
            others = [x for x in self._modules.parameters() if not any(x is y for y in head)]
            self._optimizers = [
                Descent(others, weight_decay=decay),
                Descent(head, Optimizer, weight_decay=decay),
            ]

    def _update(self, losses: dict[str, Tensor], first: int, updates: int) -> dict[str, float]:
        (total := torch.stack(list(losses.values())).sum()).backward()
        for optimizer in self._optimizers:
            optimizer.step(self.settings.learning_rate * cosine(self.done - first, updates, WARMUP))
        self.done += 1
        if self.done == self.settings.updates:
            self._begin_stage()
        return {name: x.item() for name, x in {"loss": total, **losses}.items()}

    def _whole_losses(self, batch: Samples) -> dict[str, Tensor]:
        net, s, tokens = self.net, self.settings, self.sentences[batch.sentence]
        is_word = tokens.any(2, keepdim=True)
        tokens = (self._noisy(tokens, s.text_noise) * is_word)[:, : int(is_word.sum(1).max())]
        percept = net.perceive(batch.images, tokens)
        summary = percept.meaning.summary
        blurred = percept.meaning._replace(summary=self._noisy(summary, SUMMARY_NOISE))
        features = percept._replace(meaning=blurred).features
        poses = [
            (x - net.head.joint_mean) / net.head.joint_spread for x in (batch.joint_pos, batch.key_poses)
        ]
        tasks = grounding.referent_loss(self._task_of(blurred.summary)[:, None], batch.task[:, None])
        truth = (x.flatten(0, 1) for x in batch.labels[:3])
        return keypoint_losses(percept.found, net.keypoints.grid, *truth) | {
            "referents": grounding.referent_loss(percept.meaning.referents, batch.labels.referents),
            "summary": SUMMARY_PENALTY * summary.square().sum(1).mean() + tasks * (len(self.sources) > 1),
            "foresight": s.foresight * self._foresight(percept.referents, *poses),
            "flow": self._flow_loss(features, batch.joint_pos, batch.chunk, batch.weights),
        }

    def _flow_loss(self, features: Tensor, joint_pos: Tensor, chunk: Tensor, weights: Tensor) -> Tensor:
        head = self.net.head
        inputs = head.inputs(features, self._noisy(joint_pos, self.settings.joint_noise))
        return head.matching_loss(inputs, head.point_of(chunk, joint_pos), weights, self.generator)

    @torch.no_grad()
    def _features(self) -> list[Tensor]:
        """The head's samples: features in place of images and words."""
        steps, parts = sum(len(x.joint_pos) for x in self.sources), []
        for i in range(-(-self.settings.views * steps // (DRAW * len(self.sources)))):
            for source in self.sources:
                drawn = source.draw(self._seed(3, i), shuffled=False)
                for rows in torch.arange(DRAW).split(self.settings.batch):
                    x = _rows(drawn, rows, self.device)
                    features = self.net.perceive(x.images, self.sentences[x.sentence]).features
                    parts.append((features, x.joint_pos, x.chunk, x.weights))
        return [torch.cat(x) for x in zip(*parts)]

    def _noisy(self, values: Tensor, std: float) -> Tensor:
        return values + std * torch.randn(values.shape, generator=self.generator).to(self.device)

    def _seed(self, *stream: int) -> int:
        return int(np.random.SeedSequence(self.seed, spawn_key=stream).generate_state(1)[0])


def _joined(parts: Sequence[Rows]) -> Rows:
    return type(parts[0])(*(_joined(x) if isinstance(x[0], tuple) else torch.cat(x) for x in zip(*parts)))


def _rows(values: Rows, rows: Tensor, device: torch.device) -> Rows:
    return type(values)(
        *(_rows(x, rows, device) if isinstance(x, tuple) else x[rows].to(device) for x in values)
    )
