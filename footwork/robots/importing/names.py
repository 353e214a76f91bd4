"""What the names of links and joints say about a limb: its side, its row, and whether it is an arm."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from footwork.robots.importing.mechanism import Link

_LEG = re.compile(r"leg|hip|thigh|knee|shin|shank|calf|ankle|foot|femur|tibia|coxa|toe")
_ARM = re.compile(r"arm|elbow|wrist|hand|grip|finger|thumb")
_GRIPPER = re.compile(r"grip|jaw|finger|claw")
_CODE = re.compile(r"[fhbrm][lr]|[lr][fhbrm]")
"""As in FL, RH or RR: a side, and front, middle, or hind, back or rear."""


def _names(links: Iterable[Link]) -> list[str]:
    return [name for link in links for name in (link.name, *(joint.name for joint in link.joints))]


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _side(word: str) -> int:
    if _CODE.fullmatch(word):
        return 1 if "l" in word else -1
    return bool(re.fullmatch(r"l|lleg|.*left.*", word)) - bool(re.fullmatch(r"r|rleg|.*right.*", word))


def _row(word: str) -> int:
    if _CODE.fullmatch(word):
        return 1 if "f" in word else 0 if "m" in word else -1
    return word.startswith(("front", "fore")) - word.startswith(("hind", "rear", "back"))


def sides_and_rows(limbs: list[tuple[Link, ...]]) -> np.ndarray:
    """Label each limb 1 for left, -1 for right or 0, and likewise for front and hind: (2, limbs)."""
    named = [[_words(name) for name in _names(links)] for links in limbs]
    # A word that every limb has, such as HR for a hip's rotation, tells none from another.
    common = set.intersection(*({word for words in limb for word in words} for limb in named))

    def label(limb: list[list[str]], read: Callable[[str], int]) -> int:
        return sum(next(filter(None, (read(x) for x in words if x not in common)), 0) for words in limb)

    return np.sign([[label(limb, read) for limb in named] for read in (_side, _row)])


def says_leg(links: Iterable[Link]) -> bool:
    """Return whether any of these links, or their joints, is named as part of a leg."""
    return any(_LEG.search(name.lower()) for name in _names(links))


def says_arm(links: list[Link]) -> bool:
    """Return whether these links are named as parts of an arm or a hand, and none as part of a leg."""
    return any(_ARM.search(name.lower()) for name in _names(links)) and not says_leg(links)


def says_gripper(links: Iterable[Link]) -> bool:
    """Return whether any of these links, or their joints, is named as part of a gripper."""
    return any(_GRIPPER.search(name.lower()) for name in _names(links))
