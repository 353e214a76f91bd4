"""The journal of a teleoperation: each step as a line of JSON, written at once, so that a kill loses none.

It holds states and no images, which are rendered from them when the dataset is written.
"""

import fcntl
import json
import math
import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from footwork.errors import UserError
from footwork.formats.files import naming

SUFFIX = ".journal.jsonl"


class Step(NamedTuple):
    """The state before a control step, and the targets of that step."""

    joint_pos: list[float]
    qpos: list[float]
    command: list[float]
    joint_target: list[float]


@dataclass
class Episode:
    """One try at the task."""

    seed: int
    """It gives the layout, the domain randomization and the instruction."""
    steps: list[Step] = field(default_factory=list)
    outcome: str | None = None
    """keep, discard or redo; None while it is under way."""


class Journal:
    """An open journal, which no other process can have meanwhile. Lines are only ever added."""

    def __init__(self, path: Path, facts: Mapping[str, Any], resume: bool) -> None:
        """`facts` are what a session that goes on with it must have in common with the first."""
        self.path, self.name = path, uuid.uuid4().hex
        self.episodes: list[Episode] = []
        if resume and not path.is_file():
            raise UserError(f"there is no {path} to go on with; check --out, or leave out --resume")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b", buffering=0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._file.seek(0)
            self._load(self._file.read(), json.loads(json.dumps(facts)), resume)
        except BaseException as error:
            self._file.close()
            if isinstance(error, BlockingIOError):
                raise UserError(f"another footwork is recording to {path}; choose another --out") from error
            raise

    @property
    def kept(self) -> list[Episode]:
        """The episodes for the dataset."""
        return [episode for episode in self.episodes if episode.outcome == "keep"]

    @property
    def unfinished(self) -> Episode | None:
        """The episode that is under way, or was when the last session ended."""
        return self.episodes[-1] if self.episodes and not self.episodes[-1].outcome else None

    def begin(self, seed: int) -> Episode:
        """Start an episode."""
        self._note({"seed": seed})
        return self.episodes[-1]

    def add(self, step: Step) -> None:
        """Add a step to the episode that is under way."""
        self._note(step._asdict())

    def end(self, outcome: str) -> None:
        """End the episode. From here on it also outlasts a power cut."""
        self._note({"outcome": outcome})
        os.fsync(self._file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not any(episode.steps for episode in self.episodes):
            self.path.unlink(missing_ok=True)
        self._file.close()

    def _load(self, data: bytes, facts: dict[str, Any], resume: bool) -> None:
        if not data:
            self._write({"journal": self.name, **facts})
            return
        if not resume:
            raise UserError(f"{self.path} holds an earlier session; add --resume, or choose another --out")
        *lines, cut_short = data.split(b"\n")
        try:
            header, *entries = (json.loads(line) for line in lines if line.strip())
            self.name = str(header["journal"])
            for entry in entries:
                self._take(entry)
            steps = (step for episode in self.episodes for step in episode.steps)
            if not all(math.isfinite(x) for step in steps for values in step for x in values):
                raise ValueError("a number is not finite")
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise UserError(f"{self.path} is damaged or is no journal; choose another --out") from error
        for key, value in facts.items():
            if header.get(key) != value:
                raise UserError(
                    f"{self.path} was recorded with {key} = {header.get(key)}, not {value}; "
                    "give the task and the flags of that session"
                )
        self._file.truncate(len(data) - len(cut_short))

    def _take(self, entry: Mapping[str, Any]) -> None:
        if "seed" in entry:
            self.episodes.append(Episode(int(entry["seed"])))
        elif "outcome" in entry:
            self.episodes[-1].outcome = str(entry["outcome"])
        else:
            self.episodes[-1].steps.append(Step(*(list(map(float, entry[key])) for key in Step._fields)))

    def _note(self, entry: Mapping[str, Any]) -> None:
        self._write(entry)
        self._take(entry)

    def _write(self, entry: Mapping[str, Any]) -> None:
        line = memoryview(f"{json.dumps(entry)}\n".encode())
        with naming(self.path):
            while line:
                line = line[self._file.write(line) :]
