"""Which geoms may collide, and with what contact parameters, by MuJoCo's rules."""

from dataclasses import dataclass
from itertools import combinations

import mujoco
import numpy as np

from footwork.physics.lanes.algebra import Vector
from footwork.physics.lanes.kinematics import moves
from footwork.physics.lanes.parameters import enabled
from footwork.physics.lanes.softness import Softness
from footwork.physics.lanes.tracer import Scalar, maximum


@dataclass(frozen=True)
class Pair:
    geoms: tuple[int, int]
    """The one of the lower type comes first, and contact normals point away from it."""
    bodies: tuple[int, int]
    kinds: tuple[str, str]
    """Such as ("plane", "sphere")."""
    condim: int
    softness: Softness
    friction_from: tuple[int, ...]
    """The geoms of which the larger friction counts; none for an explicit pair, which has its own."""
    own_friction: float = 0.0

    def friction(self, geom_friction: Vector) -> Scalar:
        friction = self.own_friction
        for geom in self.friction_from:
            friction = maximum(geom_friction[geom], friction)
        return friction


def collision_pairs(model: mujoco.MjModel) -> list[Pair]:
    if not enabled(model, "CONTACT"):
        return []
    pairs = {}
    for i, geoms in enumerate(zip(model.pair_geom1.tolist(), model.pair_geom2.tolist())):
        softness = Softness.of(model, model.pair_solref[i], model.pair_solimp[i])
        condim, friction = int(model.pair_dim[i]), float(model.pair_friction[i, 0])
        pairs[frozenset(geoms), i] = Pair(*_ordered(model, geoms), condim, softness, (), friction)
    explicit = {geoms for geoms, _ in pairs}
    for geoms in combinations(np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist(), 2):
        if frozenset(geoms) not in explicit and _may_collide(model, *geoms):
            pairs[frozenset(geoms), -1] = _mixed(model, geoms)
    return [pair for pair in pairs.values() if any(moves(model, body) for body in pair.bodies)]


def _ordered(
    model: mujoco.MjModel, geoms: tuple[int, int]
) -> tuple[tuple[int, int], tuple[int, int], tuple[str, str]]:
    a, b = sorted(geoms, key=lambda geom: model.geom_type[geom])
    first, second = (mujoco.mjtGeom(model.geom_type[g]).name.removeprefix("mjGEOM_").lower() for g in (a, b))
    return (a, b), (int(model.geom_bodyid[a]), int(model.geom_bodyid[b])), (first, second)


def _may_collide(model: mujoco.MjModel, a: int, b: int) -> bool:
    kinds, affinities = model.geom_contype, model.geom_conaffinity
    low, high = sorted(model.geom_bodyid[[a, b]].tolist())
    if (
        not (kinds[a] & affinities[b] or kinds[b] & affinities[a])
        or (low << 16) + high in model.exclude_signature
    ):
        return False
    links = model.body_weldid[[low, high]]
    jointed = links.all() and (model.body_weldid[model.body_parentid[links]] == links[::-1]).any()
    return links[0] != links[1] and not (jointed and enabled(model, "FILTERPARENT"))


def _mixed(model: mujoco.MjModel, geoms: tuple[int, int]) -> Pair:
    top = [geom for geom in geoms if model.geom_priority[geom] == model.geom_priority[list(geoms)].max()]
    solrefs = model.geom_solref[top]
    solref = solrefs.mean(0) if (solrefs[:, 0] > 0).all() else solrefs.min(0)
    softness = Softness.of(model, solref, model.geom_solimp[top].mean(0))
    return Pair(*_ordered(model, geoms), int(model.geom_condim[top].max()), softness, tuple(top))
