"""The notes of an import's report."""

from collections import defaultdict
from typing import Literal, NamedTuple

Kind = Literal["kept", "guess", "repair", "left out", "warning"]


class Note(NamedTuple):
    """One line of an import's report."""

    kind: Kind
    text: str


class Notes:
    """What an import guessed, repaired and left out. Notes that differ only in their subject become one."""

    def __init__(self) -> None:
        self._subjects: dict[Note, list[str]] = defaultdict(list)

    def add(self, kind: Kind, text: str, *subjects: str) -> None:
        """Add a note about these links or joints."""
        self._subjects[Note(kind, text)] += subjects

    def all(self) -> list[Note]:
        """Return the notes, each with all of its subjects."""
        return [
            Note(kind, f"{text}: {', '.join(dict.fromkeys(subjects))}" if subjects else text)
            for (kind, text), subjects in self._subjects.items()
        ]
