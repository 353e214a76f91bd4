"""Gymnasium's MuJoCo models on the lane engine, against MuJoCo. Most of them integrate by RK4."""

from importlib.resources import files

import mujoco
import numpy as np
import pytest

from footwork import physics
from tests.physics.models import States, run, stepped, worst

ASSETS = files("gymnasium") / "envs/mujoco/assets"
NAMES = sorted(path.name for path in ASSETS.iterdir() if path.name.endswith(".xml"))
CAPSULE = mujoco.mjtGeom.mjGEOM_CAPSULE


def load(name):
    model = mujoco.MjModel.from_xml_path(str(ASSETS / name))
    if name == "point.xml":
        # Its ball is exactly 0 m from the floor, so that rounding decides whether MuJoCo has them touch.
        model.geom("floor").pos[2], model.geom("floor").sameframe = 1e-4, 0
    return model


def wandering(model, count):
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


def follows(model, states):
    sim = run(physics.create("lanes", model, len(states.qpos), 1), states, 4)
    errors = worst(sim.qvel, stepped(model, states, 4)[1])
    assert np.median(errors) < 1e-4 and np.quantile(errors, 0.9) < 1e-3


def test_the_models_are_found():
    assert {"ant.xml", "humanoid.xml", "pusher_v5.xml"} <= set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_follows_mujoco(name):
    model = load(name)
    follows(model, wandering(model, 64))


def test_the_pusher_pushes_its_cylinder():
    """Random controls seldom get there, so the cylinder is put where the lowered fork just touches it."""
    model, rng, found = load("pusher_v5.xml"), np.random.default_rng(0), []
    data, wrist, cylinder = mujoco.MjData(model), model.body("r_wrist_roll_link").id, model.body("object").id
    while len(found) < 64:
        data.qpos = [*rng.uniform(*model.jnt_range[:7].T), 0, 0, 0, 0]
        mujoco.mj_kinematics(model, data)
        data.qpos[[8, 7]] = (data.xpos[wrist] - data.xpos[cylinder])[:2] + rng.uniform(-0.15, 0.15, 2)
        mujoco.mj_fwdPosition(model, data)
        if (model.geom_type[data.contact.geom1] == CAPSULE).any() and data.contact.dist.min() > -0.005:
            found.append(data.qpos.copy())
    follows(model, States.of(found, rng.normal(0, 0.2, (64, model.nv)), rng.uniform(-2, 2, (64, model.nu))))
