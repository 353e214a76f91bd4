"""Pairs sorted for the compiled loops: by their kinds of geom, and then by the two links that they join."""

from itertools import groupby
from typing import NamedTuple

import mujoco

from footwork.physics.lanes.pairs import Pair
from footwork.physics.lanes.tree import chain, link_of, tree_of


class Bundle(NamedTuple):
    """Pairs of one kind between the same two links, whose contacts the solver sums before it uses them."""

    home: int
    """The link about whose tree's origin the contacts are given. It moves."""
    other: int
    home_tree: int
    other_tree: int
    """The home's, if the other link never moves."""
    couples: bool
    """Whether both move."""


class Entry(NamedTuple):
    pair: Pair
    bundle: int
    home_is_second: bool


class Schedule(NamedTuple):
    entries: list[Entry]
    bundles: list[Bundle]


def schedule(model: mujoco.MjModel, pairs: list[Pair]) -> Schedule:
    def home_and_other(pair: Pair) -> list[int]:
        """A loose object is nearer to its own origin than a finger is to its arm's."""

        def size(body: int) -> float:
            tree = tree_of(model, body)
            return model.tree_dofnum[tree] if tree < model.ntree else float("inf")

        return sorted(pair.bodies, key=lambda body: (size(body), -body))

    def key(pair: Pair) -> tuple[tuple[str, str], list[int]]:
        return pair.kinds, [link_of(model, body) for body in home_and_other(pair)]

    result = Schedule([], [])
    for (_, (home, other)), members in groupby(sorted(pairs, key=key), key):
        for pair in members:
            result.entries.append(Entry(pair, len(result.bundles), home_and_other(pair)[0] == pair.bodies[1]))
        trees = model.dof_treeid[[home, other if other < model.nv else home]].tolist()
        result.bundles.append(Bundle(home, other, trees[0], trees[1], other < model.nv))
    return result


def relative_dofs(model: mujoco.MjModel, bundle: Bundle) -> list[tuple[int, float]]:
    """Those that move one link but not the other, rising: +1 for the home's, -1 for the other's."""
    home, other = set(chain(model, bundle.home)), set(chain(model, bundle.other))
    return [(dof, 1.0 if dof in home else -1.0) for dof in sorted(home ^ other)]
