"""What an import guessed, repaired and left out."""

from collections import defaultdict
from typing import Literal, NamedTuple

Kind = Literal["guess", "repair", "left out", "warning"]


class Note(NamedTuple):
    kind: Kind
    text: str


class Notes:
    """Notes that differ only in their subject become one, which names every subject."""

    def __init__(self) -> None:
        self._subjects: dict[Note, list[str]] = defaultdict(list)

    def add(self, kind: Kind, text: str, *subjects: str) -> None:
        self._subjects[Note(kind, text)] += subjects

    def all(self) -> list[Note]:
        return [
            Note(kind, f"{text}: {', '.join(dict.fromkeys(subjects))}" if subjects else text)
            for (kind, text), subjects in self._subjects.items()
        ]
