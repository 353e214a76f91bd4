"""What the engine cannot reproduce. Nothing is dropped or approximated in silence."""

from collections.abc import Iterator

import mujoco
import numpy as np

from footwork.physics.ground import is_level
from footwork.physics.lanes.bodies.coordinates import is_spatial
from footwork.physics.lanes.bodies.tree import BALL, FREE, HINGE, SLIDE
from footwork.physics.lanes.collision import colliders, meshes
from footwork.physics.lanes.collision.pairs import Pair
from footwork.physics.lanes.integration import is_implicit

MAX_DOFS, MAX_BODIES, MAX_COLLIDERS, MAX_PAIRS, MAX_CONTACTS = 100, 200, 500, 20_000, 60_000
"""The scratch memory of each thread grows with these. The contacts' is touched only where used."""
MAX_HULL_VERTICES = 100_000
"""Of all colliding meshes together. Each costs about 200 bytes of code, and time while its mesh is low."""

# Fields that must be zero throughout. A MuJoCo release that lacks one lacks the feature.
UNSUPPORTED = {
    "nflex": "flexes",
    "nplugin": "plugins",
    "jnt_stiffnesspoly": "polynomial springs",
    "jnt_springyield": "springs that yield",
    "dof_dampingpoly": "polynomial damping",
    "actuator_dyntype": "actuator dynamics",
    "actuator_damping": "damping set on an actuator",
    "actuator_dampingpoly": "damping set on an actuator",
    "actuator_armature": "armature set on an actuator",
    "actuator_delay": "delay set on an actuator",
    "tendon_stiffnesspoly": "polynomial springs",
    "tendon_springyield": "springs that yield",
    "tendon_dampingpoly": "polynomial damping",
    "tendon_armature": "armature on a tendon",
    "tendon_actfrclimited": "a force limit on a tendon",
    "wrap_capstan": "capstan friction on a tendon",
    "geom_fluid": "the ellipsoid model of fluid forces",
    "pair_solreffriction": "solreffriction",
    "pair_adhesion": "adhesion",
}
UNSUPPORTED_OPTIONS = {
    "noslip_iterations": "the noslip solver",
    "disableactuator": "disabled actuator groups",
}
UNSUPPORTED_ON_COLLIDERS = {"geom_adhesion": "adhesion", "geom_surfacevel": "surface velocity"}
SOLREFS = [f"{owner}_solref" for owner in ("jnt", "dof", "geom", "pair", "eq")]
SOLREFS += ["tendon_solref_lim", "tendon_solref_fri"]
HONOURED_FLAGS = {"CONTACT", "EQUALITY", "LIMIT", "FRICTIONLOSS", "GRAVITY", "CLAMPCTRL", "FILTERPARENT"}
HONOURED_FLAGS |= {"REFSAFE", "EULERDAMP", "MULTICCD"}
HARMLESS_FLAGS = {"WARMSTART", "SENSOR", "MIDPHASE", "AUTORESET", "NATIVECCD", "ISLAND"}
HARMLESS_FLAGS |= {"ENERGY", "FWDINV", "INVDISCRETE"}


def too_large(model: mujoco.MjModel) -> list[str]:
    """List the size limits that the model exceeds."""
    sizes = {
        "degrees of freedom": (model.nv, MAX_DOFS),
        "bodies": (model.nbody, MAX_BODIES),
        "colliders": (np.count_nonzero(model.geom_contype | model.geom_conaffinity), MAX_COLLIDERS),
    }
    return [f"more than {most} {name}" for name, (size, most) in sizes.items() if size > most]


def unsupported_features(model: mujoco.MjModel, pairs: list[Pair]) -> list[str]:
    """List the model's features that the engine cannot reproduce."""
    found = [name for field, name in UNSUPPORTED.items() if np.any(getattr(model, field, 0))]
    found += [name for field, name in UNSUPPORTED_OPTIONS.items() if getattr(model.opt, field, 0)]
    found += [*_options(model), *_joints(model), *_actuators(model), *_contacts(model, pairs)]
    found += _meshes(model, pairs)
    return list(dict.fromkeys(found))


def substitutions(model: mujoco.MjModel, pairs: list[Pair]) -> list[str]:
    """List where the engine uses another method than MuJoCo does for this model."""
    found = []
    if model.opt.solver != mujoco.mjtSolver.mjSOL_NEWTON:
        solver = mujoco.mjtSolver(model.opt.solver).name.removeprefix("mjSOL_")
        found.append(f"Newton's method in place of {solver}")
    if model.opt.iterations < 10:
        found.append(f"a converged solution in place of {model.opt.iterations} solver iterations")
    if any(pair.kinds == ("capsule", "cylinder") for pair in pairs):
        # They differ where the two are parallel, or the capsule's axis is inside.
        found.append("the nearest points of a capsule and a cylinder in place of the general convex solver")
    if any(model.body_invweight0[list(pair.bodies), 0].sum() < 1e-9 for pair in pairs):
        found.append(
            "a finite stiffness for contacts of a body on a fixed axle, which MuJoCo makes infinitely hard"
        )
    return found


def _options(model: mujoco.MjModel) -> Iterator[str]:
    integrator = mujoco.mjtIntegrator(model.opt.integrator).name.removeprefix("mjINT_")
    if integrator not in ("EULER", "IMPLICITFAST", "RK4"):
        yield f"the {integrator.lower()} integrator"
    if is_implicit(model) and (model.opt.density or model.opt.viscosity):
        yield "fluid forces under implicitfast"
    for bits, flags, state in (
        (mujoco.mjtDisableBit, model.opt.disableflags, "disable"),
        (mujoco.mjtEnableBit, model.opt.enableflags, "enable"),
    ):
        for name, bit in bits.__members__.items():
            flag = name.partition("_")[2]
            if flag and flags & int(bit) and flag not in HONOURED_FLAGS | HARMLESS_FLAGS:
                yield f'the flag {flag.lower()}="{state}"'


def _joints(model: mujoco.MjModel) -> Iterator[str]:
    if model.jnt_stiffness[model.jnt_type == FREE].any():
        yield "springs on free joints"
    two_ended = model.jnt_limited.astype(bool) & (model.jnt_type != BALL)
    if (2 * model.jnt_margin > np.ptp(model.jnt_range, axis=1))[two_ended].any():
        yield "a joint margin of more than half its range"
    if (2 * model.tendon_margin > np.ptp(model.tendon_range, axis=1))[model.tendon_limited != 0].any():
        yield "a tendon margin of more than half its range"
    if np.isin(
        model.wrap_type, [int(mujoco.mjtWrap.mjWRAP_SPHERE), int(mujoco.mjtWrap.mjWRAP_CYLINDER)]
    ).any():
        yield "spatial tendons that wrap around geoms"
    biased = model.actuator_biastype.astype(bool) | model.actuator_gaintype.astype(bool)
    servoed = model.actuator_trnid[biased & (model.actuator_trntype == mujoco.mjtTrn.mjTRN_TENDON), 0]
    if is_implicit(model) and any(
        is_spatial(model, i) for i in [*np.flatnonzero(model.tendon_damping), *servoed]
    ):
        yield "damping or a servo on a spatial tendon under implicitfast"
    for kind in map(mujoco.mjtEq, model.eq_type[model.eq_active0.astype(bool)]):
        if kind.name not in ("mjEQ_JOINT", "mjEQ_TENDON", "mjEQ_CONNECT", "mjEQ_WELD"):
            yield f"{kind.name.removeprefix('mjEQ_').lower()} equalities"
    for name in SOLREFS:
        if ((getattr(model, name) > 0).sum(1) == 1).any():
            yield "a solref with mixed signs"


def _actuators(model: mujoco.MjModel) -> Iterator[str]:
    plain = ~model.actuator_biastype.astype(bool) & ~model.actuator_gaintype.astype(bool)
    targets = zip(map(mujoco.mjtTrn, model.actuator_trntype), model.actuator_trnid, plain)
    if len(model.actuator_trntype) != model.nu or not all(
        kind == mujoco.mjtTrn.mjTRN_TENDON
        or (kind == mujoco.mjtTrn.mjTRN_JOINT and model.jnt_type[i] in (HINGE, SLIDE))
        or (kind == mujoco.mjtTrn.mjTRN_SITE and reference < 0 and is_motor)
        for kind, (i, reference), is_motor in targets
    ):
        yield "actuators on anything but a hinge, a slide or a tendon, other than motors on sites"
    gains = [int(mujoco.mjtGain.mjGAIN_FIXED), int(mujoco.mjtGain.mjGAIN_AFFINE)]
    biases = [int(mujoco.mjtBias.mjBIAS_NONE), int(mujoco.mjtBias.mjBIAS_AFFINE)]
    if not (np.isin(model.actuator_gaintype, gains) & np.isin(model.actuator_biastype, biases)).all():
        yield "actuators whose gain or bias is not affine (such as muscles)"


def _contacts(model: mujoco.MjModel, pairs: list[Pair]) -> Iterator[str]:
    if len(pairs) > MAX_PAIRS:
        yield f"more than {MAX_PAIRS} pairs of geoms that may collide"
    grounds = (model.geom_type == mujoco.mjtGeom.mjGEOM_HFIELD).nonzero()[0]
    if len(grounds) > 1 or not all(is_level(model, geom) for geom in grounds):
        yield "height fields other than one, unrotated, in the world body"
    for pair in pairs:
        if pair.kinds not in colliders.KINDS:
            yield f"{pair.kinds[0]}-{pair.kinds[1]} collisions"
        for field, name in UNSUPPORTED_ON_COLLIDERS.items():
            if hasattr(model, field) and getattr(model, field)[list(pair.geoms)].any():
                yield name


def _meshes(model: mujoco.MjModel, pairs: list[Pair]) -> Iterator[str]:
    used = {model.geom_dataid[pair.geoms[1]] for pair in pairs if pair.kinds == meshes.KINDS}
    if used and tuple(map(int, mujoco.__version__.split(".")[:2])) < meshes.FIRST_MUJOCO:
        yield "plane-mesh collisions before MuJoCo {}.{}".format(*meshes.FIRST_MUJOCO)
    elif sum(len(meshes.hull_vertices(model, mesh)) for mesh in used) > MAX_HULL_VERTICES:
        yield f"more than {MAX_HULL_VERTICES} hull vertices on colliding meshes (maxhullvert lowers that)"
