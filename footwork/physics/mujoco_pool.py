"""The part of `mujoco.batch.Batch` that the backend uses, for MuJoCo releases before 3.17."""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np

STATE = ("time", "qpos", "qvel", "act", "ctrl", "qacc_warmstart", "xfrc_applied", "mocap_pos", "mocap_quat")
CONSTANTS = (
    *("body_subtreemass", "body_invweight0", "dof_invweight0", "dof_M0", "tendon_invweight0"),
    *("actuator_acc0", "body_sameframe", "geom_sameframe", "site_sameframe"),
)


class PooledBatch:
    """A batch of simulations on a thread pool. Each thread reuses one mjModel and one mjData."""

    def __init__(self, model: mujoco.MjModel, nsim: int, nthread: int) -> None:
        self.model, self.nsim = model, nsim
        self.warning = np.zeros((nsim, mujoco.mjtWarning.mjNWARNING, 2), np.int32)
        self._workers = [(copy.copy(model), mujoco.MjData(model)) for _ in range(nthread)]
        self._pool = ThreadPoolExecutor(nthread)
        self._bound: dict[str, np.ndarray] = {}
        self._expanded: dict[str, np.ndarray] = {}
        for name in STATE:
            self.bind(name)

    def bind(self, name: str) -> np.ndarray:
        """Return an mjData field with a row for each simulation."""
        return self._rows(self._bound, name, self._workers[0][1])

    def expand(self, name: str) -> np.ndarray:
        """Return an mjModel field with a row for each simulation."""
        return self._rows(self._expanded, name, self.model)

    def get_model(self, sim: int, model: mujoco.MjModel) -> mujoco.MjModel:
        """Write one simulation's own fields into `model`, and return it."""
        for name, rows in self._expanded.items():
            getattr(model, name)[:] = rows[sim]
        if {"body_ipos", "geom_size"} & self._expanded.keys():  # the bodies' bounding volumes would not fit
            model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
        return model

    def step(self, ids: np.ndarray, nstep: int = 1, stage: int = 0) -> None:
        """Step these simulations, and then update their kinematics if `stage` is set."""

        def work(sim: int, model: mujoco.MjModel, data: mujoco.MjData) -> None:
            data.warning.number[:] = 0
            if nstep:
                mujoco.mj_step(model, data, nstep)
            if stage:
                mujoco.mj_fwdPosition(model, data)
                mujoco.mj_fwdVelocity(model, data)
            self.warning[sim, :, 1] += data.warning.number
            for name, rows in self._bound.items():
                rows[sim] = getattr(data, name)

        self._each(ids, work)

    def forward(self, ids: np.ndarray, stage: int) -> None:
        """Update these simulations' kinematics without stepping."""
        self.step(ids, 0, stage)

    def set_const(self, ids: np.ndarray) -> None:
        """Update these simulations' derived constants, by mj_setConst."""
        constants = {name: self.expand(name) for name in CONSTANTS}

        def work(sim: int, model: mujoco.MjModel, data: mujoco.MjData) -> None:
            mujoco.mj_setConst(model, data)
            model.stat.meaninertia = self.model.stat.meaninertia  # must not depend on which ran last
            for name, rows in constants.items():
                rows[sim] = getattr(model, name)

        self._each(ids, work)

    def _rows(self, kept: dict[str, np.ndarray], name: str, source: object) -> np.ndarray:
        if name not in kept:
            kept[name] = np.repeat(np.asarray(getattr(source, name))[None], self.nsim, axis=0)
        return kept[name]

    def _each(self, ids: np.ndarray, work: Callable[[int, mujoco.MjModel, mujoco.MjData], None]) -> None:
        def run(worker: tuple[mujoco.MjModel, mujoco.MjData], share: np.ndarray) -> None:
            model, data = worker
            for sim in share:
                for name in STATE:
                    setattr(data, name, self._bound[name][sim])
                work(sim, self.get_model(sim, model), data)

        list(self._pool.map(run, self._workers, np.array_split(ids, len(self._workers))))
