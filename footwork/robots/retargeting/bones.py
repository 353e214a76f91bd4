"""Finds a skeleton's limbs by the shape of its tree and by how it moves. Names are only hints."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from footwork.errors import UserError
from footwork.formats.motion import Skeleton
from footwork.robots.retargeting.parts import (
    ARM,
    LEG,
    LIMBS,
    SIDES,
    Kind,
    Limb,
    angle,
    check_names,
    local,
    unit,
)

SAMPLED_FRAMES = 200
MOST_PAIRS = 40  # the best pairs of chains, among which the legs and the arms are sought
MOST_CHAIN = 16  # joints at the start of a limb, among which its three are sought
PLACES = (*(f"{side}_{joint}" for side, kind in LIMBS for joint in kind.joints), "head")
"""The joints that can be named in place of a guess."""
# An adult's thigh and shin against the whole leg with its foot, and an arm's bones against those two.
_LENGTHS = {LEG: (0.41, 0.40), ARM: (0.34, 0.30)}
# Only words that mean the same in every rig. "Shoulder" and "Leg" do not.
_HINTS = {
    "hip": "thigh|upleg|upperleg|femur",
    "knee": "knee|shin|calf|lowerleg|lowleg|tibia",
    "ankle": "ankle|foot",
    "shoulder": "upperarm|uparm|humerus",
    "elbow": "elbow|forearm|lowerarm|lowarm|radius",
    "wrist": "wrist|hand",
}
_NO_HINTS = "twist|roll$|end$|finger|index|middle|ring|pinky|thumb"


@dataclass(frozen=True)
class Bones:
    """The joints of a skeleton that matter, by their indices."""

    pelvis: int
    chest: int
    head: int | None
    limbs: dict[Limb, tuple[int, int, int]]
    """The hip, knee and ankle, or the shoulder, elbow and wrist."""
    chains: dict[Limb, list[int]]
    """Every joint from where a limb leaves the trunk to its tip."""
    sides_by: str
    """The evidence for which side is the left."""


class Tree:
    """A skeleton's shape, measured over a sample of its frames."""

    def __init__(self, skeleton: Skeleton, frames: np.ndarray) -> None:
        self.skeleton, count = skeleton, len(skeleton.parents)
        self.frames = frames[np.unique(np.linspace(0, len(frames) - 1, SAMPLED_FRAMES).astype(int))]
        pos, self.rot = skeleton.posed(self.frames)
        self.pos = np.array([pos[joint] for joint in range(count)])
        self.children: list[list[int]] = [[] for _ in range(count)]
        self.reach, self.size = np.zeros(count), np.ones(count)
        for joint in range(count - 1, 0, -1):
            parent = skeleton.parents[joint]
            self.children[parent].insert(0, joint)
            lengths = np.linalg.norm(pos[joint] - pos[parent], axis=1)
            # What drifts from its parent, as an IK target or a prop does, is no bone.
            is_bone = np.ptp(np.percentile(lengths, [10, 90])) <= 0.25 * np.median(lengths)
            self.reach[joint] += np.median(lengths) * is_bone
            self.reach[parent] = max(self.reach[parent], self.reach[joint])
            self.size[parent] += self.size[joint]

    def chain(self, joint: int) -> list[int]:
        """Return the longest line of joints that starts with this one."""
        joints = [joint]
        while self.children[joints[-1]]:
            joints.append(
                max(self.children[joints[-1]], key=lambda child: (self.reach[child], self.size[child]))
            )
        return joints

    def apart(self, first: int, second: int) -> float:
        """Return the usual distance between two joints."""
        return float(np.median(np.linalg.norm(self.pos[first] - self.pos[second], axis=1)))

    def distinct(self, chain: list[int]) -> list[int]:
        """Drop each joint that has the next in the same place, since the next then turns the bone."""
        tiny = 2e-3 * self.reach[chain[0]]
        return [a for a, b in pairwise(chain) if self.apart(a, b) > tiny] + chain[-1:]

    def word(self, joint: int) -> str:
        """Return a joint's name without its rig's prefix, case and punctuation."""
        return re.sub(r"[\W_]", "", self.skeleton.joint_names[joint].rpartition(":")[2].casefold())


def find_bones(tree: Tree, chosen: Mapping[str, str], left_w: np.ndarray | None = None) -> Bones:
    """Find the limbs, the trunk and the head.

    `chosen` names any of `PLACES`, and `left_w` is the person's left in the first frame, if that is known.
    """
    names = tree.skeleton.joint_names
    check_names(f"joint of {tree.skeleton.name}", chosen, PLACES, names)
    given = {place: names.index(name) for place, name in chosen.items()}
    chains = _chains(tree, given)
    whole = float(np.mean([_length(tree, _own(tree, chain)) for chain in chains[LEG]]))
    legs = [_three(tree, chain, LEG, whole, given) for chain in chains[LEG]]
    leg = float(np.mean([tree.apart(hip, knee) + tree.apart(knee, ankle) for hip, knee, ankle in legs]))
    arms = [_three(tree, chain, ARM, leg, given) for chain in chains[ARM]]

    first_is_left, sides_by = _handedness(tree, chains[LEG], legs, arms, left_w)
    across = unit(tree.pos[legs[0][0]] - tree.pos[legs[1][0]])
    same_order = (across * (tree.pos[arms[0][0]] - tree.pos[arms[1][0]])).sum() > 0
    firsts = {LEG: first_is_left, ARM: first_is_left == same_order}
    for place, joint in given.items():
        for kind, pair in chains.items():
            if place.partition("_")[2] in kind.joints:
                firsts[kind] = (joint in pair[0]) == place.startswith("left")
                if kind is LEG:
                    firsts[ARM], sides_by = firsts[LEG] == same_order, "as given"
    limbs, sided = {}, {}
    for kind, threes in ((LEG, legs), (ARM, arms)):
        for side, three, chain in zip(SIDES if firsts[kind] else SIDES[::-1], threes, chains[kind]):
            limbs[side, kind], sided[side, kind] = three, chain
    for (side, kind), three in limbs.items():
        for name, joint in zip(kind.joints, three):
            if given.get(place := f"{side}_{name}", joint) != joint:
                fault = f"{chosen[place]!r} does not fit the other joints as the {side} {name}"
                raise UserError(f"{fault}; give that limb's joints in their order, on their side")
    pelvis, chest = (_girdle(tree, *(chain[0] for chain in chains[kind])) for kind in (LEG, ARM))
    fork = _shared(tree, *(chain[0] for chain in chains[ARM]))
    head = given.get("head", _head(tree, fork, [chain[0] for chain in sided.values()], pelvis))
    return Bones(pelvis, chest, head, limbs, sided, sides_by)


def _chains(tree: Tree, given: Mapping[str, int]) -> dict[Kind, list[list[int]]]:
    """The legs and the arms are the two longest pairs of like chains, neither of which carries the other."""
    skeleton, found = tree.skeleton, {}
    for kind in (LEG, ARM):
        ends = [[given[x] for name in kind.joints if (x := f"{side}_{name}") in given] for side in SIDES]
        if all(ends):
            fork = len(skeleton.lineage(_shared(tree, ends[0][-1], ends[1][-1])))
            found[kind] = [(skeleton.lineage(x[-1])[:-1] + tree.chain(x[-1]))[fork:] for x in ends]
            if ends[0][-1] in skeleton.lineage(ends[1][-1]) or ends[1][-1] in skeleton.lineage(ends[0][-1]):
                raise UserError(
                    f"the joints given for the two {kind.name}s are in one line; give each its own"
                )
    scored = []
    for children in tree.children:
        longest = sorted(children, key=lambda child: -tree.reach[child])[:8]
        limbs = [chain for chain in map(tree.chain, longest) if len(_own(tree, chain)) >= 3]
        scored += [(_likeness(tree, *pair), list(pair)) for pair in combinations(limbs, 2)]
    scored = sorted((x for x in scored if x[0] > 0), key=lambda x: -x[0])[:MOST_PAIRS]
    options = {kind: [(1.0, found[kind])] if kind in found else scored for kind in (LEG, ARM)}
    bodies = []
    for leg_score, legs in options[LEG]:
        for arm_score, arms in options[ARM]:
            lines = [[skeleton.lineage(chain[0]) for chain in pair] for pair in (legs, arms)]
            if not any(a[-1] in b or b[-1] in a for a in lines[0] for b in lines[1]):
                weights = 1.1 + 0.1 * np.sign(len(lines[1][0]) - len(lines[0][0])), 0.9  # legs are the longer
                hints = _hinted(tree, legs, LEG) + _hinted(tree, arms, ARM)
                score = (weights[0] * leg_score + weights[1] * arm_score) * (1 + 0.1 * hints)
                bodies.append((score, {LEG: legs, ARM: arms}))
    if not bodies:
        remedy = "name their joints with --bones, as in left_knee=NAME right_knee=NAME"
        raise UserError(f"found no two legs and two arms among its {len(tree.children)} joints; {remedy}")
    return max(bodies, key=lambda body: body[0])[1]


def _own(tree: Tree, chain: list[int]) -> list[int]:
    """A chain's distinct joints, without any that only repeat the place where it leaves the trunk."""
    fork, tiny = tree.skeleton.parents[chain[0]], 2e-3 * tree.reach[chain[0]]
    return [joint for joint in tree.distinct(chain) if tree.apart(fork, joint) > tiny]


def _length(tree: Tree, joints: list[int]) -> float:
    return sum(tree.apart(a, b) for a, b in pairwise(joints))


def _likeness(tree: Tree, first: list[int], second: list[int]) -> float:
    """The shorter chain's length, less for each way in which the two are no mirror images."""
    bones = [[tree.apart(a, b) for a, b in pairwise(x)] for x in (_own(tree, first), _own(tree, second))]
    longest = [np.sort(x)[:-3:-1] for x in bones]  # a prop or a missing finger changes the rest
    unlike = np.abs(longest[0] - longest[1]).sum() / longest[0].sum()
    sizes = tree.size[[first[0], second[0]]]
    return float(min(map(sum, bones)) * (1 - 2 * unlike) * (sizes.min() / sizes.max()) ** 0.25)


def _hinted(tree: Tree, pair: list[list[int]], kind: Kind) -> int:
    pattern = "|".join((kind.name, *(_HINTS[joint] for joint in kind.joints)))
    return sum(any(re.search(pattern, tree.word(joint)) for joint in chain) for chain in pair)


def _three(
    tree: Tree, chain: list[int], kind: Kind, length: float, given: Mapping[str, int]
) -> tuple[int, int, int]:
    """The three joints that best give two straight bones of a human's proportions, with a bend between."""
    named = [{given.get(f"{side}_{name}", -1) for side in SIDES} & set(chain) for name in kind.joints]
    joints = sorted({*_own(tree, chain)[:MOST_CHAIN], *set().union(*named)}, key=chain.index)
    if len(joints) < 3:
        raise UserError(
            f"the {kind.name} at {tree.skeleton.joint_names[chain[0]]!r} has too few joints; correct --bones"
        )
    along = np.diff(tree.pos[joints], axis=0)
    bends = np.pad(angle(along[:-1], along[1:]), ((1, 1), (0, 0)))
    turns = bends.max(1) > 0.03
    within = (
        (bends.std(1) / 0.1) ** 2 + (bends.mean(1) / 0.5) ** 2 + 0.3 * turns
    )  # a twist bone costs nothing
    apart = np.array([[tree.apart(a, b) for b in joints] for a in joints]) / length + 1e-9

    starts = [0, *(chain.index(joint) + 1 for joint in joints)]  # a joint answers for those in its place
    words = [
        [x for joint in chain[a:b] if not re.search(_NO_HINTS, x := tree.word(joint))]
        for a, b in pairwise(starts)
    ]

    def cost(three: tuple[int, ...]) -> float:
        top, middle, end = three
        total = ((np.log(apart[[top, middle], [middle, end]] / _LENGTHS[kind]) / 0.25) ** 2).sum()
        total += (
            within[top + 1 : end].sum() - within[middle] + 2 * (not turns[middle]) + 0.5 * (not turns[end])
        )
        total += 3 * (not tree.children[joints[end]])  # an end site turns no hand
        for place, name, wanted in zip(three, kind.joints, named):
            total -= 2 * any(re.search(_HINTS[name], word) for word in words[place])
            total -= 1e6 * (joints[place] in wanted)
        return float(total)

    top, middle, end = min(combinations(range(len(joints)), 3), key=cost)
    return joints[top], joints[middle], joints[end]


def _handedness(
    tree: Tree,
    chains: list[list[int]],
    legs: list[tuple[int, int, int]],
    arms: list[tuple[int, int, int]],
    left_w: np.ndarray | None,
) -> tuple[bool, str]:
    """Tell whether the first leg is the left one: knees bend backwards, and toes and elbows forwards."""
    pos = tree.pos
    across = unit(pos[legs[0][0]] - pos[legs[1][0]])
    if left_w is not None:
        return bool(across[0] @ left_w > 0), "as given"

    def bend(top: int, middle: int, end: int) -> float:
        return float(
            (np.cross(unit(pos[middle] - pos[top]), unit(pos[end] - pos[middle])) * across).sum(1).mean()
        )

    toes = sum(bend(knee, ankle, chain[-1]) for (_, knee, ankle), chain in zip(legs, chains))
    by_shape = sum(bend(*leg) for leg in legs) - toes - 0.3 * sum(bend(*arm) for arm in arms)
    by_name = _named_side(tree, legs[0][1]) - _named_side(tree, legs[1][1])
    if abs(by_shape) < 0.15 and by_name:
        return by_name > 0, "by the joints' names"
    against = ", and against the joints' names, so the file may be mirrored" * (by_name * by_shape < 0)
    return by_shape > 0, f"by the knees and toes{against}"


def _named_side(tree: Tree, joint: int) -> int:
    name = tree.skeleton.joint_names[joint].rpartition(":")[2]
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    marks = {word.lower() for word in words} | set(re.findall("left|right", name.lower()))
    return bool(marks & {"l", "left"}) - bool(marks & {"r", "right"})


def _shared(tree: Tree, first: int, second: int) -> int:
    """The last joint that two have among their ancestors."""
    return max(set(tree.skeleton.lineage(first)) & set(tree.skeleton.lineage(second)))


def _girdle(tree: Tree, first: int, second: int) -> int:
    """The joint that carries two limbs. 3ds Max's hang on the spine or the neck, but do not follow it."""
    above = tree.skeleton.lineage(_shared(tree, first, second))[:-4:-1]
    sways = [
        sum(local(tree.rot[x], tree.pos[limb] - tree.pos[x]).std(0).sum() for limb in (first, second))
        for x in above
    ]
    return above[int(np.argmax(np.array(sways) <= 2 * min(sways) + 1e-3 * tree.reach[first]))]


def _head(tree: Tree, chest: int, limbs: list[int], pelvis: int) -> int | None:
    """The joint that is named so, or else where the neck's chain forks into a face, or its last joint."""
    trunk = {joint for first in (*limbs, pelvis) for joint in tree.skeleton.lineage(first)}
    up = unit(tree.pos[chest] - tree.pos[pelvis])
    necks = [tree.chain(child) for child in tree.children[chest] if child not in trunk]
    necks = [x for x in necks if ((tree.pos[x[-1]] - tree.pos[chest]) * up).sum(1).mean() >= 0]
    if len(neck := max(necks, key=lambda x: tree.reach[x[0]], default=[])) < 2:
        return None
    named = (joint for joint in neck[:-1] if tree.word(joint).endswith("head"))
    return next(named, next((joint for joint in neck[1:] if len(tree.children[joint]) > 1), neck[-2]))
