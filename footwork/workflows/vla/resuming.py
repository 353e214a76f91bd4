"""The loop of a run that makes a base file: its logs, its one checkpoint, stopping, and going on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from time import monotonic
from typing import Any, Protocol, TypeVar

import numpy as np

from footwork.errors import UserError
from footwork.formats import checkpoint
from footwork.formats.checkpoint import Checkpoint, DamagedCheckpoint
from footwork.formats.settings import Settings, file, overrides
from footwork.policies.algorithms.base import State
from footwork.workflows.training.checkpoints import as_arrays, as_tensors
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.training.monitoring import Logs, Progress, stop_requests
from footwork.workflows.training.settings import differences

LOG_POINTS = 200
CHECKPOINT_S = 30.0
FREE_ON_RESUME = ("threads", "device")
S = TypeVar("S", bound=Settings)


class Learning(Protocol):
    """A training that can go on bit for bit from between any two of its iterations."""

    done: int
    total: int

    def train(self) -> Iterator[dict[str, float]]:
        """Train from where it stands, and yield metrics after each iteration."""

    def state_dict(self) -> State:
        """Its state."""

    def load_state_dict(self, state: State) -> None:
        """Go on from a `state_dict`."""


def learn(
    learning: Learning, folder: RunFolder, saved: Path, data: list[int], *, progress: bool
) -> dict[str, float]:
    """Train to the end or until asked to stop, from the checkpoint `saved` if it exists.

    `data` are checksums of what it learns from. Return the means of the last metrics.
    """
    if saved.exists():
        try:
            state = Checkpoint(saved).read()
        except DamagedCheckpoint as error:
            raise DamagedCheckpoint(
                saved, "delete it and any base.onnx, and --resume starts again"
            ) from error
        if state["data"] != data:
            raise UserError(f"{saved} was trained on other demonstrations or teachers; give the same ones")
        learning.load_state_dict(as_tensors(state["learning"]))
        means: dict[str, float] = state["metrics"]
    else:
        means = {}
    logs, logged, saved_s = Logs(folder.logs, learning.done), learning.done, monotonic()
    recent = defaultdict(list)
    with stop_requests() as stop, Progress(learning.done, learning.total, shown=progress) as bar:
        for metrics in learning.train():
            for name, value in metrics.items():
                recent[name].append(value)
            is_last = stop.is_set() or learning.done >= learning.total
            if is_last or learning.done - logged >= learning.total / LOG_POINTS:
                means = {name: float(np.mean(x)) for name, x in recent.items()}
                logs.write(logged := learning.done, means)
                recent.clear()
            if is_last or monotonic() - saved_s > CHECKPOINT_S:
                state = {"learning": as_arrays(learning.state_dict()), "data": data, "metrics": means}
                checkpoint.save(saved, file.read(folder.settings), state)
                saved_s = monotonic()
            bar.update(learning.done, means.get("episode/return"), means)
            if is_last:
                break
    if not np.isfinite(list(means.values())).all():
        raise UserError("the training diverged, so nothing was exported; lower the learning rate")
    return means


def unfinished(out: Path | str | None, checkpoint_name: str, mark: str, what: str) -> dict[str, Any]:
    """The settings of the unfinished run in `out`, which is of this kind if they have the key `mark`."""
    if out is None:
        raise UserError("--resume needs --out, the folder of the run")
    folder = RunFolder(Path(out))
    if not folder.begun or mark not in (values := file.read(folder.settings)):
        raise UserError(f"{out} holds no {what} to resume; check --out, or leave out --resume")
    if folder.base.exists() and not (folder.path / checkpoint_name).exists():
        raise UserError(f"the run in {out} has finished, as {folder.base}; start another in a new --out")
    return values


def unchanged(saved: S, changes: Mapping[str, Any]) -> S:
    """A resumed run's settings, with those of `changes` that leave what it learns the same."""
    settings = overrides.apply(saved, changes)
    for key, (old, new) in differences(settings, saved).items():
        if key not in FREE_ON_RESUME:
            raise UserError(
                f"a resumed run keeps its settings, but {key} was {old} and is now {new}; "
                "change only --threads or --device, or start a new run"
            )
    return settings
