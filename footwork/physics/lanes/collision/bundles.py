"""Pairs sorted for the compiled loops: by their kinds of geom, and then by the two links that they join."""

from itertools import groupby
from typing import NamedTuple

import mujoco

from footwork.physics.lanes.bodies.tree import link_of, tree_of
from footwork.physics.lanes.collision.pairs import Pair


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
    within_tree: bool


class Entry(NamedTuple):
    pair: Pair
    bundle: int
    home_is_second: bool


class Schedule(NamedTuple):
    entries: list[Entry]
    bundles: list[Bundle]


def trees_in_order(model: mujoco.MjModel) -> list[int]:
    """Loose objects first. Their contacts are nearer to their own origin than to that of what holds them, and
    they are best eliminated last, since one object joins many fingers."""
    return sorted(range(model.ntree), key=lambda tree: (model.tree_dofnum[tree], -tree))


def schedule(model: mujoco.MjModel, pairs: list[Pair]) -> Schedule:
    order = [*trees_in_order(model), model.ntree]

    def home_and_other(pair: Pair) -> list[int]:
        return sorted(pair.bodies, key=lambda body: (order.index(tree_of(model, body)), -body))

    def key(pair: Pair) -> tuple[tuple[str, str], list[int]]:
        return pair.kinds, [link_of(model, body) for body in home_and_other(pair)]

    result = Schedule([], [])
    for (_, (home, other)), members in groupby(sorted(pairs, key=key), key):
        for pair in members:
            result.entries.append(Entry(pair, len(result.bundles), home_and_other(pair)[0] == pair.bodies[1]))
        trees = model.dof_treeid[[home, other if other < model.nv else home]].tolist()
        couples = other < model.nv
        result.bundles.append(
            Bundle(home, other, trees[0], trees[1], couples, couples and trees[0] == trees[1])
        )
    return result
