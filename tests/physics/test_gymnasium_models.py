"""Gymnasium's MuJoCo models on the lane engine, against MuJoCo. Both integrate by Euler, in place of RK4."""

from importlib.resources import files

import mujoco
import numpy as np
import pytest

from footwork import physics
from tests.physics.models import States, loaded, run, stepped, worst

ASSETS = files("gymnasium") / "envs/mujoco/assets"
NAMES = sorted(path.name for path in ASSETS.iterdir() if path.name.endswith(".xml"))


def load(name):
    model = mujoco.MjModel.from_xml_path(str(ASSETS / name))
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    return model


def wandering(model, count, start=None):
    """States along MuJoCo's own paths under random controls."""
    rng, data, found = np.random.default_rng(0), mujoco.MjData(model), []
    for i in range(count):
        if i % 8 == 0:
            mujoco.mj_resetData(model, data)
            data.qvel = rng.normal(0, 0.1, model.nv)
        for _ in range(rng.integers(2, 8)):
            data.ctrl = rng.uniform(*model.actuator_ctrlrange.T)
            mujoco.mj_step(model, data, 8)
        found.append((data.qpos.copy(), data.qvel.copy(), data.ctrl.copy()))
    return States.of(*zip(*found))
