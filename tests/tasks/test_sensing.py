from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch

from footwork.tasks import randomization as dr
from footwork.tasks.sensing import Sensor
from tests.tasks.toys import BACKENDS, CRAWLER, DT, actions, crawl, make_env, rollout, scene, standing


@pytest.mark.parametrize("delays_s", [(0.0,), (0.005,), (0.02,), (0.047,), (0.06,), (0.015, 0.03)])
def test_a_late_reading_is_interpolated_between_steps_and_never_from_the_last_episode(delays_s):
    task = crawl(
        sensors={"square": Sensor(lambda world: world.episode_steps[:, None] ** 2 + 1, "")},
        randomizers={str(s): dr.SensorDelay((s, s)) for s in delays_s},
        episode_s=6 * DT,
    )
    env, read = make_env(task, 1), []
    for action in actions(env, 12):
        read.append(env.sensors.others["square"].item())
        env.step(action)
    steps = np.arange(6)
    expected = np.interp(steps - sum(delays_s) / DT, steps, steps**2 + 1)
    np.testing.assert_allclose(read, np.tile(expected, 2), rtol=1e-5)


def gyro_errors(**sizes):
    """(steps, environments, 3) over two episodes of two steps."""
    env = make_env(
        crawl(randomizers={"e": dr.SensorError("imu_gyro", **sizes)}, episode_s=2 * DT), 1000, "lanes"
    )
    errors = []
    for action in actions(env, 4):
        errors.append(env.sensors.imu_gyro - env.world.base_ang_vel_b)
        assert torch.equal(env.sensors.joint_vel, env.world.joint_vel)
        env.step(action)
    return torch.stack(errors).numpy()


def assert_uniform(values, half_width):
    shares = np.linspace(0, 1, 11)
    np.testing.assert_allclose(
        np.quantile(values, shares), half_width * (2 * shares - 1), atol=half_width / 20
    )


def test_noise_is_uniform_and_new_at_each_step_and_on_each_axis():
    errors = gyro_errors(noise=0.2)
    assert_uniform(errors, 0.2)
    np.testing.assert_allclose(np.corrcoef(errors.transpose(0, 2, 1).reshape(12, -1)), np.eye(12), atol=0.12)


def test_a_bias_is_uniform_and_lasts_one_episode():
    errors = gyro_errors(bias=0.2)
    assert_uniform(errors[::2], 0.2)
    np.testing.assert_allclose(errors[::2], errors[1::2], atol=1e-5)
    assert abs(np.corrcoef(errors[0].ravel(), errors[2].ravel())[0, 1]) < 0.1


def test_an_orientation_error_is_a_rotation_of_that_size():
    env = make_env(crawl(randomizers={"e": dr.SensorError("imu_quat", bias=0.05)}), 1000, "lanes")
    rollout(env, 3)
    turns = np.zeros((1000, 3))
    for turn, read, true in zip(turns, env.sensors.imu_quat.double(), env.world.base_quat_w.double()):
        mujoco.mju_subQuat(turn, read.tolist(), true.tolist())
    assert_uniform(turns, 0.05)
    np.testing.assert_allclose(env.sensors.imu_quat.norm(dim=1), 1, atol=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_encoder_offset_moves_the_joint_where_a_bias_only_moves_the_reading(backend):
    spec = scene()
    spec.option.gravity, spec.geom("ground").pos = [0, 0, 0], [0, 0, -5]
    for joint in spec.joints:
        joint.frictionloss = 0

    def settled(error):
        env = make_env(crawl(model=spec.compile(), start=standing, randomizers={"e": error}), 4, backend)
        for _ in range(40):
            env.step(torch.zeros(4, 3))
        target = CRAWLER.default_joint_pos
        return np.abs(env.sensors.joint_pos.numpy() - target), np.abs(env.world.joint_pos.numpy() - target)

    read, true = settled(dr.EncoderOffset(0.2))
    assert read.max() < 1e-3 and 0.1 < true.max() < 0.2
    read, true = settled(dr.SensorError("joint_pos", bias=0.2))
    assert true.max() < 1e-3 and 0.1 < read.max() < 0.2


@pytest.mark.parametrize("body", ["trunk", "tail"])
def test_the_imu_reads_as_mujocos_own_sensors_on_its_body(body):
    env = make_env(crawl(replace(CRAWLER, imu_body=body)), 1)
    rollout(env, 5)
    spec = scene()
    spec.body(body).add_site(name="imu")
    for kind in (mujoco.mjtSensor.mjSENS_FRAMEQUAT, mujoco.mjtSensor.mjSENS_GYRO):
        spec.add_sensor(type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="imu")
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos, data.qvel = env.sim.qpos[0], env.sim.qvel[0]
    mujoco.mj_forward(model, data)
    read = torch.cat([env.sensors.imu_quat[0], env.sensors.imu_gyro[0]])
    np.testing.assert_allclose(read, data.sensordata, atol=1e-5)
