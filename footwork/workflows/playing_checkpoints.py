"""The policy that `footwork play` runs: a fixed file, or the newest checkpoint of a run that is training."""

import logging
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import cloudpickle

from footwork.errors import UserError
from footwork.formats.checkpoint import Checkpoint
from footwork.formats.policy_file import GraphFile, PolicyFile
from footwork.tasks import registry
from footwork.tasks.task import Task
from footwork.workflows.background import Background, Peer
from footwork.workflows.loading import open_for_robot
from footwork.workflows.training.folder import RunFolder

log = logging.getLogger(__name__)

POLL_S = 0.25


class PolicySource:
    """Opens a policy and, for a run's folder, exports each new checkpoint in a background process."""

    def __init__(
        self,
        policy: Path | str,
        task: str | Task | None = None,
        robot: Path | str | None = None,
        base_settings: Mapping[str, Any] | None = None,
    ) -> None:
        """It waits for the first checkpoint of a run that has none. A task of your own must be given."""
        self._folder = folder = RunFolder(Path(policy))
        self._task = task
        self._exporter: Background | None = None
        self._known: Path | None = None  # the checkpoint that the run has exported itself
        is_awaited = folder.begun and (_is_training(folder) or not folder.base.is_file())
        self.following = is_awaited or bool(folder.saved())
        """Whether the policy is a run's, which may train on."""
        if not self.following or folder.policy.is_file():
            self.first: GraphFile = open_for_robot(policy, task, robot, base_settings)
            self._known = folder.checkpoint(self.first.info.training.steps or 0)
            return
        log.info("%s checkpoint of %s", "exporting the newest" if folder.saved() else "awaiting a", policy)
        self._exporter = self._start()
        try:
            first = self._exporter.receive(None)
            if isinstance(first, bytes):
                self.first = self._opened(first)
            elif folder.base.is_file() and not folder.saved():  # it was training a base, and has finished
                self.first, self.following = open_for_robot(policy, task, robot, base_settings), False
            else:
                raise first or UserError(f"{policy} could not be exported; see the error above")
        except BaseException:
            self.__exit__()
            raise

    def newer(self) -> PolicyFile | None:
        """Return the policy of a checkpoint that has been exported since the last call. It never waits."""
        if self._exporter is None:
            # A finished run costs no second process, unless it is resumed.
            if self.following and self._folder.saved()[-1:] not in ([], [self._known]):
                self._exporter = self._start()
            return None
        exported = self._exporter.receive()
        if isinstance(exported, UserError):
            log.warning("the policy stays as it is: %s", exported)
        return self._opened(exported) if isinstance(exported, bytes) else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._exporter:
            self._exporter.close(0.0)

    def _start(self) -> Background:
        try:
            task = cloudpickle.dumps(self._task)
        except (pickle.PicklingError, TypeError) as error:
            raise UserError(
                f"the task cannot be sent to the process that exports checkpoints ({error}); "
                "give it as FILE.py:FUNCTION, or give a policy file"
            ) from error
        return Background(f"{__name__}:_export_checkpoints", self._folder.path, self._known, task)

    def _opened(self, contents: bytes) -> PolicyFile:
        file = PolicyFile(contents)
        file.name = str(self._folder.policy)  # the run's robot and base policy are found beside it
        return file


def _export_checkpoints(player: Peer, path: Path, known: Path | None, pickled_task: bytes) -> None:
    """Send the policy file of each new checkpoint, or the error that says why there is none."""
    from footwork.workflows.exporting import policy_of  # only this process needs the exporter

    folder, task = RunFolder(path), pickle.loads(pickled_task)
    if isinstance(task, str):
        registry.named(task)
    while not player.gone.wait(POLL_S):
        if not (saved := folder.saved()):
            if known is None and not _is_training(folder) and not folder.saved():
                raise UserError(f"{path} has no checkpoint, and is not training; go on with `train --resume`")
        elif saved[-1] != known:
            try:
                player.send(policy_of(Checkpoint(saved[-1]), task if isinstance(task, Task) else None))
            except UserError as error:
                if not saved[-1].exists():  # the run has pruned it, so there is a newer one
                    continue
                player.send(UserError(str(error)))
            known = saved[-1]


def _is_training(folder: RunFolder) -> bool:
    """Look without taking the run's lock, which would turn away a run that starts just then."""
    return (folder.path / ".footwork.lock").exists()
