"""All that a learner knows of an environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from footwork.errors import UserError


@dataclass(frozen=True)
class Mirror:
    """How a vector looks in the left-right mirror: mirrored[i] = sign[i] * vector[source[i]]."""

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
        """Elements stay in place."""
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
    actor: Mirror
    critic: Mirror
    action: Mirror


@dataclass(frozen=True)
class Spaces:
    """Sizes of the vectors. Actions are meant for [-1, 1]; the environment clips what lies outside."""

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
    actor: Tensor
    """(N, Spaces.actor): what the real robot can know."""
    critic: Tensor
    """(N, Spaces.critic): all that the critic needs, privileged terms included."""


class Step(NamedTuple):
    """Every tensor is finite and is the caller's to keep."""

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
    def num_envs(self) -> int: ...

    @property
    def spaces(self) -> Spaces: ...

    @property
    def device(self) -> torch.device: ...

    @property
    def observations(self) -> Observations:
        """The current ones. Reading them changes nothing."""

    def step(self, action: Tensor) -> Step: ...
