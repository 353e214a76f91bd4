"""What the header of a clip's CSV file says of its columns: which holds what, and in which unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from footwork.errors import UserError

# What a header may call its columns, in lower case and without punctuation.
_ROOT = r"(?:root|base|pelvis|floatingbase)?(?:joint)?"
_POS = re.compile(_ROOT + r"(?:p|t|pos|position|trans|translation|translate)?w?([xyz])(?:[cm]?m)?")
_QUAT = re.compile(_ROOT + r"(?:q|r|quat|quaternion|rot|rotation|ori|orientation)q?w?([wxyz])")
_EULER = re.compile(
    _ROOT + r"(?:(?:r|rot|rotate|rotation|euler)([xyz])|(?:euler)?(roll|pitch|yaw))(?:rad|deg)?"
)
_UNIT = re.compile(r"[\W_](cm|mm|m|deg|rad)\W*$", re.IGNORECASE)
_UNITS = {"cm": 0.01, "mm": 0.001, "m": 1.0, "deg": np.pi / 180, "rad": 1.0}
_BONES_SEED = {f"root{kind}{axis}" for kind in ("translate", "rotate") for axis in "xyz"}
_TIME = re.compile(r"(?:t|time|timestamp|seconds)(?:s|sec|seconds|(ms))?")
_COUNTER = re.compile(r"|unnamed0|(?:frame|index|step)(?:id|idx|index|no|number)?")
_REMARK = re.compile(r"(?:remark|comment|note|label)s?")
_NUMBERED = re.compile(r"([a-z]*)(\d+)(?:rad|deg)?")


@dataclass(frozen=True)
class Columns:
    """Which columns of a CSV file hold what, by index."""

    pos: list[int]
    quat_wxyz: list[int]  # empty where there are Euler angles
    joints: list[int]
    joint_names: tuple[str, ...] | None = None
    time: int | None = None
    time_unit_s: float = 1.0
    counter: int | None = None
    euler: tuple[int, ...] = ()  # roll, pitch and yaw

    @property
    def angles(self) -> list[int]:
        """The columns of the root's Euler angles and of the joints."""
        return [*self.euler, *self.joints]


def columns(names: list[str] | None, width: int) -> Columns:
    """Assign the columns by their names, or else by their positions."""
    if names is None:
        return Columns([0, 1, 2], [6, 3, 4, 5], list(range(7, width)))
    words = [_word(name) for name in names]
    time = next((i for i, word in enumerate(words) if _TIME.fullmatch(word)), None)
    counter = next((i for i, word in enumerate(words) if _COUNTER.fullmatch(word)), None)
    rest = [i for i in range(width) if i not in (time, counter)]
    pos = _axes(_POS, words, "xyz") or rest[:3]
    rest = [i for i in rest if i not in pos]
    euler = _euler(words)
    quat = [] if euler else _axes(_QUAT, words, "wxyz") or _quat_by_place(rest[:4], words)
    joints = [i for i in rest if i not in (*quat, *euler)]
    if not joints:
        raise UserError("the header names no joints; they follow the root's position and quaternion")
    if numbers := numbering([names[i] for i in joints]):
        joints = [i for _, i in sorted(zip(numbers, joints))]
    unnamed = numbers and re.fullmatch(r"(dof)?\d+(deg)?", words[joints[0]])
    joint_names = None if unnamed else tuple(_UNIT.sub("", names[i]).rstrip() for i in joints)
    unit_s = 1e-3 if time is not None and words[time].endswith("ms") else 1.0
    return Columns(pos, quat, joints, joint_names, time, unit_s, counter, euler)


def is_bones_seed(names: list[str]) -> bool:
    """Tell whether these are BONES-SEED's columns, which are in centimetres and degrees."""
    return {_word(name) for name in names} >= _BONES_SEED


def units(names: list[str], found: Columns) -> np.ndarray:
    """Return each column's unit in metres or radians, as the header gives it."""
    sizes = np.ones(len(names))
    if is_bones_seed(names) and found.euler:
        sizes[found.pos], sizes[found.angles] = _UNITS["cm"], _UNITS["deg"]
    for column in (*found.pos, *found.angles):
        if named := _UNIT.search(names[column]):
            sizes[column] = _UNITS[named[1].lower()]
    return sizes


def numbering(names: Sequence[str]) -> list[int] | None:
    """Return the numbers in the names, if the names differ only by them."""
    found = [match for name in names if (match := _NUMBERED.fullmatch(_word(name)))]
    alike = len(found) == len(names) and len({match[1] for match in found}) == 1
    return [int(match[2]) for match in found] if alike else None


def names_the_root(names: list[str]) -> bool:
    """Tell whether these column names include the root's position and rotation."""
    words = [_word(name) for name in names]
    if _axes(_POS, words, "xyz") and _euler(words):
        return True
    return sum(bool(_POS.fullmatch(word) or _QUAT.fullmatch(word)) for word in words) >= 7


def is_remark(name: str) -> bool:
    """Tell whether a column's name marks it as comments, which are ignored."""
    return bool(_REMARK.fullmatch(_word(name)))


def _word(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _axes(pattern: re.Pattern[str], words: list[str], axes: str) -> list[int] | None:
    found = [(match[1], i) for i, word in enumerate(words) if (match := pattern.fullmatch(word))]
    return [dict(found)[axis] for axis in axes] if sorted(axis for axis, _ in found) == sorted(axes) else None


def _euler(words: list[str]) -> tuple[int, ...]:
    """Find the columns of roll, pitch and yaw. Beside a w, such names are a quaternion's."""
    found = {match[1] or match[2]: i for i, word in enumerate(words) if (match := _EULER.fullmatch(word))}
    if any(word == "w" or (word.endswith("w") and _QUAT.fullmatch(word)) for word in words):
        return ()
    orders = (axes for axes in (("x", "y", "z"), ("roll", "pitch", "yaw")) if found.keys() == set(axes))
    return next((tuple(found[axis] for axis in axes) for axes in orders), ())


def _quat_by_place(four: list[int], words: list[str]) -> list[int]:
    w_first = four and words[four[0]].endswith("w") and not words[four[-1]].endswith("w")
    return four if w_first else four[3:] + four[:3]
