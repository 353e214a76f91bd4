"""The lane engine against MuJoCo on the built-in robots."""

import numpy as np
import pytest

from footwork import physics
from tests.physics import stages
from tests.physics.models import States, loaded, on_plane, run, stepped, stumbling, worst


@pytest.fixture(scope="module")
def go2():
    robot, model = on_plane("go2")
    return stages.Case(model, stumbling(robot, model, 64))


def g1_motors():
    robot, _ = on_plane("g1")
    return physics.Motors(
        tuple(robot.velocity_limit[robot.actuator_ids.argsort()].tolist()), max_delay_s=0.01
    )


@pytest.mark.parametrize("stage", stages.STAGES)
def test_go2(go2, stage):
    stage(go2)


def test_a_kilometre_from_the_origin_changes_nothing_but_the_position(go2):
    near = run(go2.sim, go2.states, 20).qvel.clone()
    far = go2.states._replace(qpos=go2.states.qpos + np.pad([1000, -1000], (0, go2.model.nq - 2)))
    assert worst(run(go2.sim, far, 20).qvel, near).max() == 0
    assert np.median(worst(run(go2.sim, far, 4).qvel, stepped(go2.model, far, 4)[1])) < 1e-4


@pytest.mark.parametrize("friction", [0, 1e-6, 1e-3])
def test_go2_slides_without_friction(go2, friction):
    """There is no truth to compare with, since MuJoCo blows up on most of these states."""
    sim = physics.create("lanes", go2.model, 64, 1)
    sim.set_parameter(physics.Parameter.FRICTION, np.full(go2.model.ngeom, friction))
    force = run(sim, go2.states, 400).contact_force_w.sum(1)
    assert not sim.diverged.any() and sim.qvel.abs().max() < 30
    assert force[:, 2].median() == pytest.approx(9.81 * go2.model.body_mass.sum(), rel=0.02)
    assert (force[:, :2].abs().sum(1) <= (friction + 2e-5) * force[:, 2] + 1e-4).all()


def test_g1_with_its_legs_colliding():
    (robot, model), rng = on_plane("g1"), np.random.default_rng(0)
    rolls = [model.joint(f"{side}_hip_roll_joint").qposadr[0] for side in ("left", "right")]
    qpos = np.tile(robot.default_qpos, (600, 1))
    qpos[:, 7:] += rng.normal(0, 0.05, (600, model.nu))
    qpos[:, rolls] = rng.uniform(0.05, 0.2, (600, 1)) * [-1, 1]
    qpos[:, 2] -= 0.005
    ctrl = qpos[:, model.jnt_qposadr[model.actuator_trnid[:, 0]]]
    states = States.of(qpos, rng.normal(0, 0.2, (600, model.nv)), ctrl)

    def crossed(data):
        on_floor = (model.geom_bodyid[data.contact.geom] == 0).any(1)
        return on_floor.any() and not on_floor.all() and data.contact.dist.min() > -0.02

    chosen = np.flatnonzero([crossed(data) for data in loaded(model, states)])[:48]
    assert len(chosen) == 48
    states = States(*(rows[chosen] for rows in states))
    ours, theirs = (run(physics.create(b, model, 48, 1, g1_motors()), states, 4) for b in ("lanes", "mujoco"))
    assert np.median(worst(ours.qvel, theirs.qvel)) < 1e-4
    assert np.median(stages.relative(ours.contact_force_w, theirs.contact_force_w)) < 1e-4


def test_g1_blows_up_under_violent_actions_only_where_mujoco_does():
    """Every target jumps between the ends of its joint's range. About one run in 250 spins up."""
    (robot, model), rng = on_plane("g1"), np.random.default_rng(0)
    sim, truth = (
        physics.create(name, model, n, 1, g1_motors()) for name, n in (("lanes", 64), ("mujoco", 1))
    )
    sim.set_state(robot.default_qpos, np.zeros(model.nv))
    low, high = model.jnt_range[model.actuator_trnid[:, 0]].T
    for _ in range(150):
        qpos, qvel, fine = sim.qpos.clone(), sim.qvel.clone(), ~sim.diverged
        sim.step(ctrl := np.where(rng.random((64, model.nu)) < 0.5, low, high), 4)
        for i in np.flatnonzero(sim.diverged & fine):
            assert run(truth, States(qpos[i], qvel[i], ctrl[i]), 4).diverged
    assert sim.diverged.sum() <= 2 and sim.qpos[:, 2].min() > 0
