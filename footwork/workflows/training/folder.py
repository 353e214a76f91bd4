"""The run folder: where a run keeps its settings, checkpoints, logs and policy."""

import itertools
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from footwork.errors import UserError
from footwork.formats import checkpoint
from footwork.formats.files import remove_leftovers, write_bytes
from footwork.formats.locating import BASE_NAME, POLICY_NAME, SETTINGS_NAME
from footwork.formats.settings import file as settings_file
from footwork.robots import description

ROBOT_NAME = "robot"


def robot_beside(file: Path) -> Path | None:
    """Return the imported robot of the run that a policy file, a checkpoint or a settings file is in."""
    run = file.parent.parent if file.parent.name == "checkpoints" else file.parent
    return (run / ROBOT_NAME).resolve() if description.is_described(run / ROBOT_NAME) else None


@dataclass(frozen=True)
class RunFolder:
    """The folder of one training run."""

    path: Path

    @staticmethod
    def fresh(task: str) -> "RunFolder":
        """Make a folder under runs/ that no other run has, even one that starts in the same second."""
        stem = re.sub(r"[^\w-]+", "_", task) + time.strftime("-%Y%m%d-%H%M%S")
        Path("runs").mkdir(exist_ok=True)
        for number in itertools.count(1):
            path = Path("runs", stem if number == 1 else f"{stem}-{number}")
            with suppress(FileExistsError):
                path.mkdir()
                break
        return RunFolder(path)

    @property
    def policy(self) -> Path:
        """The exported policy file."""
        return self.path / POLICY_NAME

    @property
    def base(self) -> Path:
        """The base policy's file."""
        return self.path / BASE_NAME

    @property
    def settings(self) -> Path:
        """The settings file."""
        return self.path / SETTINGS_NAME

    @property
    def checkpoints(self) -> Path:
        """The folder of checkpoints."""
        return self.path / "checkpoints"

    @property
    def logs(self) -> Path:
        """The folder of TensorBoard logs."""
        return self.path / "logs"

    def checkpoint(self, steps: int) -> Path:
        """Return the path of the checkpoint at this step count."""
        return self.checkpoints / f"step-{steps:012d}{checkpoint.SUFFIX}"

    def saved(self) -> list[Path]:
        """List the checkpoints, the newest last."""
        return sorted(self.checkpoints.glob(f"step-{'[0-9]' * 12}{checkpoint.SUFFIX}"))

    @property
    def begun(self) -> bool:
        """Whether a run has started here. A settings file alone may be the user's own."""
        return self.settings.is_file() and self.logs.is_dir()

    def begin(self, settings: Mapping[str, Any]) -> None:
        """Start a run. The settings go last, so that a kill leaves a folder that is free or `begun`."""
        for folder in (self.path, self.checkpoints):
            remove_leftovers(folder)  # they may be what fills the disk
        self.logs.mkdir(exist_ok=True)
        settings_file.write(self.settings, settings)

    def keep_robot(self, source: Path) -> None:
        """Copy an imported robot, so that the run outlasts edits to it. Its description goes last."""
        copy = self.path / ROBOT_NAME
        if description.is_described(copy):
            return
        for name in description.files(source):
            write_bytes(copy / name, (source / name).read_bytes())

    def prune(self, keep: int) -> None:
        """Delete the older checkpoints."""
        for path in self.saved()[:-keep]:
            path.unlink(missing_ok=True)

    def discard(self) -> None:
        """Delete what a new run wrote before its first checkpoint."""
        for file in (self.settings, self.base):
            file.unlink(missing_ok=True)
        for folder in (self.logs, self.path / ROBOT_NAME):
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Lock out other runs, which would prune this one's checkpoints. A killed process lets go too."""
        made = [path for path in (self.path, *self.path.parents) if not path.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".footwork.lock", timeout=0)
        try:
            with suppress(NotImplementedError):  # some network file systems have no locks
                lock.acquire()
        except filelock.Timeout:
            raise UserError(
                f"a run is still training in {self.path}; stop it first, or choose another --out"
            ) from None
        try:
            yield
        finally:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
                for path in made:
                    path.rmdir()  # only if it is still empty
            lock.release()

    def check_free(self) -> None:
        """Refuse a place where a new run would overwrite something."""
        blocker = next(path for path in (self.path, *self.path.parents) if path.exists())
        if not blocker.is_dir():
            raise UserError(f"{blocker} is a file; give --out a folder")
        if self.saved() or self.begun:
            raise UserError(
                f"{self.path} already holds a run; add --resume to go on, or choose another --out"
            )
        robot = self.path / ROBOT_NAME
        for path in (self.policy, self.base, self.settings, self.checkpoints, self.logs, robot):
            is_empty_folder = path.is_dir() and not any(path.iterdir())
            if os.path.lexists(path) and not (path == self.logs and is_empty_folder):
                raise UserError(f"a new run would overwrite {path}; move it, or choose another --out")
