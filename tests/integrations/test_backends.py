"""The warp and isaaclab backends beyond the contract: whole tasks, and what is theirs alone."""

import logging
import os

import mujoco
import numpy as np
import pytest
import torch

import footwork
from footwork import physics
from footwork.physics import Parameter
from tests.physics.models import HOPPER, hopper, hopper_states, on_plane, run, stepped, stumbling, worst

NAMED = [name for name in os.environ.get("FOOTWORK_BACKENDS", "").split() if name in ("warp", "isaaclab")]
if not NAMED:
    pytest.skip("`.ci/integrations` runs these", allow_module_level=True)


def only(name):
    return pytest.mark.skipif(name not in NAMED, reason=f"for {name}")


def hopper_with(old, new):
    assert old in HOPPER
    return mujoco.MjModel.from_xml_string(HOPPER.replace(old, new))


@pytest.fixture(params=NAMED)
def backend(request):
    return request.param


@pytest.mark.parametrize(("task", "episodes", "seconds"), [("go2-walk", 16, 6.0), ("go2-rough", 8, 3.0)])
def test_the_shipped_go2_tracks_commands_as_on_lanes(backend, task, episodes, seconds):
    results = [
        footwork.evaluate(task, backend=name, episodes=episodes, env={"episode_s": seconds})
        for name in ("lanes", backend)
    ]
    assert results[1].backend == backend
    on_lanes, here = ({name: x.mean for name, x in result.figures.items()} for result in results)
    print(f"speed error, m/s: {on_lanes['speed_error']:.4f} on lanes, {here['speed_error']:.4f} on {backend}")
    assert abs(here["speed_error"] - on_lanes["speed_error"]) < 0.05
    assert here["success_rate"] >= on_lanes["success_rate"] - 1 / 16


def test_the_g1_with_its_listed_pairs_steps_as_in_mujoco(backend):
    robot, model = on_plane("g1")
    states = stumbling(robot, model, 16)
    sim = run(physics.create(backend, model, 16), states, 4)
    assert np.median(worst(sim.qvel.cpu(), stepped(model, states, 4)[1])) < 1e-3


def test_the_hopper_stands_on_a_height_field(backend):
    field = '<asset><hfield name="ramp" nrow="2" ncol="3" size="2 1 0.2 1" elevation="0 1 2 1 2 3"/></asset>'
    xml = HOPPER.replace('type="plane" size="0 0 1"', 'type="hfield" hfield="ramp" pos="0.5 0.3 -0.1"')
    model, states = (
        mujoco.MjModel.from_xml_string(xml.replace("<worldbody>", f"{field}<worldbody>")),
        hopper_states(8),
    )
    states.qvel[:] = states.ctrl[:] = 0
    sim = run(physics.create(backend, model, 8), states, 100)
    assert worst(sim.qpos[:, :3].cpu(), stepped(model, states, 100)[0][:, :3]).max() < 2e-3
    np.testing.assert_allclose(sim.contact_force_w[..., 2].sum(1).cpu(), 2.6 * 9.81, rtol=0.1)


@only("warp")
def test_tensors_are_warps_own_memory_and_steps_are_graphs(monkeypatch):
    import mujoco_warp

    sim = run(physics.create("warp", hopper(), 4), hopper_states(4), 1)
    assert sim.qpos.data_ptr() == sim.worlds.data.qpos.ptr
    assert sim.body_pos_w.data_ptr() == sim.worlds.data.xpos.ptr
    assert sim.parameter(Parameter.BODY_MASS).data_ptr() == sim.worlds.model.body_mass.ptr
    for name in ("step", "kinematics", "set_const", "contact_force"):
        monkeypatch.delattr(mujoco_warp, name)
    sim.set_parameter(Parameter.BODY_MASS, sim.nominal(Parameter.BODY_MASS))
    states = hopper_states(4, seed=1)
    assert worst(run(sim, states, 4).qvel.cpu(), stepped(hopper(), states, 4)[1]).max() < 1e-4


@only("warp")
def test_a_world_that_loses_a_contact_is_flagged(monkeypatch, caplog):
    from footwork.physics.warp import worlds

    room = worlds.room
    monkeypatch.setattr(worlds, "room", lambda *args: room(*args) | {"njmax": 8})
    states = hopper_states(2)
    states.qpos[0, 2] = 1
    with caplog.at_level(logging.WARNING):
        assert run(physics.create("warp", hopper(), 2), states, 1).diverged.tolist() == [False, True]
    assert "room" in caplog.text


@only("warp")
def test_warp_refuses_what_it_lacks():
    with pytest.raises(physics.UnsupportedModel, match="PGS"):
        physics.create("warp", hopper_with("<option", '<option solver="PGS"'), 1)


@only("isaaclab")
def test_isaaclab_names_all_that_it_cannot_reproduce():
    extras = '<equality><joint joint1="hip" joint2="shin"/></equality></mujoco>'
    xml = HOPPER.replace("</mujoco>", extras).replace('name="hip"', 'name="hip" stiffness="1"')
    xml = xml.replace('<geom size="0.04"/>', '<geom type="ellipsoid" size="0.04 0.04 0.03"/>')
    with pytest.raises(physics.UnsupportedModel, match=r"springs.*colliders other than.*equality"):
        physics.create("isaaclab", mujoco.MjModel.from_xml_string(xml), 1)


@only("isaaclab")
def test_what_is_lost_on_the_way_through_usd_is_refused():
    with pytest.raises(physics.UnsupportedModel, match="jnt_margin"):
        physics.create("isaaclab", hopper_with('name="shin"', 'name="shin" margin="0.01"'), 1)


@only("isaaclab")
def test_isaac_labs_own_context_does_the_stepping():
    from isaaclab.sim import SimulationContext

    sim = physics.create("isaaclab", hopper(), 4)
    before = SimulationContext.instance().get_physics_step_count()
    run(sim, hopper_states(4), 3)
    assert SimulationContext.instance().get_physics_step_count() == before + 3
    assert not torch.equal(sim.qpos.cpu(), torch.from_numpy(hopper_states(4).qpos))
