"""Clips in CSV files: the root's position, its quaternion as xyzw or named Euler angles, then the joints."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from footwork.errors import UserError
from footwork.formats.motion.clip import (
    DEFAULT_FPS,
    MOST_BYTES,
    MOST_COLUMNS,
    MOST_FRAMES,
    BadFrame,
    Motion,
    open_text,
)
from footwork.formats.motion.header import columns, is_bones_seed, is_remark, names_the_root, units

FEWEST_COLUMNS = 8
MOST_TITLE_ROWS = 50
LONGEST_ROW = 100_000  # characters
BONES_SEED_FPS = 120.0
LAYOUT = "a row is the root's x, y, z, its quaternion as x, y, z, w, then the joint angles"

Row = tuple[int, list[str]]  # its number in the file, from 1, and its cells


def read_csv(path: Path, fps: float | None) -> Motion:
    """Read a clip from a CSV file. `fps` replaces the rate of its time column."""
    with open_text(path) as file:
        names, numbers, values = _table(_rows(file))
    found = columns(names, values.shape[1])
    if names:
        values = values * units(names, found)
    try:
        if fps is None and found.time is not None and len(values) > 1:
            fps = _rate(values[:, found.time] * found.time_unit_s)
        if found.counter is not None:
            _check_even(values[:, found.counter], "frame number")
        pos, joints = values[:, found.pos], values[:, found.joints]
        quat = _from_euler(values[:, found.euler]) if found.euler else values[:, found.quat_wxyz]
        rate = fps or (BONES_SEED_FPS if is_bones_seed(names or []) else DEFAULT_FPS)
        return Motion(path.stem, rate, found.joint_names, pos, quat, joints, fps_assumed=fps is None)
    except BadFrame as error:
        raise UserError(f"row {numbers[error.frame]}: {error.fault}") from None


def csv_bytes(motion: Motion) -> bytes:
    """Encode a clip as CSV, with a header and a time column that keep the joints' order and the rate."""
    joints = motion.joint_names or [f"dof_{i}" for i in range(motion.joint_pos.shape[1])]
    time_s = np.arange(motion.frames)[:, None] / motion.fps
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["time", "x", "y", "z", "qx", "qy", "qz", "qw", *joints])
    quat_xyzw = np.roll(motion.root_quat_w, -1, axis=1)
    writer.writerows(np.hstack([time_s, motion.root_pos_w, quat_xyzw, motion.joint_pos]).tolist())
    return text.getvalue().encode()


def _rows(file: TextIO) -> Iterator[Row]:
    """Yield the rows that are not empty, from the first that is wide enough to be the table's."""
    delimiter = None
    for number, line in enumerate(iter(lambda: file.readline(LONGEST_ROW), ""), 1):
        if len(line) == LONGEST_ROW:
            raise UserError(f"row {number} is longer than {LONGEST_ROW:,} characters; {LAYOUT}")
        if number > 3 * MOST_FRAMES:
            raise UserError(f"row {number}: a clip may have {MOST_FRAMES:,} frames; cut it shorter")
        line = line.strip("\ufeff\x1a\n").replace("\u2212", "-")
        # A spreadsheet's #DIV/0! starts a damaged row, not a comment.
        commented = _cells(line, _delimiter(line) or ",") if line.lstrip().startswith("#") else None
        if commented is not None and not _is_numbers(commented[1:], FEWEST_COLUMNS - 1):
            if delimiter or not names_the_root(commented):
                continue
            line = line.lstrip()[1:]  # numpy.savetxt writes its header as a comment
        delimiter = delimiter or _delimiter(line)
        if delimiter is None:  # a title, unless it is what is left of a row
            if number > MOST_TITLE_ROWS:
                return
            if _is_numbers(cells := re.findall(r"[^\s,;|]+", line), 2):
                raise UserError(f"row {number} has only {len(cells)} values; {LAYOUT}")
        if delimiter and (cells := _cells(line, delimiter)):
            yield number, cells


def _delimiter(line: str) -> str | None:
    """Find a row's delimiter. Commas are tried last, since they may be decimal."""
    found = next((mark for mark in "\t;|," if line.count(mark) >= FEWEST_COLUMNS - 1), None)
    if found in (None, ",") and ", " not in line and _is_numbers(line.split(), FEWEST_COLUMNS):
        return " "
    return found or (" " if names_the_root(line.split()) else None)


def _is_numbers(cells: list[str], fewest: int) -> bool:
    """Tell whether most cells are numbers. A row may have a damaged cell."""
    count = sum(_number(cell) is not None for cell in cells)
    return count >= fewest and 2 * count > len(cells)


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.split()
    cells = [x.strip() for x in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        return None


def _table(rows: Iterator[Row]) -> tuple[list[str] | None, list[int], np.ndarray]:
    """Return the header if there is one, the number of each row of values, and the values."""
    names, rows = _header(rows)
    if names and len(names) > MOST_COLUMNS:
        raise UserError(f"the header has {len(names):,} names, and the most is {MOST_COLUMNS:,}")
    numbers: list[int] = []
    values: list[np.ndarray] = []
    remarks = {i for i, name in enumerate(names or ()) if is_remark(name)}
    names = names and _without(remarks, names)
    width = len(names or ())
    for number, cells in rows:
        if len(values) == MOST_FRAMES:
            raise UserError(f"row {number}: a clip may have {MOST_FRAMES:,} frames; cut it shorter")
        if len(cells) > MOST_COLUMNS:
            raise UserError(f"row {number} has {len(cells):,} values, and the most is {MOST_COLUMNS:,}")
        cells = _without(remarks, cells)
        width = width or len(cells)
        if len(cells) != width:
            other = "the header" if names else f"row {numbers[0]}"
            raise UserError(f"row {number} has {len(cells)} values, but {other} has {width}; mend the row")
        if 8 * width * len(values) > MOST_BYTES:
            raise UserError(
                f"row {number}: the values take more than {MOST_BYTES >> 20} MB; cut the clip shorter"
            )
        numbers.append(number)
        values.append(_values(number, cells, names))
    if not values:
        raise UserError(f"there is no row of {FEWEST_COLUMNS} or more numbers from row 1 on; {LAYOUT}")
    return names, numbers, np.array(values)


def _without(dropped: set[int], cells: list[str]) -> list[str]:
    return [cell for i, cell in enumerate(cells) if i not in dropped]


def _header(rows: Iterator[Row]) -> tuple[list[str] | None, Iterator[Row]]:
    """Split off the header: the widest row of text above the numbers. The others are titles or units."""
    texts: list[list[str]] = []
    for number, cells in islice(rows, MOST_TITLE_ROWS):
        counted = [cell for cell in cells if cell] == [str(i) for i in range(len(cells) - (not cells[0]))]
        if _is_numbers([cell for cell in cells if cell], 2) and not (counted or names_the_root(cells)):
            rows = chain([(number, cells)], rows)
            break
        texts.append(cells)  # pandas names columns by counting them
    wide = [cells for cells in texts if sum(map(bool, cells)) >= FEWEST_COLUMNS]
    return max(wide, key=lambda cells: len(set(cells)), default=None), rows


def _values(number: int, cells: list[str], names: list[str] | None) -> np.ndarray:
    values = np.array([_number(cell) for cell in cells], float)  # None becomes NaN
    if not (finite := np.isfinite(values)).all():
        column = int(finite.argmin())
        place = f"row {number}, column {column + 1}" + (f" ({names[column][:40]!r})" if names else "")
        fault = f"{cells[column][:40]!r} is not a finite number" if cells[column] else "the cell is empty"
        raise UserError(f"{place}: {fault}; mend the row or cut it out")
    return values


def _from_euler(angles: np.ndarray) -> np.ndarray:
    """Roll, pitch and yaw are about the fixed x, y and z axes, in that order."""
    from scipy.spatial.transform import Rotation  # slow to import, and a robot's computer lacks it

    large = np.abs(angles) > 2 * np.pi + 0.01
    if large[:, :2].any() or large[0, 2]:  # later on, a yaw may count whole turns
        fault = "the root's Euler angles look like degrees; end their columns' names in _deg"
        raise BadFrame(int(large.any(1).argmax()), fault)
    return np.roll(Rotation.from_euler("xyz", angles).as_quat(), 1, axis=1)


def _rate(time_s: np.ndarray) -> float:
    _check_even(time_s, "time")
    span_s = time_s[-1] - time_s[0]
    fps = (len(time_s) - 1) / span_s
    # Times are often rounded to a millisecond, which would turn 30 into 30.002.
    whole = round(fps)
    return float(whole if whole and abs((len(time_s) - 1) / whole - span_s) <= 5.1e-4 else fps)


def _check_even(clock: np.ndarray, what: str) -> None:
    steps = np.diff(clock)
    if len(steps) and (uneven := ~(np.abs(steps - np.median(steps)) < 0.6 * np.median(steps))).any():
        frame = int(uneven.argmax()) + 1
        fault = f"the {what} goes from {clock[frame - 1]:g} to {clock[frame]:g}"
        raise BadFrame(frame, f"{fault}, but frames must be evenly spaced; resample the clip")
