"""Which geoms may collide and with what contact parameters, by MuJoCo's rules, sorted for compiled loops."""

from itertools import combinations, groupby
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.physics.lanes.bodies.tree import enabled, link_of, tree_of
from footwork.physics.lanes.constraints.softness import Softness
from footwork.physics.lanes.tracing.tracer import Scalar, maximum, minimum, sqrt


class Pair(NamedTuple):
    """Two geoms that may collide, and their contact parameters."""

    geoms: tuple[int, int]
    """The one of the lower type comes first, and contact normals point away from it."""
    bodies: tuple[int, int]
    kinds: tuple[str, str]
    """Such as ("plane", "sphere")."""
    condim: int
    margin: float
    softness: Softness
    friction: tuple[float, ...]
    """Two for sliding, one for twisting and two for rolling."""
    sliding_from: tuple[int, ...] = ()
    """The geoms whose own sliding friction counts in place of that; none for an explicit pair."""
    gap: float = 0.0
    """How far beyond the margin MuJoCo finds contacts that do not act."""


def collision_pairs(model: mujoco.MjModel) -> list[Pair]:
    """List the explicit pairs, and those that pass MuJoCo's collision filters."""
    if not enabled(model, "CONTACT"):
        return []
    pairs = []
    for i, geoms in enumerate(zip(model.pair_geom1.tolist(), model.pair_geom2.tolist())):
        softness = Softness.of(model, model.pair_solref[i], model.pair_solimp[i])
        condim, margin = int(model.pair_dim[i]), float(model.pair_margin[i])
        friction, gap = tuple(model.pair_friction[i]), float(model.pair_gap[i])
        pairs.append(Pair(*_ordered(model, geoms), condim, margin, softness, friction, gap=gap))
    explicit = {frozenset(pair.geoms) for pair in pairs}
    for geoms in combinations(np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist(), 2):
        if frozenset(geoms) not in explicit and _may_collide(model, *geoms):
            pairs.append(_mixed(model, geoms))
    # Geoms that cannot move apart, as those of an explicit pair may be, do nothing to the motion.
    return [pair for pair in pairs if link_of(model, pair.bodies[0]) != link_of(model, pair.bodies[1])]


def mixed_friction(model: mujoco.MjModel, a: Scalar, b: Scalar) -> Scalar:
    """Mix two geoms' friction coefficients by option/fricmix, which older releases of MuJoCo lack."""
    rules = maximum, lambda a, b: sqrt(a * b), minimum
    return rules[getattr(model.opt, "fricmix", 0)](a, b)


def _ordered(
    model: mujoco.MjModel, geoms: tuple[int, int]
) -> tuple[tuple[int, int], tuple[int, int], tuple[str, str]]:
    a, b = sorted(geoms, key=lambda geom: model.geom_type[geom])
    first, second = (mujoco.mjtGeom(model.geom_type[g]).name.removeprefix("mjGEOM_").lower() for g in (a, b))
    return (a, b), (int(model.geom_bodyid[a]), int(model.geom_bodyid[b])), (first, second)


def _may_collide(model: mujoco.MjModel, a: int, b: int) -> bool:
    kinds, affinities = model.geom_contype, model.geom_conaffinity
    low, high = sorted(model.geom_bodyid[[a, b]].tolist())
    compatible = kinds[a] & affinities[b] or kinds[b] & affinities[a]
    if not compatible or (low << 16) + high in model.exclude_signature:
        return False
    links = model.body_weldid[[low, high]]
    jointed = links.all() and (model.body_weldid[model.body_parentid[links]] == links[::-1]).any()
    return links[0] != links[1] and not (jointed and enabled(model, "FILTERPARENT"))


def _mixed(model: mujoco.MjModel, geoms: tuple[int, int]) -> Pair:
    """A geom of higher priority is mixed with itself."""
    top = [geom for geom in geoms if model.geom_priority[geom] == model.geom_priority[list(geoms)].max()]
    top = [top[0], top[-1]]
    solrefs, solimps = model.geom_solref[top], model.geom_solimp[top]
    if getattr(model.opt, "solmix", 0) and top[0] != top[1]:
        softness = Softness.of(model, *_in_series(solrefs, solimps))
    else:
        weights = getattr(model, "geom_solmix", np.ones(model.ngeom))[top].clip(1e-30)  # until MuJoCo 4
        solref = np.average(solrefs, 0, weights) if (solrefs[:, 0] > 0).all() else solrefs.min(0)
        softness = Softness.of(model, solref, np.average(solimps, 0, weights))
    slide, twist, roll = (mixed_friction(model, *both) for both in model.geom_friction[top].T.tolist())
    surface = int(model.geom_condim[top].max()), float(model.geom_margin[list(geoms)].sum()), softness
    gap = float(model.geom_gap[list(geoms)].sum())
    return Pair(*_ordered(model, geoms), *surface, (slide, slide, twist, roll, roll), tuple(top), gap)


def _in_series(solrefs: np.ndarray, solimps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def harmonic(a: float, b: float) -> float:
        return 2 * a * b / (a + b) if a + b else 0.0

    (k1, b1), (k2, b2) = (((x * y) ** -2, 2 / x) if x > 0 else (-x, -y) for x, y in solrefs.tolist())
    k = harmonic(k1, k2)
    if k:
        b = k**0.5 * (k2 * b1 / k1**0.5 + k1 * b2 / k2**0.5) / (k1 + k2)
    else:
        b = b2 if k1 else b1 if k2 else harmonic(b1, b2)
    solref = [2 / b, b / (2 * k**0.5)] if (solrefs[:, 0] > 0).all() else [-k, -b]
    return np.array(solref), np.array([*map(harmonic, *solimps[:, :2]), *solimps[:, 2:].mean(0)])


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
    """A pair in the schedule, with its bundle."""

    pair: Pair
    bundle: int
    home_is_second: bool


class Schedule(NamedTuple):
    """The pairs and their bundles, in the order of the compiled loops."""

    entries: list[Entry]
    bundles: list[Bundle]


def trees_in_order(model: mujoco.MjModel) -> list[int]:
    """Order the kinematic trees, with loose objects first.

    Their contacts are nearer to their own origin than to that of what holds them, and they are best
    eliminated last, since one object joins many fingers.
    """
    return sorted(range(model.ntree), key=lambda tree: (model.tree_dofnum[tree], -tree))


def schedule(model: mujoco.MjModel, pairs: list[Pair]) -> Schedule:
    """Sort the pairs by their geom types, and then into bundles by the two links that they join."""
    order = [*trees_in_order(model), model.ntree]

    def home_and_other(pair: Pair) -> list[int]:
        return sorted(pair.bodies, key=lambda body: (order.index(tree_of(model, body)), -body))

    def key(pair: Pair) -> tuple[tuple[str, str], list[int]]:
        return pair.kinds, [link_of(model, body) for body in home_and_other(pair)]

    result = Schedule([], [])
    for (_, (home, other)), members in groupby(sorted(pairs, key=key), key):
        for pair in members:
            result.entries.append(Entry(pair, len(result.bundles), home_and_other(pair)[0] == pair.bodies[1]))
        first, second = model.dof_treeid[[home, other if other < model.nv else home]].tolist()
        couples = other < model.nv
        result.bundles.append(Bundle(home, other, first, second, couples, couples and first == second))
    return result
