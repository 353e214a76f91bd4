"""All that a learner knows of an environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from footwork.errors import UserError


@dataclass(frozen=True)
class Mirror:
    """The left-right mirror of a vector: mirrored[i] = sign[i] * vector[source[i]]."""

    source: tuple[int, ...]
    sign: tuple[float, ...]

    def __post_init__(self) -> None:
        size = len(self.source)
        if len(self.sign) != size or sorted(self.source) != list(range(size)):
            raise ValueError("a mirror needs each element as a source once, and a sign for each")
        if any(self.source[j] != i or self.sign[i] * self.sign[j] != 1 for i, j in enumerate(self.source)):
            raise ValueError("mirroring twice must give the vector back")

    def __call__(self, vector: Tensor) -> Tensor:
        return vector[..., list(self.source)] * vector.new_tensor(self.sign)

    @staticmethod
    def signs(*sign: float) -> "Mirror":
        """A mirror that only changes signs."""
        return Mirror(tuple(range(len(sign))), sign)

    @staticmethod
    def join(parts: Sequence["Mirror"]) -> "Mirror":
        """The mirror of vectors laid end to end."""
        source: list[int] = []
        for part in parts:
            source += [len(source) + i for i in part.source]
        return Mirror(tuple(source), tuple(s for part in parts for s in part.sign))


@dataclass(frozen=True)
class Symmetry:
    """The left-right mirrors of the actor's and the critic's observations, and of the action."""

    actor: Mirror
    critic: Mirror
    action: Mirror


@dataclass(frozen=True)
class Spaces:
    """The sizes of the observations and of the action, which the environment clips to [-1, 1]."""

    actor: int
    critic: int
    action: int
    symmetry: Symmetry | None = None

    def __post_init__(self) -> None:
        for name in ("actor", "critic", "action") if self.symmetry else ():
            size, mirrored = getattr(self, name), len(getattr(self.symmetry, name).source)
            if mirrored != size:
                raise UserError(
                    f"the {name} has {size} elements but its mirror {mirrored}; check each term's"
                )


class Observations(NamedTuple):
    """The observations of an asymmetric actor-critic."""

    actor: Tensor
    """(N, Spaces.actor): what the real robot can know."""
    critic: Tensor
    """(N, Spaces.critic): all that the critic needs, privileged terms included."""


class Step(NamedTuple):
    """The result of one control step. Every tensor is finite, and is the caller's to keep."""

    observations: Observations
    """What to act on next. Where an episode ended, these belong to the new one."""
    reward: Tensor
    terminated: Tensor
    """The episode ended for good, so nothing is bootstrapped. Wins over `truncated`; never both."""
    truncated: Tensor
    """The episode was cut short, so the value of `final` is bootstrapped."""
    final: Observations
    """The observations that the step led to, before any reset."""


class Environment(Protocol):
    """N environments that start new episodes by themselves."""

    @property
    def num_envs(self) -> int:
        """The number of environments."""

    @property
    def spaces(self) -> Spaces:
        """The sizes of observations and actions."""

    @property
    def device(self) -> torch.device:
        """The device of its tensors."""

    @property
    def observations(self) -> Observations:
        """The current observations. Reading them changes nothing."""

    def step(self, action: Tensor) -> Step:
        """Run one control step."""


class Images(NamedTuple):
    """What V cameras show of N environments, and the truth about K landmarks in it."""

    rgb: Tensor
    """(N, V, size, size, 3), in uint8."""
    present: Tensor
    """(N, V, K): 1 where a landmark is in view, and else 0."""
    place: Tensor
    """(N, V, K, 2): x to the right and y downward, each -1 to 1 between the image's edges."""
    descriptor: Tensor
    """(N, V, K, 3): a logarithm of its depth, and the cosine and sine of its yaw from the camera's."""


class Cameras(Protocol):
    """An environment's cameras, for an actor that learns from pixels."""

    @property
    def names(self) -> tuple[str, ...]:
        """The cameras' names, in the order of their images."""

    @property
    def landmarks(self) -> tuple[str, ...]:
        """The names of the points whose places in the images are known in training."""

    def __call__(self, size: int) -> Images:
        """Render the present state as squares of this many pixels."""
