"""The policy file of a Gymnasium or Isaac Lab environment: `observation` in, `action` out, no joints."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict

from footwork.errors import UserError
from footwork.formats.policy_file import FORMAT, Training, metadata_of, open_graph

OUTPUTS = ("action", "next_state")


class ExternalInfo(BaseModel):
    """The metadata of an external environment's policy file."""

    model_config = ConfigDict(frozen=True, extra="allow")

    format: int = FORMAT
    requires: tuple[str, ...] = ()
    task: str
    inputs: dict[str, str] = {"observation": "As the environment gives it, through gymnasium.spaces.flatten"}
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

    def reset(self, envs: np.ndarray | list[int] | None = None) -> None:
        """Start new episodes, in the environments that a mask or indices choose, or for a whole new batch."""
        if envs is None:
            self._state = None
        elif self._state is not None:
            self._state[envs] = 0.0

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        """Compute flat actions (B, A) in the environment's units, from flat observations (B, O)."""
        rows = np.ascontiguousarray(observation, np.float32)
        state = np.zeros((len(rows), self._state_size), np.float32) if self._state is None else self._state
        if rows.shape != (len(state), self.observation_size):
            raise UserError(f"observation must be {(len(state), self.observation_size)}, not {rows.shape}")
        action, self._state = self._session.run(OUTPUTS, {"observation": rows, "state": state})
        return np.asarray(action)
