from dataclasses import replace

import numpy as np
import pytest
import torch

from footwork.errors import UserError
from footwork.robots import Joint
from footwork.tasks import observations
from footwork.tasks.controller import Actions, Observation, Sensors
from footwork.tasks.sensing import Sensor
from tests.tasks.toys import BACKENDS, CRAWLER, DT, crawl, make_env, scene, standing


def readings(joint_pos):
    quat, zeros = torch.tensor([[1.0, 0, 0, 0]]), torch.zeros(1, 3)
    return Sensors(torch.tensor([joint_pos]), zeros, quat, zeros, torch.zeros(1, 0))


def targets(task, joint_pos, actions):
    controller, sensors = task.controller, readings(joint_pos)
    memory, found = controller.start(sensors), []
    for action in actions:
        target, memory = controller.act(torch.tensor([action]), controller.observe(sensors, memory)[1])
        found.append(target[0].tolist())
    return np.array(found)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("order", [("wag", "right_hip", "left_hip"), ("right_hip", "left_hip", "wag")])
def test_a_one_hot_action_drives_the_joint_named_at_that_place(backend, order):
    robot = replace(CRAWLER, joints={name: Joint(0.0, 30, 0.4) for name in order})
    spec = scene(robot)
    spec.option.gravity, spec.geom("ground").pos = [0, 0, 0], [0, 0, -5]
    env = make_env(crawl(robot, model=spec.compile(), start=standing), 3, backend)
    for _ in range(30):
        step = env.step(torch.eye(3))
    angles = env.sim.qpos[:, [env.task.model.joint(name).qposadr[0] for name in order]]
    np.testing.assert_allclose(angles, 0.4 * np.eye(3), atol=0.03)
    assert torch.equal(step.observations.actor[:, :3], angles)


def test_history_is_whole_frames_newest_first_and_starts_again_at_a_reset():
    task = crawl(
        sensors={"count": Sensor(lambda world: world.episode_steps[:, None] + 1, "steps")},
        actor={
            "ones": observations.reading("count"),
            "tens": Observation(lambda sensors, _: 10 * sensors.others["count"]),
        },
        history=3,
        episode_s=3 * DT,
    )
    env = make_env(task, 1)
    assert env.observations.actor.tolist() == [[1, 10, 1, 10, 1, 10]]
    steps = [env.step(torch.zeros(1, 3)) for _ in range(4)]
    assert [step.observations.actor[0].tolist() for step in steps] == [
        [2, 20, 1, 10, 1, 10],
        [3, 30, 2, 20, 1, 10],
        [1, 10, 1, 10, 1, 10],
        [2, 20, 1, 10, 1, 10],
    ]
    assert steps[2].final.actor.tolist() == [[4, 40, 3, 30, 2, 20]]
    assert steps[2].final.critic.tolist() == [[4, 40, 3]]


def test_actions_are_clipped_then_scaled_then_held_within_the_joint_limits():
    joints = {"wag": Joint(0.2, 30, 0.0), "right_hip": Joint(0.1, 30, 0.5), "left_hip": Joint(0.7, 30, 0.5)}
    found = targets(crawl(replace(CRAWLER, joints=joints)), [0.0, 0, 0], [[5.0, 1], [-0.5, -9]])
    np.testing.assert_allclose(found, [[0.2, 0.6, 1.0], [0.2, -0.15, 0.2]], atol=1e-6)


def test_relative_actions_start_from_the_first_reading_and_do_not_wind_up():
    moves = [[1.0, 1, 0], [1, 1, 0], [0, -1, 0]]
    found = targets(crawl(actions=Actions(relative=True)), [-0.2, 0.4, 0.3], moves)
    np.testing.assert_allclose(found, [[0.1, 0.9, 0.3], [0.4, 1.0, 0.3], [0.4, 0.5, 0.3]], atol=1e-6)


def test_targets_change_no_faster_than_the_limit():
    found = targets(crawl(actions=Actions(max_speed=10.0)), [0.0, 0.6, 0.1], [[1.0, -1, 0]] * 2)
    np.testing.assert_allclose(found, [[0.2, 0.4, 0.1], [0.3, 0.2, 0.1]], atol=1e-6)


def test_the_gait_phase_wraps():
    env = make_env(crawl(actor={"phase": Observation(lambda _, memory: memory.phase)}, gait_hz=15.0), 1)
    phases = [env.step(torch.zeros(1, 3)).observations.actor.item() for _ in range(4)]
    assert phases == pytest.approx([0.3, 0.6, 0.9, 0.2], abs=1e-6)


def test_an_unknown_joint_is_named():
    with pytest.raises(UserError, match="did you mean 'wag'"):
        observations.joint_vel(CRAWLER, ["wig"])
