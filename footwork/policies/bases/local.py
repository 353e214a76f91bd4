"""A base policy for a robot that runs in this process: a function, a plain ONNX file or a policy file."""

from pathlib import Path
from typing import Any

import numpy as np

from footwork.errors import UserError
from footwork.formats.dataset.units import Arm
from footwork.formats.policy_file import Chain, PolicyFile
from footwork.formats.vla.base import IMAGE_PREFIX, BaseFailure, Needs, Plan, View, cameras_of
from footwork.formats.vla.images import frames_for
from footwork.policies.bases.conventions import Convention
from footwork.policies.bases.networks import Network, OnnxNetwork, Shape
from footwork.policies.bases.settings import DEFAULT_RATE_HZ, BaseSettings

PROPRIO, INSTRUCTION = "proprio", "instruction"


class NetworkBase:
    """A function or a plain ONNX file, whose inputs are named as a policy file's are, or by the settings."""

    def __init__(
        self,
        network: Network,
        arm: Arm,
        settings: BaseSettings,
        control_dt: float | None,
        chain: Chain | None,
    ) -> None:
        self.name, self.path, self.sha256, self._network = network.name, network.path, network.sha256, network
        rate_hz = 1 / control_dt if control_dt else DEFAULT_RATE_HZ
        units = settings.units or "radians"
        self._convention = Convention(self.name, arm, settings, units, rate_hz, control_dt, chain)
        self.step_s = self._convention.step_s
        chosen = {
            theirs: [IMAGE_PREFIX + x] for theirs, x in settings.camera_for.items()
        } | settings.readings_for
        if strays := [name for name in chosen if name not in network.inputs]:
            raise UserError(f"{self.name} has no input {strays[0]!r}; it takes {', '.join(network.inputs)}")
        self._sources = {name: chosen.get(name, [name]) for name in network.inputs}
        self.cameras = {
            first.removeprefix(IMAGE_PREFIX): _image_size(network.inputs[name], settings)
            for name, (first, *_) in self._sources.items()
            if first.startswith(IMAGE_PREFIX)
        }
        wanted = dict.fromkeys(x for parts in self._sources.values() for x in parts)
        own = (PROPRIO, INSTRUCTION, "joint_pos", *(IMAGE_PREFIX + x for x in self.cameras))
        readings = tuple(x for x in wanted if x not in own)
        self.needs = Needs(readings, INSTRUCTION in wanted, network.state_size, is_quick=not self.cameras)

    def __call__(self, view: View) -> Plan:
        count, inputs = len(view.joint_pos), {name: self._input(name, view) for name in self._sources}
        state = np.zeros((count, self.needs.state_size), np.float32) if view.state is None else view.state
        actions, state[:] = self._network(inputs, state)
        if actions.ndim not in (2, 3) or len(actions) != count:
            raise BaseFailure(
                f"{self.name} gave actions of shape {actions.shape} for a batch of {count}; "
                "give an action, or a chunk of them, for each robot"
            )
        chunk = actions[:, None] if actions.ndim == 2 else actions
        self._convention.check(chunk.reshape(count * chunk.shape[1], chunk.shape[2]))
        return Plan(self._convention.targets(chunk, view))

    def close(self) -> None:
        """Do nothing: it holds no connection."""

    def _input(self, name: str, view: View) -> Any:
        first, *others = parts = self._sources[name]
        if first == INSTRUCTION and not others:
            return list(view.instructions)
        if first.startswith(IMAGE_PREFIX):
            camera = first.removeprefix(IMAGE_PREFIX)
            frames = self._convention.images(frames_for(self.name, view, camera, self.cameras[camera]))
            frames = (
                frames.transpose(0, 3, 1, 2) if _has_channels_first(self._network.inputs[name]) else frames
            )
            is_float = isinstance(self._network, OnnxNetwork) and self._network.dtypes[name] != np.uint8
            return frames / np.float32(255) if is_float else frames
        readings = {**view.readings, "joint_pos": view.joint_pos}
        if PROPRIO in parts:
            readings[PROPRIO] = self._convention.proprio(view.joint_pos)
        return np.hstack([readings[x] for x in parts])


def _has_channels_first(shape: Shape) -> bool:
    return len(shape) == 3 and shape[0] == 3 and shape[2] != 3


def _image_size(shape: Shape, settings: BaseSettings) -> tuple[int, int]:
    sides = shape[1:] if _has_channels_first(shape) else (*shape, None, None)
    return sides[0] or settings.image_size[0], sides[1] or settings.image_size[1]


class PolicyBase:
    """A robot's policy file as a base policy. Its state is kept for it, for each robot."""

    def __init__(self, path: Path, sha256: str) -> None:
        self._file = file = PolicyFile(path)
        self.name, self.path, self.sha256, self.info = file.name, path, sha256, file.info
        if file.info.base:
            raise UserError(f"{self.name} is itself a residual; give its base, or go on with it by --init")
        self.step_s = file.info.control_dt
        self.cameras = cameras_of(file)
        readings = tuple(x for x in file.inputs if x != "joint_pos" and not x.startswith(IMAGE_PREFIX))
        self.needs = Needs(readings, False, file.state_size, is_quick=not self.cameras)

    def __call__(self, view: View) -> Plan:
        images = {IMAGE_PREFIX + x: frames_for(self.name, view, x, size) for x, size in self.cameras.items()}
        readings = {**view.readings, **images, "joint_pos": view.joint_pos}
        target, state = self._file.run(readings, view.state, False)
        if view.state is not None:
            view.state[:] = state
        return Plan(target[:, None])

    def close(self) -> None:
        """Do nothing: a file holds no connection."""
