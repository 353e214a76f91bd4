"""What the engine cannot reproduce. Nothing is dropped or approximated in silence."""

import copy
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import mujoco
import numpy as np

from footwork.physics.ground import is_level
from footwork.physics.lanes.bodies.coordinates import is_spatial
from footwork.physics.lanes.bodies.tree import BALL, FREE, HINGE, SLIDE
from footwork.physics.lanes.collision import colliders, height_field, meshes
from footwork.physics.lanes.collision.pairs import Pair
from footwork.physics.lanes.constraints import body_rows
from footwork.physics.lanes.constraints.solver import MAX_TOLERANCE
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
_INTEGRATORS = ("EULER", "IMPLICITFAST", "RK4")
LEFT_OUT = [name for name in UNSUPPORTED if name not in ("nflex", "nplugin", "actuator_dyntype")]
"""The fields that `simplified` may clear. The others have state of their own."""
_OWNERS = {"jnt": "joint", "dof": "joint", "wrap": "tendon", "eq": "equality"}
_MOST_NAMES = 3


def too_large(model: mujoco.MjModel) -> list[str]:
    """List the size limits that the model exceeds."""
    sizes = {
        "degrees of freedom": (model.nv, MAX_DOFS),
        "bodies": (model.nbody, MAX_BODIES),
        "colliders": (np.count_nonzero(model.geom_contype | model.geom_conaffinity), MAX_COLLIDERS),
    }
    return [f"more than {most} {name} (it has {size})" for name, (size, most) in sizes.items() if size > most]


def unsupported_features(model: mujoco.MjModel, pairs: list[Pair]) -> list[str]:
    """List the model's features that the engine cannot reproduce, each with the elements or the option."""
    found = [*_fields(model, UNSUPPORTED), *_options(model), *_joints(model), *_tendons(model)]
    found += [*_actuators(model), *_contacts(model, pairs), *_meshes(model, pairs)]
    return list(dict.fromkeys(found))


def substitutions(model: mujoco.MjModel, pairs: list[Pair]) -> list[str]:
    """List where the engine uses another method than MuJoCo does for this model."""
    found, options = [], model.opt
    if options.solver != mujoco.mjtSolver.mjSOL_NEWTON:
        solver = mujoco.mjtSolver(options.solver).name.removeprefix("mjSOL_")
        found.append(f"Newton's method in place of {solver}")
    if options.iterations < 10:
        found.append(f"a converged solution in place of {options.iterations} solver iterations")
    loose = {
        "tolerance": options.tolerance > MAX_TOLERANCE,
        "ls_iterations": options.ls_iterations < 10,
        "ls_tolerance": options.ls_tolerance > 0.1,
    }
    found += [
        f"a converged solution in place of {_option(model, name)}" for name, is_so in loose.items() if is_so
    ]
    exact = [x for x in pairs if colliders.is_convex(x) and not colliders.is_handed_over(model, x)]
    loose = {"ccd_tolerance": options.ccd_tolerance > 1e-5, "ccd_iterations": options.ccd_iterations < 20}
    found += [
        f"exact contacts of meshes in place of {_option(model, name)}"
        for name, is_so in loose.items()
        if is_so and exact
    ]
    if any(pair.kinds == ("capsule", "cylinder") for pair in pairs):
        # They differ where the two are parallel, or the capsule's axis is inside.
        found.append("the nearest points of a capsule and a cylinder in place of the general convex solver")
    if any(pair.kinds == height_field.CYLINDERS and height_field.is_sampled(pair) for pair in pairs):
        found.append("contacts at a cylinder's rims in place of those with each prism of the height field")
    ends = [[end.body for end in both] for both in body_rows.anchors(model).values()]
    for name, couples in (("contacts", [pair.bodies for pair in pairs]), ("equalities", ends)):
        if any(model.body_invweight0[list(bodies), 0].sum() < 1e-9 for bodies in couples):
            found.append(
                f"a finite stiffness for {name} of a body on a fixed axle, which MuJoCo makes infinitely hard"
            )
    return found


def simplified(model: mujoco.MjModel) -> tuple[mujoco.MjModel, list[str]]:
    """Return a copy without those unsupported features that a model can do without, and what was changed."""
    model, names = (
        copy.copy(model),
        {field: UNSUPPORTED[field] for field in LEFT_OUT} | UNSUPPORTED_ON_COLLIDERS,
    )
    left_out, changes, options = list(_fields(model, names)), [], model.opt
    for field in filter(partial(hasattr, model), names):
        getattr(model, field)[:] = 0
    if options.noslip_iterations:
        left_out.append(f"the noslip solver ({_option(model, 'noslip_iterations')})")
        options.noslip_iterations = 0
    if _integrator(model) not in _INTEGRATORS:
        changes.append(f"implicitfast in place of the {_integrator(model).lower()} integrator")
        options.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    if is_implicit(model) and (options.density or options.viscosity):
        left_out.append(f"fluid forces ({_option(model, 'density')}, {_option(model, 'viscosity')})")
        options.density = options.viscosity = 0.0
    for name, bit in _flags(mujoco.mjtEnableBit, options.enableflags):
        left_out.append(f'the flag {name}="enable"')
        options.enableflags &= ~bit
    return model, [f"the model without {x}" for x in left_out] + changes


def _naming(feature: str, model: mujoco.MjModel, kind: str, chosen: Iterable[int]) -> list[str]:
    """The feature with the first few elements that have it, or nothing if none has."""
    names = [_name(model, kind, i) for i in sorted(set(chosen))]
    more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
    return [f"{feature} ({kind} {', '.join(names[:_MOST_NAMES])}{more})"] if names else []


def _name(model: mujoco.MjModel, kind: str, i: int) -> str:
    if name := getattr(model, kind)(i).name:
        return repr(name)
    return f"{i} of body {_name(model, 'body', model.geom_bodyid[i])}" if kind == "geom" else str(i)


def _having(feature: str, model: mujoco.MjModel, field: str, mask: np.ndarray) -> list[str]:
    """As `_naming`, given which rows of a field have it."""
    prefix = field.partition("_")[0]
    rows = np.flatnonzero(mask.any(axis=tuple(range(1, mask.ndim))))
    owners = {"dof": model.dof_jntid, "wrap": np.repeat(np.arange(model.ntendon), model.tendon_num)}
    return _naming(
        feature,
        model,
        _OWNERS.get(prefix, prefix),
        (owners[prefix][rows] if prefix in owners else rows).tolist(),
    )


def _fields(model: mujoco.MjModel, features: dict[str, str]) -> Iterator[str]:
    for field, feature in features.items():
        if np.any(values := getattr(model, field, 0)):
            yield from (
                _having(feature, model, field, np.not_equal(values, 0)) if np.ndim(values) else [feature]
            )


def _option(model: mujoco.MjModel, name: str) -> str:
    return f'{name}="{getattr(model.opt, name):g}"'


def _integrator(model: mujoco.MjModel) -> str:
    return str(mujoco.mjtIntegrator(model.opt.integrator).name.removeprefix("mjINT_"))


def _flags(bits: Any, flags: int) -> Iterator[tuple[str, int]]:
    for name, bit in bits.__members__.items():
        flag = name.partition("_")[2]
        if flag and flags & int(bit) and flag not in HONOURED_FLAGS | HARMLESS_FLAGS:
            yield flag.lower(), int(bit)


def _options(model: mujoco.MjModel) -> Iterator[str]:
    if model.opt.noslip_iterations:
        yield f"{UNSUPPORTED_OPTIONS['noslip_iterations']} ({_option(model, 'noslip_iterations')})"
    if model.opt.disableactuator:
        yield f"{UNSUPPORTED_OPTIONS['disableactuator']} (actuatorgroupdisable)"
    if _integrator(model) not in _INTEGRATORS:
        yield f"the {_integrator(model).lower()} integrator"
    if is_implicit(model) and (model.opt.density or model.opt.viscosity):
        yield f"fluid forces under implicitfast ({_option(model, 'density')}, {_option(model, 'viscosity')})"
    yield from (f'the flag {x}="disable"' for x, _ in _flags(mujoco.mjtDisableBit, model.opt.disableflags))
    yield from (f'the flag {x}="enable"' for x, _ in _flags(mujoco.mjtEnableBit, model.opt.enableflags))


def _joints(model: mujoco.MjModel) -> Iterator[str]:
    yield from _having(
        "springs on free joints", model, "jnt", (model.jnt_stiffness != 0) & (model.jnt_type == FREE)
    )
    wide = model.jnt_limited.astype(bool) & (2 * model.jnt_margin > np.ptp(model.jnt_range, axis=1))
    yield from _having(
        "a joint margin of more than half its range", model, "jnt", wide & (model.jnt_type != BALL)
    )
    covered = [*body_rows.KINDS, int(mujoco.mjtEq.mjEQ_JOINT), int(mujoco.mjtEq.mjEQ_TENDON)]
    for kind in np.setdiff1d(model.eq_type, covered).tolist():
        feature = f"{mujoco.mjtEq(kind).name.removeprefix('mjEQ_').lower()} equalities"
        yield from _having(feature, model, "eq", (model.eq_type == kind) & (model.eq_active0 != 0))
    for name in SOLREFS:
        yield from _having("a solref with mixed signs", model, name, (getattr(model, name) > 0).sum(1) == 1)


def _tendons(model: mujoco.MjModel) -> Iterator[str]:
    wide = model.tendon_limited.astype(bool) & (2 * model.tendon_margin > np.ptp(model.tendon_range, axis=1))
    yield from _having("a tendon margin of more than half its range", model, "tendon", wide)
    covered = [int(getattr(mujoco.mjtWrap, f"mjWRAP_{name}")) for name in ("JOINT", "SITE", "PULLEY")]
    yield from _having(
        "spatial tendons that wrap around geoms", model, "wrap", ~np.isin(model.wrap_type, covered)
    )
    on_tendon = model.actuator_trntype == mujoco.mjtTrn.mjTRN_TENDON
    damped = [*np.flatnonzero(model.tendon_damping), *model.actuator_trnid[on_tendon & ~_is_motor(model), 0]]
    damped = [int(i) for i in damped if is_spatial(model, i) and is_implicit(model)]
    yield from _naming("damping or a servo on a spatial tendon under implicitfast", model, "tendon", damped)


def _is_motor(model: mujoco.MjModel) -> np.ndarray:
    fixed = model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED
    return np.asarray(fixed & (model.actuator_biastype == mujoco.mjtBias.mjBIAS_NONE))


def _actuators(model: mujoco.MjModel) -> Iterator[str]:
    targets = zip(map(mujoco.mjtTrn, model.actuator_trntype), model.actuator_trnid, _is_motor(model))
    covered = [
        kind == mujoco.mjtTrn.mjTRN_TENDON
        or (kind == mujoco.mjtTrn.mjTRN_JOINT and model.jnt_type[i] in (HINGE, SLIDE))
        or (kind == mujoco.mjtTrn.mjTRN_SITE and reference < 0 and is_motor)
        for kind, (i, reference), is_motor in targets
    ]
    feature = "actuators on anything but a hinge, a slide or a tendon, other than motors on sites"
    yield from _having(feature, model, "actuator", ~np.array(covered, bool))
    if len(covered) != model.nu:
        yield "actuators with several controls, or none"
    gains = [int(mujoco.mjtGain.mjGAIN_FIXED), int(mujoco.mjtGain.mjGAIN_AFFINE)]
    biases = [int(mujoco.mjtBias.mjBIAS_NONE), int(mujoco.mjtBias.mjBIAS_AFFINE)]
    affine = np.isin(model.actuator_gaintype, gains) & np.isin(model.actuator_biastype, biases)
    yield from _having("actuators whose gain or bias is not affine", model, "actuator", ~affine)


def _contacts(model: mujoco.MjModel, pairs: list[Pair]) -> Iterator[str]:
    if len(pairs) > MAX_PAIRS:
        yield f"more than {MAX_PAIRS} pairs of geoms that may collide (it has {len(pairs)})"
    grounds = np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_HFIELD).tolist()
    if len(grounds) > 1 or not all(is_level(model, geom) for geom in grounds):
        yield from _naming(
            "height fields other than one, unrotated, in the world body", model, "geom", grounds
        )
    for kinds in sorted({pair.kinds for pair in pairs} - set(colliders.KINDS)):
        geoms = (geom for pair in pairs if pair.kinds == kinds for geom in pair.geoms)
        yield from _naming(f"{kinds[0]}-{kinds[1]} collisions", model, "geom", geoms)
    collides = np.isin(np.arange(model.ngeom), [pair.geoms for pair in pairs])
    for field, feature in UNSUPPORTED_ON_COLLIDERS.items():
        if hasattr(model, field):
            yield from _having(feature, model, field, (getattr(model, field).T * collides).T != 0)


def _meshes(model: mujoco.MjModel, pairs: list[Pair]) -> Iterator[str]:
    geoms = {pair.geoms[1] for pair in pairs if pair.kinds == meshes.KINDS}
    sizes = {mesh: meshes.hull_size(model, mesh) for mesh in model.geom_dataid[list(geoms)].tolist()}
    if geoms and meshes.is_before(meshes.FIRST_MUJOCO):
        feature = "plane-mesh collisions before MuJoCo {}.{}".format(*meshes.FIRST_MUJOCO)
        yield from _naming(feature, model, "geom", geoms)
    elif sum(sizes.values()) > MAX_HULL_VERTICES:
        feature = f"more than {MAX_HULL_VERTICES} hull vertices on colliding meshes, which maxhullvert lowers"
        yield from _naming(feature, model, "mesh", [max(sizes, key=sizes.__getitem__)])
