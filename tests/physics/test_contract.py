"""What every backend promises."""

import mujoco
import numpy as np
import pytest
import torch

from footwork import physics
from footwork.errors import UserError
from footwork.physics import Motors, Parameter
from tests.physics.models import HOPPER, States, hopper, hopper_states, loaded, run, stepped, worst

MOTORS = Motors(no_load_speed=(10.0, 3.0), max_delay_s=0.012)
READINGS = (
    *("qpos", "qvel", "body_pos_w", "body_quat_w", "body_lin_vel_w", "body_ang_vel_w"),
    *("contact_force_w", "motor_torque"),
)


def readings(sim, envs=slice(None)):
    return torch.cat([getattr(sim, name)[envs].flatten(1) for name in READINGS], 1)


def randomize(sim, bound_for=None):
    """An environment's values do not depend on how many there are."""
    for seed, parameter in enumerate(Parameter):
        nominal = sim.nominal(parameter).numpy()
        noise = np.random.default_rng(seed).random((sim.num_envs, *nominal.shape))
        added = {Parameter.DELAY: 0.012, Parameter.EXTERNAL_WRENCH: 0.2}.get(parameter, 0)
        if parameter == Parameter.GEOM_SIZE:  # not the floor's, and none on Isaac Lab
            varies = (sim.model.geom_bodyid > 0) & ((bound_for or sim).name != "isaaclab")
            noise = 0.5 + 0.02 * noise * varies[:, None]
        sim.set_parameter(parameter, nominal * (0.8 + 0.4 * noise) + added * noise)
    return sim


def assert_fresh(sim):
    states = States.of(sim.qpos.numpy(), sim.qvel.numpy(), np.zeros((sim.num_envs, 2)))
    for env, data in enumerate(loaded(sim.model, states)):
        velocities = np.zeros((sim.model.nbody, 6))
        for body, row in enumerate(velocities):
            mujoco.mj_objectVelocity(sim.model, data, mujoco.mjtObj.mjOBJ_XBODY, body, row, 0)
        np.testing.assert_allclose(sim.body_pos_w[env], data.xpos, atol=1e-5)
        np.testing.assert_allclose(sim.body_quat_w[env], data.xquat, atol=1e-5)
        np.testing.assert_allclose(sim.body_ang_vel_w[env], velocities[:, :3], atol=1e-5)
        np.testing.assert_allclose(sim.body_lin_vel_w[env], velocities[:, 3:], atol=1e-5)


def test_starts_at_qpos0(create):
    sim = create(hopper(), 3)
    np.testing.assert_allclose(sim.qpos, np.tile(hopper().qpos0, (3, 1)))
    assert sim.qpos.dtype == torch.float32 and sim.qpos.device == sim.device
    assert not sim.qvel.any() and not sim.diverged.any()
    assert_fresh(sim)


def test_steps_as_mujoco_does(create):
    states = hopper_states(16)
    sim, (qpos, qvel) = run(create(hopper(), 16), states, 4), stepped(hopper(), states, 4)
    assert worst(sim.qpos, qpos).max() < 1e-6
    assert worst(sim.qvel, qvel).max() < 1e-4


@pytest.mark.parametrize(
    "extra",
    ["", '<sensor><accelerometer site="imu"/></sensor>'],
    ids=["no sensor", "with a sensor"],
)
def test_forces_are_those_of_the_last_physics_step(create, extra):
    xml = HOPPER.replace("<freejoint/>", '<freejoint/><site name="imu"/>') if extra else HOPPER
    model, states = (
        mujoco.MjModel.from_xml_string(xml.replace("</mujoco>", f"{extra}</mujoco>")),
        hopper_states(8),
    )
    sim, wrench = create(model, 8), np.zeros((model.nbody, 6))
    wrench[1] = [1, 2, -3, 0, 0.1, 0]
    sim.set_parameter(Parameter.EXTERNAL_WRENCH, wrench)
    run(sim, states, 3)
    assert sim.contact_force_w[..., 2].sum(1).median() > 1
    for env, data in enumerate(loaded(model, states)):
        data.xfrc_applied = wrench
        mujoco.mj_step(model, data, 2)
        mujoco.mj_forward(model, data)
        mujoco.mj_rnePostConstraint(model, data)
        np.testing.assert_allclose(
            sim.contact_force_w[env, 1:], (data.cfrc_ext[:, 3:] - wrench[:, :3])[1:], atol=5e-3
        )
        np.testing.assert_allclose(sim.motor_torque[env], data.actuator_force, atol=1e-4)
    assert not sim.contact_force_w[:, 0].any()


def test_an_equality_constraint_is_no_contact():
    held = '<equality><connect body1="trunk" anchor="0 0 0"/></equality></mujoco>'
    xml = HOPPER.replace("</mujoco>", held).replace('pos="0 0 0.16"', 'pos="0 0 1"')
    sim = physics.create("mujoco", mujoco.MjModel.from_xml_string(xml), 1)
    sim.step([0, 0], 20)
    assert sim.qpos[0, 2] > 0.99
    assert not sim.contact_force_w.any()


@pytest.mark.parametrize("convert", [np.array, torch.tensor, list])
@pytest.mark.parametrize("envs", [[1, 9], [i in (1, 9) for i in range(11)]], ids=["indices", "mask"])
def test_set_state_changes_only_the_chosen(create, envs, convert):
    sim, new = run(create(hopper(), 11), hopper_states(11), 2), hopper_states(2, seed=1)
    others = [i for i in range(11) if i not in (1, 9)]
    before = readings(sim, others)
    sim.set_state(convert(new.qpos.tolist()), convert(new.qvel.tolist()), convert(envs))
    assert torch.equal(readings(sim, others), before)
    assert np.array_equal(sim.qpos[[1, 9]], new.qpos) and np.array_equal(sim.qvel[[1, 9]], new.qvel)
    assert not sim.contact_force_w[[1, 9]].any() and not sim.motor_torque[[1, 9]].any()
    assert_fresh(sim)


@pytest.mark.parametrize("envs", [[], np.zeros(3, bool)])
def test_choosing_none_changes_nothing(create, envs):
    sim = run(create(hopper(), 3), hopper_states(3), 2)
    before = readings(sim)
    sim.reset(envs)
    sim.push(np.ones(8), envs)
    sim.set_parameter(Parameter.BODY_MASS, np.ones(4), envs)
    assert torch.equal(readings(sim), before)
    sim.step([0, 0])
    assert not sim.diverged.any()


def test_set_state_takes_its_own_views(create):
    sim = run(create(hopper(), 3), hopper_states(3), 2)
    before = sim.qpos.clone()
    sim.set_state(sim.qpos, sim.qvel, [2, 0, 1])
    assert torch.equal(sim.qpos[[2, 0, 1]], before)


def test_set_state_forgets_the_past(create):
    used, new = (create(hopper(), 4, 1, MOTORS) for _ in range(2))
    for sim in (used, new):
        sim.set_parameter(Parameter.DELAY, 0.012)
    run(used, hopper_states(4, seed=1), 7)
    assert torch.equal(readings(run(used, hopper_states(4), 5)), readings(run(new, hopper_states(4), 5)))


def test_views_stay_fresh(create):
    sim = create(hopper(), 4)
    qpos, body_pos = sim.qpos, sim.body_pos_w
    assert_fresh(run(sim, hopper_states(4), 3))
    assert torch.equal(qpos, sim.qpos) and torch.equal(body_pos, sim.body_pos_w)


def test_push(create):
    sim = run(create(hopper(), 4), hopper_states(4), 3)
    expected = sim.qvel.clone()
    expected[2] += torch.arange(8)
    sim.push(np.arange(8), [2])
    assert torch.equal(sim.qvel, expected)
    assert_fresh(sim)


def test_a_restored_snapshot_goes_on_bit_for_bit(create):
    states = hopper_states(9)
    first, second = randomize(create(hopper(), 9, 1, MOTORS)), create(hopper(), 9, 2, MOTORS)
    first.set_parameter(Parameter.BODY_INERTIA, first.nominal(Parameter.BODY_INERTIA))
    run(first, states, 2)
    snapshot, then = first.snapshot(), readings(first)
    first.step(-states.ctrl, 30)
    later = readings(first)
    for sim in (first, second):
        sim.restore(snapshot)
        assert torch.equal(readings(sim), then)
        sim.step(-states.ctrl, 30)
        assert torch.equal(readings(sim), later)


@pytest.mark.parametrize("source", ["lanes", "mujoco"])
def test_a_snapshot_moves_between_backends(create, source):
    states, second = hopper_states(16), create(hopper(), 16, 1, MOTORS)
    first = run(randomize(physics.create(source, hopper(), 16, 1, MOTORS), second), states, 2)
    second.restore(first.snapshot())
    for sim in (first, second):
        sim.step(-states.ctrl, 4)
    assert worst(second.qvel, first.qvel).max() < 1e-4


def test_results_depend_on_neither_neighbours_nor_threads(create):
    def result(count, threads):
        return readings(run(randomize(create(hopper(), count, threads, MOTORS)), hopper_states(count), 6))

    many = result(260, 1)
    assert torch.equal(result(260, 8), many)
    for count in (1, 17, 33):
        assert torch.equal(result(count, 8), many[:count])


def test_an_environment_ignores_its_neighbours_parameters(create):
    alone, among = create(hopper(), 8, 1, MOTORS), create(hopper(), 8, 1, MOTORS)
    among.step([0, 0])
    randomize(among)
    for parameter in Parameter:
        among.set_parameter(parameter, among.nominal(parameter), [0, 1, 2, 3])
    alone, among = (readings(run(sim, hopper_states(8), 40)) for sim in (alone, among))
    assert (alone == among).all(1).tolist() == [True] * 4 + [False] * 4


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", ["ctrl", "position", "quaternion", "angle", "qvel", "force"])
def test_a_bad_number_flags_one_environment(create, place, poison, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clean, sim = (create(hopper(), 9, 1, MOTORS) for _ in range(2))
    run(clean, hopper_states(9), 4)
    states, wrench = hopper_states(9), np.zeros((9, 4, 6))
    rows = {"ctrl": states.ctrl, "position": states.qpos, "quaternion": states.qpos[:, 4:]}
    rows |= {"angle": states.qpos[:, 7:], "qvel": states.qvel, "force": wrench[:, 2]}
    rows[place][3, 0] = poison
    sim.set_parameter(Parameter.EXTERNAL_WRENCH, wrench)
    run(sim, states, 4)
    assert sim.diverged.nonzero().flatten().tolist() == [3]
    assert torch.equal(readings(sim, ~sim.diverged), readings(clean, ~sim.diverged))
    assert readings(sim).isfinite().all()
    assert not list(tmp_path.iterdir())

    sim.set_parameter(Parameter.EXTERNAL_WRENCH, np.zeros((4, 6)))
    sim.step([0, 0], 4)
    assert sim.diverged[3] and readings(sim).isfinite().all()
    assert torch.equal(readings(run(sim, hopper_states(9), 4)), readings(clean))
    assert not sim.diverged.any()


def test_every_environment_may_fail_at_once(create):
    sim = create(hopper(), 2)
    sim.set_state(np.full(9, np.nan), np.zeros(8))
    sim.step([0, 0], 2)
    assert sim.diverged.all() and readings(sim).isfinite().all()


def test_each_blow_up_is_flagged(create, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log
    sim = create(hopper(), 3, 1)
    sim.set_parameter(Parameter.EXTERNAL_WRENCH, np.full((4, 6), 1e14), [1])
    for substeps in (1, 1, 4, 4):
        run(sim, hopper_states(3), substeps)
        assert sim.diverged.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda sim: sim.step(np.zeros((3, 5))), r"ctrl must have shape \(3, 2\)"),
        (lambda sim: sim.step(np.zeros((2, 2))), "ctrl must have shape"),
        (lambda sim: sim.step(np.zeros((3, 2)), 0), "substeps"),
        (lambda sim: sim.set_state(np.zeros((3, 8)), np.zeros((3, 8))), "qpos must have shape"),
        (lambda sim: sim.set_state(sim.qpos + 1, np.zeros((3, 9))), "qvel must have shape"),
        (lambda sim: sim.set_state(sim.qpos, sim.qvel, [0]), "qpos must have shape"),
        (lambda sim: sim.reset([3]), "envs must index 3"),
        (lambda sim: sim.reset([True, False]), "envs must index 3"),
        (lambda sim: sim.reset([0.5]), "envs must index 3"),
        (lambda sim: sim.push(np.zeros(3)), "qvel must have shape"),
        (lambda sim: sim.set_parameter("body_mas", np.ones(4)), "did you mean 'body_mass'"),
        (lambda sim: sim.set_parameter("body_mass", np.ones(3)), "body_mass must have shape"),
        (lambda sim: sim.set_parameter("body_mass", -np.ones(4)), "at least 0"),
        (lambda sim: sim.set_parameter("dof_damping", np.full(8, np.nan)), "at least 0"),
        (lambda sim: sim.set_parameter("motor_kp", [1, np.inf]), "below inf"),
        (lambda sim: sim.set_parameter("body_ipos", np.full((4, 3), np.nan)), "finite"),
        (lambda sim: sim.set_parameter("motor_delay", 0.004), "motor_delay must be"),
        (lambda sim: sim.restore(physics.create("mujoco", hopper(), 2).snapshot()), "another model or batch"),
        (lambda sim: sim.restore({}), "another model or batch"),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(create, mistake, message):
    sim = create(hopper(), 3, 1)
    before = sim.snapshot()
    with pytest.raises(UserError, match=message):
        mistake(sim)
    assert all(torch.equal(values, before[name]) for name, values in sim.snapshot().items())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"backend": "lane"}, "did you mean 'lanes'"),
        ({"num_envs": 0}, "number of environments"),
        ({"threads": 0}, "threads"),
        ({"model": mujoco.MjModel.from_xml_string("<mujoco/>")}, "no joints"),
        ({"motors": Motors(knee=1)}, "knee"),
        ({"motors": Motors(max_delay_s=-1)}, "delay"),
        ({"motors": Motors(no_load_speed=(1.0,))}, "each of the 2 actuators"),
    ],
)
def test_create_refuses(arguments, message):
    with pytest.raises(UserError, match=message):
        physics.create(**{"backend": "lanes", "model": hopper(), "num_envs": 1} | arguments)


def test_later_edits_of_the_model_have_no_effect(create):
    model = mujoco.MjModel.from_xml_string(HOPPER)
    sim = create(model, 2)
    model.opt.gravity[:], model.qpos0[2] = 0, 5
    sim.reset()
    sim.step([0, 0], 3)
    untouched = create(hopper(), 2)
    untouched.step([0, 0], 3)
    assert torch.equal(readings(sim), readings(untouched))


@pytest.mark.parametrize("friction", [1e-3, 0.03])
def test_slides_on_ice(create, friction):
    states, sim = hopper_states(8), create(hopper(), 8)
    states.ctrl[:] = 0
    sim.set_parameter(Parameter.FRICTION, np.full(4, friction))
    icy = mujoco.MjModel.from_xml_string(HOPPER.replace('friction="0.7"', f'friction="{friction}"'))
    qpos, qvel = stepped(icy, states, 100)
    run(sim, states, 100)
    assert not sim.diverged.any()
    assert sim.qvel[:, 0].min() > 0.4
    assert np.median(worst(sim.qpos, qpos)) < 1e-3
    assert np.median(worst(sim.qvel[:, :3], qvel[:, :3])) < 1e-2


def test_no_friction_gives_no_nan(create, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo blows up here, and writes a log
    sim = create(hopper(), 8)
    sim.set_parameter(Parameter.FRICTION, np.zeros(4))
    assert readings(run(sim, hopper_states(8), 100)).isfinite().all()


@pytest.mark.parametrize("angle", [3.1, 3.2, -4.5, 7, 100, -1000])
def test_angles_of_many_turns(create, angle):
    states = hopper_states(4)
    states.qpos[:, 2], states.qpos[:, 7] = 1, angle
    sim = create(hopper(), 4)
    sim.set_state(states.qpos, states.qvel)
    assert_fresh(sim)
    assert worst(run(sim, states, 4).qvel, stepped(hopper(), states, 4)[1]).max() < 1e-4
