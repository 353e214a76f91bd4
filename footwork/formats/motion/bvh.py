"""Human motion in BVH files."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import TextIO

import numpy as np
from scipy.spatial.transform import Rotation

from footwork.errors import UserError
from footwork.formats.motion.clip import LARGEST_VALUE, MOST_FRAMES, check_length, checked_fps, open_text
from footwork.formats.motion.skeleton import MOST_POSES, Skeleton

MOST_JOINTS = 1000  # with the end sites
MOST_DEPTH = 100
MOST_HEADER_LINES = 20 * MOST_JOINTS
LONGEST_LINE = 200_000  # characters
USUAL_FPS = (24, 30, 60, 90, 120, 240)
_CHANNEL = re.compile(r"([xyz])(position|rotation|scale)")


@dataclass
class _Joint:
    name: str
    parent: int
    offset: list[float] = field(default_factory=list)
    channels: list[tuple[str, str, int]] = field(default_factory=list)  # axis, kind and column


def read_bvh(path: Path, fps: float | None) -> Skeleton:
    """Read a BVH file. `fps` replaces its frame rate. An end site becomes a joint that never turns."""
    with open_text(path) as file:
        text = _Text(file)
        try:
            joints = _hierarchy(text)
            frames, fps = _timing(text, len(joints), fps)
            values = _values(text, frames, sum(len(joint.channels) for joint in joints))
        except UserError as error:
            raise UserError(f"line {max(text.line, 1)}: {error}") from None
    return Skeleton(
        path.stem,
        fps,
        tuple(joint.name for joint in joints),
        tuple(joint.parent for joint in joints),
        np.array([joint.offset for joint in joints]),
        np.stack([_quat_xyzw(joint, values) for joint in joints], axis=1),
        _translations(joints, values),
    )


class _Text:
    """A file's words, with the number of the line that was read last."""

    def __init__(self, file: TextIO) -> None:
        self.line, self._file = 0, file
        self.words: deque[str] = deque()  # the rest of that line

    def lines(self, last: int) -> Iterator[str]:
        """Yield the next lines that are neither blank nor comments, up to the line number `last`."""
        while line := self._file.readline(LONGEST_LINE):
            self.line += 1
            if len(line) == LONGEST_LINE:
                raise UserError(f"a line may have {LONGEST_LINE:,} characters; export the clip again")
            if self.line > last:
                raise UserError("there are far more lines than joints and frames; export the clip again")
            if (line := line.strip("\ufeff\x1a\0 \t\n")) and not line.startswith(("#", "//")):
                yield line.replace("\u2212", "-")

    def word(self, wanted: str) -> str:
        """Take the next word. `wanted` describes it, in case the file ends."""
        while not self.words:
            if (line := next(self.lines(MOST_HEADER_LINES), None)) is None:
                raise UserError(f"the file ends where {wanted} should be; export or download it again")
            self.words += re.findall(
                r"[{}]|[^\s{}]+", re.sub(r"(?i)^(frames|frame\s*time)\s*:", r"\1 ", line)
            )
        return self.words.popleft()

    def keyword(self, *choices: str) -> str:
        """Take the next word, which must be one of these in any letter case."""
        wanted = " or ".join(choices)
        word = self.word(wanted)
        if (found := next((x for x in choices if x.lower() == word.lower()), None)) is None:
            raise UserError(f"expected {wanted}, not {word[:40]!r}; mend the line, or export the clip as BVH")
        return found

    def count(self, wanted: str) -> int:
        """Take a whole number."""
        if not re.fullmatch(r"[0-9]{1,18}", word := self.word(wanted)):
            raise UserError(f"expected {wanted}, not {word[:40]!r}; mend the line")
        return int(word)


def _hierarchy(text: _Text) -> list[_Joint]:
    text.keyword("HIERARCHY")
    keyword = text.keyword("ROOT")
    joints: list[_Joint] = []
    inside: list[int] = []
    columns = 0
    while True:
        if keyword == "}":
            inside.pop()
        elif keyword == "CHANNELS":
            joints[inside[-1]].channels = _channels(text, columns)
            columns += len(joints[inside[-1]].channels)
        else:
            if len(joints) == MOST_JOINTS or len(inside) == MOST_DEPTH:
                limit = f"{MOST_JOINTS:,} joints and end sites, nested {MOST_DEPTH} deep"
                raise UserError(f"a skeleton may have {limit}; export only the body's")
            joints.append(_joint(text, joints[inside[-1]].name if keyword == "End" else None, inside))
            inside.append(len(joints) - 1)
        if not inside:
            break
        is_bare = keyword in ("ROOT", "JOINT")
        keyword = text.keyword(*["CHANNELS"] * is_bare, "JOINT", "End", "}")
    if text.keyword("MOTION", "ROOT") == "ROOT":
        raise UserError("a second skeleton starts here; export one person to a file")
    if not columns:
        raise UserError("no joint has channels, so nothing moves; export the clip with its animation")
    return joints


def _joint(text: _Text, end_of: str | None, inside: list[int]) -> _Joint:
    words = []
    while text.words and text.words[0] != "{":  # 3ds Max has spaces in its names
        words.append(text.words.popleft())
    text.keyword("{")
    text.keyword("OFFSET")
    offset = [_number(text.word("an offset")) for _ in range(3)]
    return _Joint(
        " ".join(words) if end_of is None else f"{end_of} end", inside[-1] if inside else -1, offset
    )


def _channels(text: _Text, first: int) -> list[tuple[str, str, int]]:
    channels: list[tuple[str, str, int]] = []
    if (count := text.count("the number of channels")) > 9:
        raise UserError(f"a joint may have 9 channels, not {count}; mend the line")
    for column in range(first, first + count):
        if not (found := _CHANNEL.fullmatch((word := text.word("a channel")).lower())):
            raise UserError(f"expected {count} channels such as Zrotation, not {word[:40]!r}; mend the line")
        channels.append((found[1], found[2], column))
    return channels


def _timing(text: _Text, joints: int, fps: float | None) -> tuple[int, float]:
    text.keyword("Frames")
    frames = text.count("the number of frames")
    if not 2 <= frames <= (most := min(MOST_FRAMES, MOST_POSES // joints)):
        raise UserError(f"a clip of {joints} joints may have from 2 to {most:,} frames, not {frames:,}")
    if text.keyword("Frame", "FrameTime") == "Frame":
        text.keyword("Time")
    period_s = _number(word := text.word("the frame time"))
    if text.words:
        raise UserError(f"expected only the frame time, but {text.words[0][:40]!r} follows; mend the line")
    try:
        if fps is None:
            fps = _rate(period_s, word)
        check_length(frames, fps)
    except UserError as error:
        raise UserError(f"{getattr(error, 'fault', error)} with --fps") from None
    return frames, fps


def _rate(period_s: float, written: str) -> float:
    """A period is written with few digits, which would turn 30 frames a second into 30.003."""
    try:
        fps = checked_fps(1 / period_s if period_s else 0)
    except UserError as error:
        raise UserError(f"{error}; give the true one") from None
    digit_s = 10.0 ** int(Decimal(written.replace(",", ".")).as_tuple().exponent)
    if abs(fps - round(fps)) < 1e-3:
        return float(round(fps))
    return float(
        next((x for x in (*USUAL_FPS, round(fps)) if abs(1 / x - period_s) < min(digit_s, 1e-3)), fps)
    )


def _values(text: _Text, frames: int, columns: int) -> np.ndarray:
    rows: list[np.ndarray] = []
    for line in text.lines(MOST_HEADER_LINES + 3 * frames):
        if len(rows) == frames:
            raise UserError(f"the header gives {frames} frames, but more follow; correct its Frames")
        if len(cells := line.replace(",", ".").split()) != columns:
            fault = f"frame {len(rows)} has {len(cells)} values, but the skeleton has {columns} channels"
            raise UserError(f"{fault}; mend the line, or export the clip again")
        try:
            row = np.array(cells, float)
        except ValueError:
            row = np.array([np.nan])
        if "_" in line or not (np.abs(row) <= LARGEST_VALUE).all():
            row = np.array([_number(cell) for cell in line.split()])  # which names the bad value
        rows.append(row)
    if len(rows) < frames:
        fault = f"the file ends after {len(rows)} of its {frames} frames"
        raise UserError(f"{fault}; export or download it again, or correct its Frames")
    return np.array(rows)


def _number(word: str) -> float:
    try:
        value = np.nan if "_" in word else float(word.replace(",", "."))
    except ValueError:
        value = np.nan
    if not abs(value) <= LARGEST_VALUE:
        raise UserError(f"{word[:40]!r} is not a number within ±{LARGEST_VALUE:,.0f}; mend the line")
    return value


def _quat_xyzw(joint: _Joint, values: np.ndarray) -> np.ndarray:
    """Each rotation is in degrees, about an axis that the ones before it have turned."""
    turn = Rotation.identity(len(values))
    for axis, kind, column in joint.channels:
        if kind == "rotation":
            turn = turn * Rotation.from_euler(axis, values[:, [column]], degrees=True)
    return np.asarray(turn.as_quat())


def _translations(joints: list[_Joint], values: np.ndarray) -> dict[int, np.ndarray]:
    """Most programs write a position in place of the joint's offset, and some write what to add to it."""
    moves, is_small = {}, []
    for index, joint in enumerate(joints):
        if moving := [("xyz".index(axis), i) for axis, kind, i in joint.channels if kind == "position"]:
            axes, columns = map(list, zip(*moving))
            moves[index] = axes, values[:, columns]
            if index and (length := np.linalg.norm(np.take(joint.offset, axes))):
                is_small.append(np.median(np.linalg.norm(values[:, columns], axis=1)) < 0.1 * length)
    adds, translations = 2 * sum(is_small) > len(is_small), {}
    for index, (axes, moved) in moves.items():
        translations[index] = np.tile(joints[index].offset, (len(values), 1))
        translations[index][:, axes] = moved + translations[index][:, axes] * (adds and index > 0)
    return translations
