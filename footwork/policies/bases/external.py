"""A frozen policy for a Gymnasium environment: a policy file, a plain ONNX file or a function."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from footwork.errors import UserError
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.formats.locating import BASE_NAME, find_base, find_policy
from footwork.formats.vla.base import BaseFailure
from footwork.policies.bases.networks import Function, Network, OnnxNetwork, is_code, load_function, named

log = logging.getLogger(__name__)


class ExternalBase:
    """Turns flat observations (B, O) into flat actions (B, A), in the environment's units."""

    def __init__(self, source: Any) -> None:
        self._network: Network
        if is_code(source := named(source)):
            self._network = Function(source, load_function(source))
        else:
            kept = Path(source, BASE_NAME)
            self._network = OnnxNetwork(kept if kept.is_file() else find_policy(source))
        network = self._network
        self.name, self.path, self.sha256 = network.name, network.path, network.sha256
        self.state_size = network.state_size
        if len(network.inputs) != 1:
            raise UserError(
                f"{self.name} takes {', '.join(network.inputs) or 'nothing'}; "
                "a base for a Gymnasium environment takes the observation alone"
            )
        self._state: np.ndarray | None = None

    def act(self, observation: np.ndarray, state: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The actions, which must have this size, and the next state."""
        actions, state = self._network(dict.fromkeys(self._network.inputs, observation), state)
        if actions.shape != (len(observation), size):
            raise BaseFailure(
                f"{self.name} gave actions of shape {actions.shape}, not {(len(observation), size)}; "
                "it gets a batch of flat observations, and must give an action for each"
            )
        if not np.isfinite(actions).all():
            raise BaseFailure(f"{self.name} gave a number that is not finite")
        return actions.astype(np.float32), state

    def reset(self, envs: Any = None) -> None:
        """Start new episodes, in the environments that a mask or indices choose, or for a whole new batch."""
        if envs is None:
            self._state = None
        elif self._state is not None:
            self._state[envs] = 0.0

    def __call__(self, observation: np.ndarray, size: int) -> np.ndarray:
        """`act`, with the state carried from call to call."""
        if self._state is None:
            self._state = np.zeros((len(observation), self.state_size), np.float32)
        actions, self._state = self.act(observation, self._state, size)
        return actions


def attach_base(residual: ExternalPolicyFile, given: Any = None) -> ExternalPolicyFile:
    """Give a residual the base that lies beside it, or the `given` one. Any other file needs none."""
    if (trained := residual.info.base) or given is not None:
        if trained is None:
            raise UserError(f"{residual.name} is not a residual, so it has no base; leave out --base")
        base = ExternalBase(find_base(Path(residual.name), residual.info) if given is None else given)
        if base.sha256 != trained.sha256:
            log.warning("%s was trained on another base than %s", residual.name, base.name)
        residual.base = base
    return residual
