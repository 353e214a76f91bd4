"""Base policies: what each takes and gives, in NumPy, and the built-in VLA's file."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, Protocol

import numpy as np

from footwork.errors import UserError
from footwork.formats.locating import BASE_NAME, sha256
from footwork.formats.policy_file import GraphFile
from footwork.formats.vla.text_encoder import TextEncoder, projected

BASE_OUTPUTS = ("action_chunk", "next_state", "features")
IMAGE_PREFIX = "image_"


class _Seen(NamedTuple):
    images: Mapping[str, np.ndarray]
    """By camera: (B, height, width, 3), 8-bit RGB."""
    joint_pos: np.ndarray
    """(B, J), in radians, in the robot's order."""
    instructions: Sequence[str]


class View(_Seen):
    """A base policy's observation of B robots. It unpacks as images, joint positions and instructions."""

    readings: Mapping[str, np.ndarray] = MappingProxyType({})
    """The further readings that it `needs`, by a policy file's names for them."""
    state: np.ndarray | None = None
    """(B, S): the memory of a base that has one, zero when an episode starts. The base overwrites it."""
    joint_target: np.ndarray | None = None
    """(B, J): the base's own targets of the step before, from which deltas go on."""

    def with_more(
        self,
        readings: Mapping[str, np.ndarray],
        state: np.ndarray | None = None,
        joint_target: np.ndarray | None = None,
    ) -> "View":
        """A copy that has these too."""
        view = View(*self)
        view.readings, view.state, view.joint_target = readings, state, joint_target
        return view


class Needs(NamedTuple):
    """What a base policy wants beside images and joint positions. A base may have one as `needs`."""

    readings: tuple[str, ...] = ()
    instruction: bool = True
    state_size: int = 0
    is_quick: bool = False
    """It answers well within a control step, so on a robot it runs in the step and not beside it."""


class Plan(NamedTuple):
    """A base policy's answer: an action chunk for each of B robots."""

    action_chunk: np.ndarray
    """(B, T, J): joint targets in radians. The first is for the moment of the view."""
    features: np.ndarray | None = None
    """(B, F): what the policy made of its images and instruction."""


class BaseFailure(UserError):
    """A base policy did not answer, or answered with something that must not reach a motor."""


class Base(Protocol):
    """A frozen base policy. It keeps no state of its own between calls, and takes any batch size."""

    @property
    def name(self) -> str:
        """Its name in messages."""

    @property
    def cameras(self) -> Mapping[str, tuple[int, int]]:
        """The height and width that it wants from each camera, by the task's names for them."""

    @property
    def step_s(self) -> float:
        """The time from one row of a chunk to the next."""

    def __call__(self, view: View) -> Plan: ...

    def close(self) -> None:
        """Release its connection or its weights."""


def needs_of(base: Base) -> Needs:
    """What a base policy wants. One that does not say takes an instruction, and no further readings."""
    return getattr(base, "needs", Needs())


def cameras_of(file: GraphFile) -> dict[str, tuple[int, int]]:
    """The height and width of each image that a file's graph takes, by the camera's name."""
    return {
        name.removeprefix(IMAGE_PREFIX): (shape[0], shape[1])
        for name, shape in file.inputs.items()
        if name.startswith(IMAGE_PREFIX) and len(shape) == 3
    }


def ask(base: Base, view: View) -> Plan:
    """Query a base policy, and refuse an answer whose shape or values must not reach a motor."""
    if missing := [camera for camera in base.cameras if camera not in view.images]:
        raise BaseFailure(
            f"{base.name} needs the camera {missing[0]!r}; there are: {', '.join(view.images) or 'none'}"
        )
    if missing := [name for name in needs_of(base).readings if name not in view.readings]:
        offered = ", ".join(dict.fromkeys(["joint_pos", *view.readings]))
        raise BaseFailure(
            f"{base.name} needs the input {missing[0]!r}, and there are {offered}; "
            "choose a task that has it, or say what feeds it with --base-settings.inputs"
        )
    chunk, features = base(view)
    count, joints = view.joint_pos.shape
    if chunk.ndim != 3 or chunk.shape[::2] != (count, joints) or not chunk.shape[1]:
        raise BaseFailure(
            f"{base.name} gave actions of shape {chunk.shape}, not ({count}, steps, {joints}); "
            "use a base for this robot"
        )
    if not np.isfinite(chunk).all() or (features is not None and not np.isfinite(features).all()):
        raise BaseFailure(f"{base.name} gave a number that is not finite; check its weights and statistics")
    return Plan(chunk.astype(np.float32, copy=False), features)


def targets_at(chunk: np.ndarray, step_s: float, times_s: np.ndarray) -> np.ndarray:
    """Interpolate an action chunk linearly, to (B, times, J). Its last row holds from then on."""
    # Rounded, so that a time on a row gives that row exactly.
    place = np.clip(np.round(np.asarray(times_s) / step_s, 6), 0, chunk.shape[1] - 1)
    below, above = np.floor(place).astype(int), np.ceil(place).astype(int)
    fraction = (place - below).astype(chunk.dtype)[:, None]
    return np.asarray(chunk[:, below] + fraction * (chunk[:, above] - chunk[:, below]))


def followed(chunk: np.ndarray, step_s: float, control_dt: float, follow_steps: int) -> np.ndarray:
    """A chunk's targets for each control step until the base is asked again, which a short one hastens."""
    steps = min(follow_steps, math.ceil(chunk.shape[1] * step_s / control_dt - 1e-6))
    return targets_at(chunk, step_s, control_dt * np.arange(max(steps, 1)))


class BaseFile(GraphFile):
    """The built-in VLA as a file. It loads its text encoder only for an instruction not stored in it."""

    outputs = BASE_OUTPUTS

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path, BASE_NAME) if Path(path).is_dir() else Path(path)
        super().__init__(self.path)
        if self.info.language is None:
            raise UserError(f"{self.name} does not say how it reads instructions; train it again")
        self._language = self.info.language
        # Older files ignore their state.
        self.needs = Needs(state_size=self.state_size if self._language.projection else 0)
        self._embeddings = {
            text: np.array(x, np.float32) for text, x in self.info.language.embeddings.items()
        }
        self.step_s = self.info.control_dt
        self.cameras = cameras_of(self)

    @cached_property
    def sha256(self) -> str:
        """The file's SHA-256 hash, by which a residual knows its base."""
        return sha256(self.path)

    def __call__(self, view: View) -> Plan:
        readings = {IMAGE_PREFIX + camera: images for camera, images in view.images.items()}
        readings["joint_pos"] = view.joint_pos
        readings["instruction_embedding"] = np.stack([self.embedding(text) for text in view.instructions])
        state = view.state if self.needs.state_size else None
        chunk, next_state, features = self.run(readings, state)
        if state is not None:
            state[:] = next_state
        return Plan(chunk, features)

    def embedding(self, text: str) -> np.ndarray:
        """What the file takes as `instruction_embedding` for an instruction."""
        if text in self._embeddings:
            return self._embeddings[text]
        if projection := self._language.projection:
            length = self.inputs["instruction_embedding"][0]
            found = projected(text, self._encoder.tokens(text), np.array(projection), length)
        else:
            found = self._encoder([text])[0]
        return self._embeddings.setdefault(text, found)

    def close(self) -> None:
        """Do nothing: a file holds no connection."""

    @cached_property
    def _encoder(self) -> TextEncoder:
        return TextEncoder(self._language.encoder, download=False)
