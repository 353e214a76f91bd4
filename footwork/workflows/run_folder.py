"""Where a run keeps its files."""

import itertools
import os
import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from footwork.errors import UserError
from footwork.formats import checkpoint, settings_file
from footwork.formats.atomic import remove_leftovers, write_bytes
from footwork.formats.locating import BASE_NAME, POLICY_NAME
from footwork.robots import description

ROBOT_NAME = "robot"


def robot_beside(file: Path) -> Path | None:
    """The imported robot of the run that a policy file, a checkpoint or a settings file is in."""
    run = file.parent.parent if file.parent.name == "checkpoints" else file.parent
    return (run / ROBOT_NAME).resolve() if description.is_described(run / ROBOT_NAME) else None


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @staticmethod
    def fresh(task: str) -> "RunFolder":
        """Makes a folder under runs/ that no other run has, even one that starts in the same second."""
        stem = re.sub(r"[^\w-]+", "_", task) + time.strftime("-%Y%m%d-%H%M%S")
        Path("runs").mkdir(exist_ok=True)
        for number in itertools.count(1):
            path = Path("runs", stem if number == 1 else f"{stem}-{number}")
            try:
                path.mkdir()
            except FileExistsError:
                continue
            break
        return RunFolder(path)

    @property
    def policy(self) -> Path:
        return self.path / POLICY_NAME

    @property
    def base(self) -> Path:
        return self.path / BASE_NAME

    @property
    def settings(self) -> Path:
        return self.path / "settings.json"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    def checkpoint(self, steps: int) -> Path:
        return self.checkpoints / f"step-{steps:012d}{checkpoint.SUFFIX}"

    def saved(self) -> list[Path]:
        """The checkpoints, the newest last."""
        return sorted(self.checkpoints.glob(f"step-{'[0-9]' * 12}{checkpoint.SUFFIX}"))

    @property
    def begun(self) -> bool:
        """A settings file alone may be the user's own."""
        return self.settings.is_file() and self.logs.is_dir()

    def begin(self, settings: Mapping[str, Any]) -> None:
        """The settings go last, so that a kill leaves a folder that is either free or `begun`."""
        for folder in (self.path, self.checkpoints):
            remove_leftovers(folder)  # before any write, since they may be what fills the disk
        self.logs.mkdir(exist_ok=True)
        settings_file.write(self.settings, settings)

    def keep_robot(self, source: Path) -> None:
        """A copy, so that the run outlasts edits to the robot's folder. The description goes last."""
        copy = self.path / ROBOT_NAME
        if description.is_described(copy):
            return
        for name in description.files(source):
            write_bytes(copy / name, (source / name).read_bytes())

    def prune(self, keep: int) -> None:
        """Delete the older checkpoints."""
        for path in self.saved()[:-keep]:
            path.unlink(missing_ok=True)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out, which would prune this one's checkpoints. A killed process lets go too."""
        self.path.mkdir(parents=True, exist_ok=True)
        if sys.platform == "win32":  # it has no locks on folders
            yield
            return
        import fcntl

        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(
                    f"a run is still training in {self.path}; stop it first, or choose another --out"
                ) from None
            except OSError:  # nor have some network file systems
                pass
            yield
        finally:
            os.close(descriptor)

    def check_free(self) -> None:
        """Refuse a place where a new run would overwrite something."""
        blocker = next(path for path in (self.path, *self.path.parents) if path.exists())
        if not blocker.is_dir():
            raise UserError(f"{blocker} is a file; give --out a folder")
        if self.saved() or self.begun:
            raise UserError(
                f"{self.path} already holds a run; add --resume to go on, or choose another --out"
            )
        for path in (
            self.policy,
            self.base,
            self.settings,
            self.checkpoints,
            self.logs,
            self.path / ROBOT_NAME,
        ):
            is_empty_folder = path.is_dir() and not any(path.iterdir())
            if os.path.lexists(path) and not (path == self.logs and is_empty_folder):
                raise UserError(f"a new run would overwrite {path}; move it, or choose another --out")
