"""Choosing a backend."""

import copy
import logging
import sys
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import loky
import mujoco
import torch

from footwork.errors import UserError, optional, unknown
from footwork.physics.lanes.backend import LaneSimulator
from footwork.physics.motors import Motors
from footwork.physics.mujoco_backend import MujocoSimulator
from footwork.physics.simulator import Simulator, UnsupportedModel
from footwork.summaries import BACKENDS

log = logging.getLogger(__name__)

MAX_ENVS = 1_000_000

Built = TypeVar("Built")
_Maker = Callable[[mujoco.MjModel, int, int, Motors], Simulator]
_CPU_SIMULATORS: dict[str, _Maker] = {
    "lanes": LaneSimulator,
    "lanes-simplified": partial(LaneSimulator, simplify=True),
    "mujoco": MujocoSimulator,
}


def available_cores() -> int:
    """Return how many CPU cores this process may use, given its affinity and any container's quota."""
    return int(loky.cpu_count())


def create(
    backend: str,
    model: mujoco.MjModel,
    num_envs: int,
    threads: int | None = None,
    motors: Motors | None = None,
) -> Simulator:
    """Create a simulator of `num_envs` copies of `model` as it is now. By default it uses every core."""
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
    if backend not in ("cpu", "auto"):
        return _simulator(backend)(*arguments)
    if backend == "auto" and torch.cuda.is_available():
        try:
            simulator = _simulator("warp")(*arguments)
        except UserError as error:
            log.warning("there is a CUDA device, but it is not used: %s", error)
        else:
            log.info("backend: warp, because there is a CUDA device")
            return simulator
    simulator = on_the_cpu(lambda name: _CPU_SIMULATORS[name](*arguments))
    if backend == "auto" and isinstance(simulator, LaneSimulator):
        log.info("backend: lanes")
    return simulator


def on_the_cpu(build: Callable[[str], Built]) -> Built:
    """Return `build("lanes")` or, if lanes cannot run the model, log why and return `build("mujoco")`."""
    try:
        return build("lanes")
    except UnsupportedModel as error:
        log.warning("backend: mujoco, because lanes does not cover: %s", "; ".join(error.features))
        return build("mujoco")


def require_isaaclab() -> None:
    """Refuse to go on without Isaac Lab. On another Python, pip installs the extra without it, silently."""
    if sys.version_info[:2] != (3, 12):
        raise UserError(
            "Isaac Lab needs Python 3.12; in an environment with that, in the clone, "
            'run: pip install ".[isaaclab]"'
        )
    with optional("isaaclab"):
        import isaaclab  # noqa: F401


def _simulator(backend: str) -> _Maker:
    if backend == "warp":
        with optional("warp"):
            from footwork.physics.warp.backend import WarpSimulator
        return WarpSimulator
    if backend == "isaaclab":
        require_isaaclab()
        from footwork.physics.isaaclab.backend import IsaacLabSimulator

        return IsaacLabSimulator
    return _CPU_SIMULATORS[backend]
