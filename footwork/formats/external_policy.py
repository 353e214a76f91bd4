"""The policy file of a Gymnasium or Isaac Lab environment: `observation` in, `action` out, no joints."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict

from footwork.errors import UserError
from footwork.formats.policy_file import FORMAT, BaseInfo, Training, metadata_of, open_graph

OUTPUTS = ("action", "next_state")


class FrozenPolicy(Protocol):
    """A base policy for an external environment, from flat observations to flat actions in its units."""

    name: str
    path: Path | None
    sha256: str | None
    state_size: int

    def act(self, observation: np.ndarray, state: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The actions, which must have this size, and the next state."""

    def reset(self, envs: Any = None) -> None:
        """Start new episodes, in the environments that a mask or indices choose, or for a whole new batch."""

    def __call__(self, observation: np.ndarray, size: int) -> np.ndarray:
        """`act`, with the state carried from call to call."""


class ExternalInfo(BaseModel):
    """The metadata of an external environment's policy file."""

    model_config = ConfigDict(frozen=True, extra="allow")

    format: int = FORMAT
    requires: tuple[str, ...] = ()
    task: str
    inputs: dict[str, str] = {"observation": "As the environment gives it, through gymnasium.spaces.flatten"}
    base: BaseInfo | None = None
    """For a residual, which also has the input `base_action`."""
    training: Training = Training()


class ExternalPolicyFile:
    """An external environment's policy. It runs a batch, and carries its state from call to call."""

    def __init__(self, source: Path | str | bytes) -> None:
        self.name, self._session = open_graph(source)
        self.info = metadata_of(self._session, self.name, ExternalInfo)
        sizes = {x.name: x.shape[1:] for x in (*self._session.get_inputs(), *self._session.get_outputs())}
        if not all(len(sizes.get(name, ())) == 1 for name in ("observation", "state", *OUTPUTS)):
            raise UserError(
                f"{self.name} does not turn an observation into an action; open it as a PolicyFile"
            )
        self.observation_size, self.action_size = sizes["observation"][0], sizes["action"][0]
        self._state_size = sizes["state"][0]
        self._state: np.ndarray | None = None
        self.base: FrozenPolicy | None = None
        """The base policy that a residual runs with."""

    def reset(self, envs: np.ndarray | list[int] | None = None) -> None:
        """Start new episodes, in the environments that a mask or indices choose, or for a whole new batch."""
        if self.base:
            self.base.reset(envs)
        if envs is None:
            self._state = None
        elif self._state is not None:
            self._state[envs] = 0.0

    def __call__(self, observation: np.ndarray, base_action: np.ndarray | None = None) -> np.ndarray:
        """Compute flat actions (B, A) in the environment's units, from flat observations (B, O).

        A residual corrects `base_action`, or else the action of its `base`.
        """
        rows = np.ascontiguousarray(observation, np.float32)
        state = np.zeros((len(rows), self._state_size), np.float32) if self._state is None else self._state
        if rows.shape != (len(state), self.observation_size):
            raise UserError(f"observation must be {(len(state), self.observation_size)}, not {rows.shape}")
        feed = {"observation": rows, "state": state}
        if self.info.base:
            if base_action is None and self.base is None:
                raise UserError(f"{self.name} corrects the base {self.info.base.name!r}; give --base")
            if base_action is None and self.base:
                base_action = self.base(rows, self.action_size)
            feed["base_action"] = np.ascontiguousarray(base_action, np.float32)
        action, self._state = self._session.run(OUTPUTS, feed)
        return np.asarray(action)
