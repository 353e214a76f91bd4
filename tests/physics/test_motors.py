"""The motor model against closed forms."""

import mujoco
import numpy as np
import pytest

from footwork import physics
from footwork.physics import Motors, Parameter
from tests.physics.models import hopper, hopper_states, run, worst

STEP_S, INERTIA = 0.005, 0.5
MOTORS = Motors(no_load_speed=(20.0, 20.0), knee=0.25, max_delay_s=0.02)
WHEEL = '<body><joint name="{}"/><inertial pos="0 0 0" mass="1" diaginertia="0.5 0.5 0.5"/></body>'
WHEELS = mujoco.MjModel.from_xml_string(f"""
<mujoco>
  <option timestep="{STEP_S}" integrator="implicitfast"/>
  <worldbody>{WHEEL.format("a")}{WHEEL.format("b")}</worldbody>
  <actuator>
    <motor joint="a" forcerange="-6 10"/>
    <position joint="b" gear="-2" kp="4" kv="0.5" forcerange="-6 10"/>
  </actuator>
</mujoco>
""")


@pytest.mark.parametrize("strength", [1, 0.7])
@pytest.mark.parametrize(("ctrl", "at_rest"), [(1e3, 10), (-1e3, -6)])
def test_torque_falls_with_speed_but_brakes_in_full(create, ctrl, at_rest, strength):
    speeds = np.linspace(-30, 30, 25)
    sim = create(WHEELS, 25, 1, MOTORS)
    sim.set_parameter(Parameter.STRENGTH, [strength] * 2)
    sim.set_state([0, 0], speeds[:, None] / [1, -2])
    sim.step([ctrl, ctrl])
    expected = strength * at_rest * np.interp(speeds * np.sign(ctrl), [5, 20], [1, 0])
    np.testing.assert_allclose(sim.motor_torque, np.stack([expected] * 2, 1), atol=1e-5)


def test_a_wheel_nears_its_no_load_speed_geometrically(create):
    sim = create(WHEELS, 1, 1, MOTORS)
    sim.set_state([0, 0], [5, 0])
    sim.step([1e3, 0], 200)
    assert sim.qvel[0, 0] == pytest.approx(20 - 15 * (1 - STEP_S * 10 / 15 / INERTIA) ** 200, rel=1e-5)


@pytest.mark.parametrize("substeps", [1, 3, 6])
def test_a_delay_is_whole_physics_steps(create, substeps):
    delays_s = [0, 0.002, 0.0025, 0.003, 0.005, 0.0075, 0.01, 0.0125, 0.016, 0.0175, 0.02]
    late = np.array([0, 0, 1, 1, 1, 2, 2, 3, 3, 4, 4])
    sim = create(WHEELS, len(late), 1, MOTORS)
    sim.set_parameter(Parameter.DELAY, delays_s)
    for _ in range(6 // substeps):
        sim.step([2, 0], substeps)
    np.testing.assert_allclose(sim.qvel[:, 0], (6 - late) * STEP_S * 2 / INERTIA, rtol=1e-5)
    sim.step([-1, 0], 2)
    assert sim.motor_torque[:, 0].tolist() == np.where(late < 2, -1, 2).tolist()


def test_a_delayed_motor_holds_the_pose_that_it_started_in(create):
    sim = create(WHEELS, 1, 1, MOTORS)
    sim.set_parameter(Parameter.DELAY, 0.02)
    sim.set_state([0.5, 0.5], [0, 0])
    sim.step([3, 3], 4)
    assert not sim.qvel.any()
    sim.step([3, 3])
    assert sim.motor_torque.tolist() == [[3, 10]]


def test_is_the_same_on_both_backends():
    motors, states = Motors(no_load_speed=(10.0, 3.0), max_delay_s=0.012), hopper_states(32)
    sims = [physics.create(backend, hopper(), 32, 1, motors) for backend in ("lanes", "mujoco")]
    sims.append(physics.create("mujoco", hopper(), 32, 1))
    for sim in sims:
        sim.set_parameter(Parameter.DELAY, np.linspace(0, sim.motors.max_delay_s, 32))
        run(sim, states, 4)
        for sign in (5, -5, 5):
            sim.step(sign * states.ctrl, 6)
    lanes, reference, plain = (sim.qvel for sim in sims)
    assert np.median(worst(lanes, reference)) < 1e-4
    assert np.median(worst(plain, reference)) > 0.1


def test_rk4_samples_the_motor_model_once_a_step_on_both_backends():
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><option timestep="0.05" integrator="RK4"/><worldbody>{WHEEL.format("a")}</worldbody>'
        '<actuator><position joint="a" gear="-2" kp="4" kv="0.5" forcerange="-2 3"/></actuator></mujoco>'
    )
    rng = np.random.default_rng(0)
    motors = Motors(no_load_speed=(6.0,), backlash=0.5, max_delay_s=0.1)
    sims = [physics.create(backend, model, 32, 1, motors) for backend in ("lanes", "mujoco")]
    qvel, controls = rng.uniform(-2, 2, (32, 1)), rng.uniform(-1, 1, (3, 32, 1))
    for sim in sims:
        sim.set_parameter(Parameter.DELAY, np.arange(32) % 3 * 0.05)
        sim.set_state([0], qvel)
        for ctrl in controls:
            sim.step(ctrl, 2)
    for name in ("qpos", "qvel", "motor_torque"):
        np.testing.assert_allclose(*(getattr(sim, name) for sim in sims), atol=1e-4)


def test_a_servo_rounds_its_goal_and_does_not_pull_within_its_play(create):
    model = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody>{WHEEL.format('a')}</worldbody>"
        '<actuator><position joint="a" kp="4"/></actuator></mujoco>'
    )
    sim = create(model, 5, 1, Motors(backlash=0.3, tick=0.1))
    sim.set_state([1.0], [0.0])
    sim.step([[0.47], [0.87], [1.0], [1.14], [1.26]])
    np.testing.assert_allclose(sim.motor_torque[:, 0], 4 * np.array([-0.35, 0, 0, 0, 0.15]), atol=1e-5)


MIXED = mujoco.MjModel.from_xml_string(f"""
<mujoco>
  <option timestep="{STEP_S}" integrator="implicitfast"/>
  <worldbody>{WHEEL.format("a")}{WHEEL.format("b")}</worldbody>
  <actuator>
    <velocity joint="a" gear="2" kv="0.5" forcerange="-6 10"/>
    <position joint="b" kp="4" kv="0.5" forcerange="-6 10"/>
  </actuator>
</mujoco>
""")
GEARED = Motors(no_load_speed=(20.0, 20.0), knee=0.25, max_delay_s=0.02, backlash=0.2)


def test_kd_is_the_gain_of_a_velocity_actuator_which_has_no_kp_and_no_play(create):
    sim = create(MIXED, 4, 1, GEARED)
    assert sim.nominal(Parameter.KP).tolist() == [0, 4]
    sim.set_parameter(Parameter.KD, [1.5, 1.5], [1])
    sim.set_parameter(Parameter.KP, [9, 9], [2])
    sim.set_parameter(Parameter.STRENGTH, [0.5, 0.5], [3])
    sim.set_state([7, 0], [1, 1])
    sim.step([5, 1])
    expected = [[0.5 * 3, 4 * 0.9 - 0.5], [1.5 * 3, 4 * 0.9 - 1.5], [0.5 * 3, 9 * 0.9 - 0.5], [0.75, 1.55]]
    np.testing.assert_allclose(sim.motor_torque, expected, rtol=1e-5)


def test_a_speed_target_is_delayed_and_held_to_the_torque_speed_curve(create):
    sim = create(MIXED, 1, 1, GEARED)
    sim.set_parameter(Parameter.DELAY, 0.01)
    sim.set_state([7, 0], [0, 0])
    sim.step([1e3, 0], 2)
    assert not sim.qvel.any()
    sim.set_parameter(Parameter.DELAY, 0.0)
    sim.set_state([7, 0], [6.25, 0])
    sim.step([1e3, 0])
    assert sim.motor_torque[0, 0] == pytest.approx(10 * (20 - 12.5) / 15)


@pytest.mark.parametrize("integrator", ["implicitfast", "RK4"])
def test_a_wheel_that_has_made_many_turns_and_a_ball_that_is_far_away_keep_moving(create, integrator):
    if create.args[0] in ("warp", "isaaclab"):
        pytest.skip("MuJoCo Warp integrates in plain float32, as docs/physics.md says")
    ball = '<body><freejoint/><geom size="0.1"/></body>'
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><option gravity="0 0 0" integrator="{integrator}"/>'
        f"<worldbody>{WHEEL.format('a')}{ball}</worldbody></mujoco>"
    )
    sim, start = create(model, 1, 1), ([5000, 1000, 0, 0, 1, 0, 0, 0], [0.1, 0.01, 0, 0, 0, 0, 0])
    sim.set_state(*start)
    for _ in range(101):
        sim.step([])
    snapshot = sim.snapshot()
    sim.step([], 399)
    end = sim.qpos.clone()
    assert abs(end[0, 0].item() - 5000.1) < 5e-4 and abs(end[0, 1].item() - 1000.01) < 6e-5  # one last bit
    sim.restore(snapshot)
    sim.step([], 399)
    assert sim.qpos.equal(end)


def test_a_very_stiff_speed_loop_is_as_exact_as_a_soft_one(create):
    """Its explicit acceleration is 10,000 times the implicit one."""
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><option timestep="{STEP_S}" integrator="implicitfast"/><worldbody>{WHEEL.format("a")}'
        '</worldbody><actuator><velocity joint="a" kv="1e6"/></actuator></mujoco>'
    )
    sim, targets = create(model, 16, 1), np.linspace(1, 20, 16)[:, None]
    sim.step(targets)
    np.testing.assert_allclose(sim.qvel, targets * 1e4 / (1 + 1e4), rtol=1e-6)
