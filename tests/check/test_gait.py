"""The gait metrics, against closed forms and plain MuJoCo."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import footwork
from footwork import PolicyFile, robots
from footwork.formats.locating import find_policy
from footwork.sim2real.check.plant import load
from footwork.sim2real.gait.meter import GaitMeter, Samples
from footwork.sim2real.gait.soles import Soles
from footwork.tasks import registry
from footwork.tasks.scenario import Conditions, Stand
from tests.check.files import affine_policy, shipped_info

GO2 = robots.load("go2")
DT = 0.002


def one_foot(geom, floor='<geom type="plane" size="0 0 1"/>'):
    mesh = '<asset><mesh name="wedge" vertex="0 0 0 .2 0 0 0 .1 0 .05 .02 .07"/></asset>'
    body = f'<body pos="0 0 1"><freejoint/><geom name="sole" pos=".01 .02 -.03" {geom}/></body>'
    return mujoco.MjModel.from_xml_string(f"<mujoco>{mesh}<worldbody>{floor}{body}</worldbody></mujoco>")


@pytest.mark.parametrize(
    "geom",
    [
        'size=".03"',
        'type="capsule" size=".02 .1" euler="0 80 0"',
        'type="box" size=".1 .04 .01" euler="0 0 20"',
        'type="cylinder" size=".05 .01"',
        'type="ellipsoid" size=".03 .025 .02"',
        'type="mesh" mesh="wedge"',
    ],
)
def test_a_soles_clearance_is_mujocos_distance(geom):
    model = one_foot(geom)
    data, soles = mujoco.MjData(model), Soles(model, [1])
    for quat in Rotation.random(10, random_state=0).as_quat():
        data.qpos[3:] = quat
        mujoco.mj_forward(model, data)
        clearance = soles.clearance(data.xpos[1:] + soles.lowest(data.xquat[1:]))
        assert clearance[0] == pytest.approx(mujoco.mj_geomDistance(model, data, 0, 1, 2, None), abs=1e-3)


def blank(steps):
    sizes = [(2,), (2,), (3,), (3,), (1, 3), (1, 4), (1, 3), (1, 3), (1, 3)]
    samples = Samples(*(np.zeros((steps, 1, *size)) for size in sizes))
    samples.foot_quat_w[..., 0] = 1
    return samples


def measured(samples, soles, resting=False):
    meter = GaitMeter([10.0, 2.0], [30.0, 5.0], soles, np.array([50.0]))
    for start in range(0, len(samples.joint_vel), 7):
        meter.add(Samples(*(x[start : start + 7] for x in samples)), np.array([True]), np.array([resting]))
    return {name: x[0] for name, x in meter.metrics(np.arange(1)).items()}


def test_joint_metrics_of_sine_waves():
    samples, wave = blank(2000), np.sin(2 * np.pi * np.arange(2000) * DT)
    samples.joint_vel[:, 0], samples.joint_torque[:, 0] = np.outer(wave, [4, 1]), np.outer(wave, [24, -2])
    samples.joint_vel[0, 0, 1] = -3.0  # one stumble
    samples.base_lin_vel_w[:], samples.base_ang_vel_w[:, 0, 1] = (0.3, 0.4, 9.0), 0.2 * wave
    found = measured(samples, Soles(one_foot('size=".03"'), [1]), resting=True)
    expected = {"joint_speed_fraction": 0.5, "peak_joint_speed_fraction": 1.5, "joint_torque_fraction": 0.8}
    expected |= {"power_w": 49.0, "cost_of_transport": 49 / (50 * 0.5), "rest_ang_vel_rad_s": 0.2 / 2**0.5}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    assert np.isnan(found["touchdown_speed_m_s"]) and "foot_slip_m_s" not in measured(samples, None)


@pytest.mark.parametrize(("spin", "slip"), [(0.0, 0.3), (10.0, 0.0)])
def test_a_ball_that_rolls_does_not_slip(spin, slip):
    model = one_foot('size=".03"')
    model.geom_pos[1], model.geom_sameframe[1], samples = 0, 0, blank(20)
    samples.foot_lin_vel_w[..., 0], samples.foot_ang_vel_w[..., 1] = 0.3, spin
    samples.foot_force_w[:10, ..., 2], samples.foot_lin_vel_w[10:] = 40.0, 5.0  # then it swings
    found = measured(samples, Soles(model, [1]))
    assert (found["foot_slip_m_s"], found["peak_foot_force_n"]) == pytest.approx((slip, 40.0), abs=1e-6)


def test_a_landing_on_a_box_has_the_speed_before_the_force():
    samples = blank(20)
    samples.foot_lin_vel_w[:7, ..., 2], samples.foot_force_w[7:, ..., 2] = -0.8, 90.0
    soles = Soles(one_foot('size=".03"', '<geom type="box" size="1 1 1"/>'), [1])
    assert measured(samples, soles)["touchdown_speed_m_s"] == pytest.approx(0.8)


@pytest.fixture
def statue(tmp_path):
    info = shipped_info("go2-walk")
    return affine_policy(tmp_path / "statue.onnx", info, info.default_joint_pos)


@pytest.mark.parametrize("robot", [GO2, None])
def test_a_dropped_robot_lands_at_the_speed_of_its_fall_and_then_bears_its_weight(statue, robot):
    policy = PolicyFile(statue)
    scene = load(GO2.mjcf, policy.info, floating=True, robot=robot)
    plant, qpos = scene.plant(policy, Conditions(), scene.base), Stand(scene, policy.info).qpos
    qpos[2] += 0.1
    plant.start(qpos, np.random.default_rng(0))
    with plant.measuring() as landing:
        for _ in range(9):
            plant.tick()
    assert len(scene.soles.feet) == 4
    assert landing["touchdown_speed_m_s"] == pytest.approx((2 * 9.81 * 0.1) ** 0.5, rel=0.04)
    for _ in range(60):
        plant.tick()
    with plant.measuring() as standing:
        plant.tick()
    mujoco.mj_rnePostConstraint(plant.model, plant.data)
    forces_n = np.linalg.norm(plant.data.cfrc_ext[:, 3:], axis=1)
    assert standing["peak_foot_force_n"] == pytest.approx(forces_n.max(), rel=0.02)
    assert "cost_of_transport" not in standing


def test_eval_sees_a_landing_between_two_control_steps(statue):
    def start(world, ids):
        qpos = world.tensor(GO2.default_qpos).repeat(len(ids), 1)
        qpos[:, 2] += 0.2
        return qpos, torch.zeros(len(ids), 18)

    walk = registry.make("go2-walk")
    task = replace(walk, start=start, randomizers={}, terminations={}, episode_s=0.24)
    task = replace(task, metrics={"power_w": lambda world: torch.full((world.num_envs,), 7.0)})
    metrics = footwork.evaluate(statue, task=task, episodes=1, backend="mujoco").metrics
    assert metrics["touchdown_speed_m_s"].mean == pytest.approx((2 * 9.81 * 0.2) ** 0.5, rel=0.03)
    assert metrics["power_w"].mean == pytest.approx(7.0)  # the task's own


@pytest.mark.slow
def test_a_robot_that_stands_is_off_by_its_whole_command_and_at_rest_without_one(statue):
    task = replace(registry.make("go2-walk"), randomizers={}, terminations={}, episode_s=2.2)
    moving, still = (
        footwork.evaluate(statue, task=task, episodes=1, backend="mujoco", command=(0, x, 0)).metrics
        for x in (0.55, 0)
    )
    assert moving["tracking_error_0.5_to_1.0_m_s"].mean == pytest.approx(0.55, abs=0.03)
    assert not {"tracking_error_0.0_to_0.5_m_s", "rest_ang_vel_rad_s"} & moving.keys()
    assert still["rest_ang_vel_rad_s"].mean < 0.1


def test_measuring_and_branching_change_nothing():
    policy = PolicyFile(find_policy("go2-walk"))
    scene, command = load(GO2.mjcf, policy.info, floating=True), np.array([0.5, 0, 0])
    plant = scene.plant(policy, Conditions(delay=30.0, noise=1.0), scene.base)
    Stand(scene, policy.info).start(plant, np.random.default_rng(0))
    for _ in range(5):
        plant.tick(command=command)
    twin = plant.branch()
    with twin.measuring():
        for _ in range(5):
            twin.tick(command=command)
    for _ in range(5):
        plant.tick(command=command)
    np.testing.assert_array_equal(twin.data.qpos, plant.data.qpos)
