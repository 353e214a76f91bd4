"""What the names in a CSV file's header say about its columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from footwork.errors import UserError

_ROOT = r"(?:root|base|pelvis|floatingbase)?(?:joint)?"
_POS = re.compile(_ROOT + r"(?:p|t|pos|position|trans|translation|translate)?w?([xyz])m?")
_QUAT = re.compile(_ROOT + r"(?:q|r|quat|quaternion|rot|rotation|ori|orientation)q?w?([wxyz])")
_TIME = re.compile(r"(?:t|time|timestamp|seconds)(?:s|sec|seconds|(ms))?")
_COUNTER = re.compile(r"|unnamed0|(?:frame|index|step)(?:id|idx|index|no|number)?")
_REMARK = re.compile(r"(?:remark|comment|note|label)s?")
_NUMBERED = re.compile(r"([a-z]*)(\d+)(?:rad)?")


@dataclass(frozen=True)
class Columns:
    pos: list[int]
    quat_wxyz: list[int]
    joints: list[int]
    joint_names: tuple[str, ...] | None = None
    time: int | None = None
    time_unit_s: float = 1.0
    counter: int | None = None


def columns(names: list[str] | None, width: int) -> Columns:
    """By name as far as the names tell, and otherwise by place."""
    if names is None:
        return Columns([0, 1, 2], [6, 3, 4, 5], list(range(7, width)))
    words = [_word(name) for name in names]
    time = next((i for i, word in enumerate(words) if _TIME.fullmatch(word)), None)
    counter = next((i for i, word in enumerate(words) if _COUNTER.fullmatch(word)), None)
    rest = [i for i in range(width) if i not in (time, counter)]
    pos = _axes(_POS, words, "xyz") or rest[:3]
    rest = [i for i in rest if i not in pos]
    quat = _axes(_QUAT, words, "wxyz") or _quat_by_place(rest[:4], words)
    joints = [i for i in rest if i not in quat]
    if not joints:
        raise UserError("the header names no joints; they follow the root's position and quaternion")
    if numbers := numbering([names[i] for i in joints]):
        joints = [i for _, i in sorted(zip(numbers, joints))]
    unnamed = numbers and words[joints[0]].removeprefix("dof").isdigit()
    joint_names = None if unnamed else tuple(names[i] for i in joints)
    unit_s = 1e-3 if time is not None and words[time].endswith("ms") else 1.0
    return Columns(pos, quat, joints, joint_names, time, unit_s, counter)


def numbering(names: Sequence[str]) -> list[int] | None:
    """The numbers, if the names differ only by them."""
    found = [match for name in names if (match := _NUMBERED.fullmatch(_word(name)))]
    alike = len(found) == len(names) and len({match[1] for match in found}) == 1
    return [int(match[2]) for match in found] if alike else None


def names_the_root(names: list[str]) -> bool:
    words = [_word(name) for name in names]
    return sum(bool(_POS.fullmatch(word) or _QUAT.fullmatch(word)) for word in words) >= 7


def is_remark(name: str) -> bool:
    return bool(_REMARK.fullmatch(_word(name)))


def _word(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _axes(pattern: re.Pattern[str], words: list[str], axes: str) -> list[int] | None:
    found = [(match[1], i) for i, word in enumerate(words) if (match := pattern.fullmatch(word))]
    return [dict(found)[axis] for axis in axes] if sorted(axis for axis, _ in found) == sorted(axes) else None


def _quat_by_place(four: list[int], words: list[str]) -> list[int]:
    w_first = four and words[four[0]].endswith("w") and not words[four[-1]].endswith("w")
    return four if w_first else four[3:] + four[:3]
