"""`mujoco.batch` on a recorded frame, and a search for the settings at which it is fastest."""

import copy
import time
from collections.abc import Callable

import mujoco
import numpy as np
from mujoco.batch import Batch
from workloads import Frame

from footwork.physics import Parameter

Edit = Callable[[mujoco.MjModel], None]
COPIED = (
    "body_mass",
    "body_ipos",
    "body_inertia",
    "geom_size",
    "dof_armature",
    "dof_damping",
    "dof_frictionloss",
)


def _option(name: str, value: object) -> Edit:
    return lambda model: setattr(model.opt, name, value)


def _without(flag: str) -> Edit:
    bit = int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag}"))
    return lambda model: setattr(model.opt, "disableflags", model.opt.disableflags | bit)


EDITS = {
    "cold": _without("WARMSTART"),
    "no islands": _without("ISLAND"),
    "no midphase": _without("MIDPHASE"),
    "sparse": _option("jacobian", mujoco.mjtJacobian.mjJAC_SPARSE),
    "CG": _option("solver", mujoco.mjtSolver.mjSOL_CG),
    "loose line search": _option("ls_tolerance", 0.2),
    **{f"tolerance {x}": _option("tolerance", float(x)) for x in ("1e-6", "1e-5", "1e-4")},
}


def stripped(model: mujoco.MjModel) -> mujoco.MjModel:
    """Without the work that changes no motion: sensors, and placing the geoms that only show."""
    model = copy.copy(model)
    _without("SENSOR")(model)
    model.opt.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
    shown = (model.geom_contype | model.geom_conaffinity) == 0
    shown[[*model.pair_geom1, *model.pair_geom2]] = False
    model.geom_sameframe[shown] = mujoco.mjtSameFrame.mjSAMEFRAME_BODY
    return model


def converged(model: mujoco.MjModel) -> mujoco.MjModel:
    model = copy.copy(model)
    model.opt.tolerance, model.opt.iterations = 1e-12, 100
    return model


class Rival:
    """It has no outputs bound, and its warm start is the last step's acceleration, as in a rollout."""

    def __init__(self, model: mujoco.MjModel, frame: Frame, threads: int) -> None:
        self._values = values = {name: x.numpy() for name, x in frame.items()}
        self._batch = batch = Batch(model, len(values["qpos"]), threads)
        for name in COPIED:
            if (values[name] != getattr(model, name).astype(np.float32)).any():
                batch.expand(name)[:] = values[name]
        strength, kp = values[Parameter.STRENGTH], values[Parameter.KP]
        if (values[Parameter.FRICTION] != values[Parameter.FRICTION][0]).any():  # a randomized task
            batch.expand("geom_friction")[..., 0] = values[Parameter.FRICTION]
            batch.expand("actuator_gainprm")[..., 0] = strength * kp
            batch.expand("actuator_biasprm")[..., 1] = -strength * kp
            batch.expand("actuator_biasprm")[..., 2] = -strength * values[Parameter.KD]
            batch.expand("actuator_forcerange")[:] = strength[..., None] * model.actuator_forcerange
            batch.set_const()

    def step(self, substeps: int) -> tuple[float, np.ndarray]:
        """From the frame: the seconds taken, and qvel."""
        for name in ("qpos", "qvel", "qacc_warmstart", "ctrl", "xfrc_applied"):
            self._batch.bind(name)[:] = self._values[name]
        start = time.perf_counter()
        self._batch.step(None, substeps)
        return time.perf_counter() - start, self._batch.bind("qvel").copy()


def fastest(
    model: mujoco.MjModel, frame: Frame, substeps: int, accurate: Callable[[Rival], bool]
) -> tuple[mujoco.MjModel, list[str]]:
    """Keep each edit in turn that saves time and stays accurate. Returns the model and those edits."""
    model, kept = stripped(model), []
    for name, edit in EDITS.items():
        edit(edited := copy.copy(model))
        if name.startswith("tolerance") and edited.opt.tolerance <= model.opt.tolerance:
            continue
        old, new = Rival(model, frame, 1), Rival(edited, frame, 1)
        shares = [new.step(substeps)[0] / old.step(substeps)[0] for _ in range(15)]
        if np.median(shares) < 0.99 and accurate(new):
            model, kept = edited, [*(x for x in kept if not x.startswith("tolerance")), name]
    return model, kept
