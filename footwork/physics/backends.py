"""Choosing a backend."""

import copy
import logging
import os

import mujoco

from footwork.errors import UserError, unknown
from footwork.physics.lanes.backend import LaneSimulator
from footwork.physics.motors import Motors
from footwork.physics.mujoco_backend import MujocoSimulator
from footwork.physics.simulator import Simulator, UnsupportedModel

log = logging.getLogger(__name__)

BACKENDS = {
    "lanes": "The model compiled to vector code for this CPU; the default",
    "mujoco": "MuJoCo itself; the reference, which runs any model",
    "auto": "lanes where it covers the model, else mujoco",
}
MAX_ENVS = 1_000_000


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def create(
    backend: str,
    model: mujoco.MjModel,
    num_envs: int,
    threads: int | None = None,
    motors: Motors | None = None,
) -> Simulator:
    """Simulate `num_envs` copies of `model` as it is now, on every core unless `threads` says otherwise."""
    if backend not in BACKENDS:
        raise unknown("backend", backend, BACKENDS)
    if not 1 <= num_envs <= MAX_ENVS:
        raise UserError(f"the number of environments must be 1 to {MAX_ENVS:,}, not {num_envs}")
    if threads is not None and threads < 1:
        raise UserError(f"threads must be at least 1, not {threads}")
    if model.nv == 0:
        raise UserError("the model has no joints, so there is nothing to simulate")
    motors = motors or Motors()
    motors.check(model)
    arguments = copy.copy(model), num_envs, threads or available_cores(), motors
    if backend != "auto":
        return (LaneSimulator if backend == "lanes" else MujocoSimulator)(*arguments)
    try:
        simulator = LaneSimulator(*arguments)
    except UnsupportedModel as error:
        log.warning("backend: mujoco, because lanes does not cover: %s", "; ".join(error.features))
        return MujocoSimulator(*arguments)
    log.info("backend: lanes")
    return simulator
