"""What the engine cannot reproduce. Nothing is dropped or approximated in silence."""

from collections.abc import Iterator

import mujoco
import numpy as np

from footwork.physics.ground import is_level
from footwork.physics.lanes import height_field
from footwork.physics.lanes import kinematics as kin
from footwork.physics.lanes.pairs import Pair
from footwork.physics.lanes.primitives import COLLIDERS
from footwork.physics.lanes.softness import Softness
from footwork.physics.motors import drives_joints

MAX_DOFS, MAX_BODIES, MAX_COLLIDERS, MAX_PAIRS, MAX_CONTACTS = 100, 200, 500, 300, 1000
"""Code and stack grow with each of these."""

# Fields that must be zero throughout. A MuJoCo release that lacks one lacks the feature.
UNSUPPORTED = {
    "neq": "equality constraints",
    "ntendon": "tendons",
    "nflex": "flexes",
    "nmocap": "mocap bodies",
    "nplugin": "plugins",
    "body_gravcomp": "gravity compensation",
    "jnt_stiffnesspoly": "polynomial springs",
    "jnt_springyield": "springs that yield",
    "dof_dampingpoly": "polynomial damping",
    "actuator_dyntype": "actuator dynamics",
    "actuator_damping": "damping set on an actuator",
    "actuator_dampingpoly": "damping set on an actuator",
    "actuator_armature": "armature set on an actuator",
    "actuator_delay": "delay set on an actuator",
    "pair_margin": "contact margins",
    "pair_gap": "contact gaps",
    "pair_adhesion": "adhesion",
}
UNSUPPORTED_OPTIONS = {
    "density": "fluid forces",
    "viscosity": "fluid forces",
    "noslip_iterations": "the noslip solver",
    "disableactuator": "disabled actuator groups",
    "fricmix": "a friction mixing rule other than max",
    "solmix": "a solref mixing rule other than average",
}
UNSUPPORTED_ON_COLLIDERS = {
    "geom_margin": "contact margins",
    "geom_gap": "contact gaps",
    "geom_adhesion": "adhesion",
    "geom_surfacevel": "surface velocity",
}
HONOURED_FLAGS = {
    "CONTACT",
    "LIMIT",
    "FRICTIONLOSS",
    "GRAVITY",
    "CLAMPCTRL",
    "FILTERPARENT",
    "REFSAFE",
    "EULERDAMP",
}
HARMLESS_FLAGS = {
    "EQUALITY",
    "WARMSTART",
    "SENSOR",
    "MIDPHASE",
    "AUTORESET",
    "NATIVECCD",
    "ISLAND",
    "MULTICCD",
}
HARMLESS_FLAGS |= {"ENERGY", "FWDINV", "INVDISCRETE"}


def too_large(model: mujoco.MjModel) -> list[str]:
    sizes = {
        "degrees of freedom": (model.nv, MAX_DOFS),
        "bodies": (model.nbody, MAX_BODIES),
        "colliders": (np.count_nonzero(model.geom_contype | model.geom_conaffinity), MAX_COLLIDERS),
    }
    return [f"more than {most} {name}" for name, (size, most) in sizes.items() if size > most]


def unsupported_features(model: mujoco.MjModel, pairs: list[Pair]) -> list[str]:
    found = [name for field, name in UNSUPPORTED.items() if np.any(getattr(model, field, 0))]
    found += [name for field, name in UNSUPPORTED_OPTIONS.items() if getattr(model.opt, field, 0)]
    found += [*_options(model), *_joints(model), *_actuators(model), *_contacts(model, pairs)]
    return list(dict.fromkeys(found))


def substitutions(model: mujoco.MjModel, pairs: list[Pair]) -> list[str]:
    """Where the engine takes another road to the same solution."""
    found = []
    if model.opt.solver != mujoco.mjtSolver.mjSOL_NEWTON:
        found.append(
            f"Newton's method in place of {mujoco.mjtSolver(model.opt.solver).name.removeprefix('mjSOL_')}"
        )
    if model.opt.iterations < 10:
        found.append(f"a converged solution in place of {model.opt.iterations} solver iterations")
    if any(model.body_invweight0[list(pair.bodies), 0].sum() < 1e-9 for pair in pairs):
        found.append(
            "a finite stiffness for contacts of a body on a fixed axle, which MuJoCo makes infinitely hard"
        )
    return found


def _options(model: mujoco.MjModel) -> Iterator[str]:
    integrator = mujoco.mjtIntegrator(model.opt.integrator).name.removeprefix("mjINT_")
    if integrator not in ("EULER", "IMPLICITFAST"):
        yield f"the {integrator if integrator == 'RK4' else integrator.lower()} integrator"
    for bits, flags, state in (
        (mujoco.mjtDisableBit, model.opt.disableflags, "disable"),
        (mujoco.mjtEnableBit, model.opt.enableflags, "enable"),
    ):
        for name, bit in bits.__members__.items():
            flag = name.partition("_")[2]
            if flag and flags & int(bit) and flag not in HONOURED_FLAGS | HARMLESS_FLAGS:
                yield f'the flag {flag.lower()}="{state}"'


def _joints(model: mujoco.MjModel) -> Iterator[str]:
    if (model.jnt_type == mujoco.mjtJoint.mjJNT_BALL).any():
        yield "ball joints"
    if model.jnt_stiffness[model.jnt_type == kin.FREE].any():
        yield "springs on free joints"
    limited = model.jnt_limited.astype(bool)
    if (2 * model.jnt_margin > np.ptp(model.jnt_range, axis=1))[limited].any():
        yield "a joint margin of more than half its range"
    settings = [
        *zip(model.jnt_solref[limited], model.jnt_solimp[limited]),
        *zip(model.dof_solref, model.dof_solimp),
    ]
    yield from filter(None, (Softness.of(model, *both).problem for both in settings))


def _actuators(model: mujoco.MjModel) -> Iterator[str]:
    if not drives_joints(model):
        yield "actuators on anything but one hinge or slide joint (such as tendons or sites)"
    gain, bias, bias_type = model.actuator_gainprm, model.actuator_biasprm, model.actuator_biastype
    position = (bias_type == mujoco.mjtBias.mjBIAS_AFFINE) & (bias[:, 0] == 0) & (bias[:, 1] == -gain[:, 0])
    motor = bias_type == mujoco.mjtBias.mjBIAS_NONE
    if not ((model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED) & (position | motor)).all():
        yield "actuators other than motor and position (such as velocity, general or muscle)"


def _contacts(model: mujoco.MjModel, pairs: list[Pair]) -> Iterator[str]:
    if len(pairs) > MAX_PAIRS:
        yield f"more than {MAX_PAIRS} pairs of geoms that may collide"
    grounds = (model.geom_type == mujoco.mjtGeom.mjGEOM_HFIELD).nonzero()[0]
    if len(grounds) > 1 or not all(is_level(model, geom) for geom in grounds):
        yield "height fields other than one, unrotated, in the world body"
    if ((model.pair_friction[:, 0] != model.pair_friction[:, 1]) & (model.pair_dim > 1)).any():
        yield "anisotropic friction"
    for pair in pairs:
        geoms = list(pair.geoms)
        if pair.kinds not in (*COLLIDERS, *height_field.KINDS):
            yield f"{pair.kinds[0]}-{pair.kinds[1]} collisions"
        if pair.condim > 3:
            yield f"condim {pair.condim}"
        if pair.condim > 1 and model.opt.cone != mujoco.mjtCone.mjCONE_PYRAMIDAL:
            yield "elliptic friction cones"
        roots = {kin.chain(model, kin.last_dof(model, b))[-1] for b in pair.bodies if kin.moves(model, b)}
        if len(roots) > 1:
            yield "collisions between separate kinematic trees"
        if pair.softness.problem:
            yield pair.softness.problem
        if hasattr(model, "geom_solmix") and np.ptp(model.geom_solmix[geoms]):
            yield "unequal solmix"
        for field, name in UNSUPPORTED_ON_COLLIDERS.items():
            if hasattr(model, field) and getattr(model, field)[geoms].any():
                yield name
