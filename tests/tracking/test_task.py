"""The clock, the errors and the starts."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.runtime.policy_runner import Playlist
from footwork.tasks.controller import Sensors
from footwork.tasks.env import Env
from footwork.tasks.tracking import reference
from footwork.tasks.tracking.clips import blended
from footwork.tasks.tracking.player import between
from footwork.tasks.tracking.posing import turned
from footwork.tasks.tracking.settings import TrackSettings
from footwork.tasks.tracking.tables import cleared
from footwork.tasks.tracking.tables import resting as on_floor
from footwork.tasks.tracking.track import track
from tests.tracking.motions import DT, ELBOWS, G1, bending, task_of, two_clips


def at_rest(yaw, command):
    qpos = torch.tensor(turned(G1.default_qpos, yaw), dtype=torch.float32)[None]
    return Sensors(qpos[:, 7:], 0 * qpos[:, 7:], qpos[:, 3:7], torch.zeros(1, 3), torch.tensor([[command]]))


def played(task, yaws, commands):
    """Observations, joint targets with no action, and the rows of the tables."""
    controller, steps = task.controller, []
    memory = controller.start(at_rest(0.0, 0.0))
    for yaw, command in zip(yaws, commands):
        observation, seen = controller.observe(at_rest(yaw, float(command)), memory)
        target, memory = controller.act(torch.zeros(1, controller.action_size), seen)
        steps.append((observation[0], target[0], seen.phase[0, 0]))
    return [torch.stack(x).numpy() for x in zip(*steps)]


def test_between_is_the_rotation_from_one_quaternion_to_the_other():
    a, b = Rotation.random(20, 0), Rotation.random(20, 1)
    result = between(*(torch.tensor(np.roll(x.as_quat(), 1, 1), dtype=torch.float32) for x in (a, b)))
    assert (Rotation.from_quat(np.roll(result.numpy(), -1, 1)).inv() * a.inv() * b).magnitude().max() < 1e-5


def test_a_command_plays_its_clip_once_and_to_the_end():
    task = two_clips()
    one, two = (clip.steps for clip in task.clips)
    commands = [0] * 3 + [2] * 5 + [1] * (two + one + 5) + [0, 1, 1]
    _, targets, frames = played(task, [0.0] * len(commands), commands)
    assert frames.tolist() == [0] * 3 + [*range(one + 1, one + two + 1), *range(1, one + 1)] + [0] * 11 + [
        1,
        2,
    ]
    bent = (G1.default_joint_pos - targets)[:, np.array(ELBOWS) - 7]
    assert bent[: 3 + two].max(0) - bent[0] == pytest.approx([0, 0.29], abs=0.04)
    assert bent[3 + two :].max(0) - bent[0] == pytest.approx([0.19, 0], abs=0.04)


def test_the_runtime_knows_when_a_clip_is_playing():
    task, random = two_clips(), np.random.default_rng(0)
    commands = np.repeat(random.uniform(0, 2, 14), random.integers(1, 70, 14))
    playlist = Playlist(PolicyInfo.model_construct(clips=task.clips))
    playing = [playlist.step([command]) for command in commands]
    assert playing == (played(task, 0 * commands, commands)[2] > 0).tolist() and 0.3 < np.mean(playing) < 0.95


def test_the_clip_takes_the_heading_that_the_robot_has_when_it_starts():
    task, commands = two_clips(), [0, 0, 1, 1, 1]
    straight = played(task, [0, 0, 0, 0, 0], commands)[0]
    assert played(task, [1, -2, 3.1, 3.1, 3.1 - 2 * np.pi], commands)[0] == pytest.approx(straight, abs=1e-5)
    turned_away = played(task, [0, 0, 3.1, 3.1, 3.3], commands)[0]
    assert (turned_away - straight)[-1, :3] == pytest.approx([0, 0, 0.2], abs=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_robot_that_turns_too_far_takes_the_clip_round_with_it(sign):
    yaws = 3.0 + sign * np.r_[np.linspace(0, 2, 21), np.linspace(2, 1.6, 5)]
    errors = sign * played(two_clips(), yaws, [1] * len(yaws))[0][:, 2]
    assert errors[[3, 10, 20, -1]] == pytest.approx([0.3, 0.4, 0.4, 0], abs=0.01)


def test_the_clip_turns_about_the_robot_and_not_about_where_it_began():
    gliding = bending(0, 60)
    gliding[:, 0] += 0.05 * np.arange(60)
    task = task_of(gliding, randomization={"enabled": False}, sampling={"standing_fraction": 0})
    env = Env(task, 8, backend="mujoco", threads=1, training=True)
    before = task.ghost(env.world)
    env.world.memory.phase[:, 2:] = torch.tensor([0.6, 0, 0, 0.8])
    after = task.ghost(env.world)
    assert (after - before)[:, :2].abs().max() < 1e-5 and (after - before)[:, 3:7].abs().max() > 0.5
    assert before[:, :2].norm(dim=1).max() > 2


def test_errors_are_measured_from_the_clip_as_it_was_aligned():
    task = task_of(bending(0), randomization={"enabled": False})
    env = Env(task, 1, backend="mujoco", threads=1)
    start = turned(G1.default_qpos, 2.0) + np.r_[3.0, -4.0, [0] * 34]
    env.start_from(torch.tensor(start, dtype=torch.float32)[None], torch.zeros(1, 0))
    env.step(torch.zeros(1, env.spaces.action))
    assert task.ghost(env.world)[0].numpy() == pytest.approx(start, abs=2e-3)

    def figures(qpos):
        env.sim.set_state(qpos, np.zeros(35))
        env.world.refresh()
        return [term(env.world).item() for term in task.metrics.values()] + [
            task.terminations["lost"](env.world).item()
        ]

    assert figures(start + np.r_[0.3, 0.4, [0] * 34]) == pytest.approx([0, 0.5, 0, False], abs=2e-3)
    assert figures(start - np.r_[0, 0, 0.28, [0] * 33]) == pytest.approx([0, 0, 0, True], abs=2e-3)
    bent = start.copy()
    bent[ELBOWS[0]] += np.pi / 3  # the wrist, 0.184 m from the elbow, is one of 13 links
    assert figures(bent) == pytest.approx([0.184 / 13, 0, 0, False], abs=1e-3)


def test_each_tracking_reward_is_a_half_at_its_width():
    task = task_of(bending(0), randomization={"enabled": False})
    env = Env(task, 1, backend="mujoco", threads=1)
    env.start_from(torch.tensor(G1.default_qpos, dtype=torch.float32)[None], torch.zeros(1, 0))
    env.step(torch.zeros(1, env.spaces.action))

    def paid(name, column=0, moved=0.0, speed=0.0):
        qpos, qvel = G1.default_qpos + moved * np.eye(36)[column], speed * np.eye(35)[column]
        qpos[3:7] /= np.linalg.norm(qpos[3:7])
        env.sim.set_state(qpos, qvel)
        env.world.refresh()
        return task.rewards[f"track_{name}"].term(env.world).item()

    assert paid("body_pos", 0, moved=0.15) == pytest.approx(1, abs=0.02)
    halves = [
        paid("root_pos", 1, moved=0.15),
        paid("feet_pos", 2, moved=0.06 / 3**0.5),
        paid("root_orientation", 4, moved=0.075),
        paid("root_lin_vel", 1, speed=0.3),
        paid("root_ang_vel", 5, speed=1.0),
        paid("joint_pos", 7, moved=0.12 * 29**0.5),  # one of 29 corrected joints
        paid("body_pos", ELBOWS[0], moved=2 * np.arcsin(0.06 * 13**0.5 / 2 / 0.184)),  # one of 13 links
    ]
    assert halves == pytest.approx([0.5] * 7, abs=0.02)


def test_training_starts_on_the_clip_and_most_often_before_where_it_failed(monkeypatch):
    task = two_clips()
    monkeypatch.setattr(reference, "POOL_STEPS", 1)
    env = Env(task, 400, backend="mujoco", threads=1, training=True)
    world, one = env.world, task.clips[0].steps
    frames = world.memory.phase[:, 0]
    assert (frames > one).float().mean() == pytest.approx(0.48, abs=0.1)
    assert torch.equal(world.command[frames > 0, 0], 1.0 + (frames[frames > 0] > one))
    assert (
        task.metrics["body_error"](world).max() < 0.05 and task.metrics["position_error"](world).max() < 1e-4
    )

    early = (frames > 0) & (frames < 25)
    env.sim.set_state(env.sim.qpos[early] + torch.eye(36)[2], env.sim.qvel[early], early)
    assert torch.equal(env.step(torch.zeros(400, env.spaces.action)).terminated, early)
    resumed = Env(task, 400, backend="mujoco", threads=1, training=True, seed=1)
    resumed.load_state_dict(env.state_dict())
    resumed.reset()
    frames = resumed.world.memory.phase[:, 0]
    assert ((frames > 0) & (frames < 25)).float().mean() > 0.3 > 1.5 * early.float().mean()


def test_arms_are_moved_out_of_the_legs_and_off_the_floor_unless_they_rest_on_it():
    inside, hovering, resting = (np.tile(G1.default_qpos, (12, 1)) for _ in range(3))
    inside[:, 7 + G1.joint_names.index("left_shoulder_roll_joint")] = 0.0
    inside[:, ELBOWS[0]] = 1.2
    data = mujoco.MjData(two_clips().model)

    def gaps_m(qpos):
        data.qpos = qpos[-1]
        mujoco.mj_kinematics(data.model, data)
        hand, thigh = data.geom("left_hand").id, data.geom("left_thigh").id
        return np.array([mujoco.mj_geomDistance(data.model, data, hand, x, 1, None) for x in (thigh, 0)])

    def clear(qpos):
        return cleared(two_clips().robot, qpos, on_floor(two_clips().robot.model, qpos))

    hovering[:, 2] -= gaps_m(hovering)[1] - 0.02
    resting[:, 2] = hovering[:, 2] - 0.02
    assert gaps_m(inside)[0] < 0 and gaps_m(clear(inside))[0] > 0.015
    assert gaps_m(clear(hovering))[1] > 0.055 and np.array_equal(clear(resting), resting)
    assert np.array_equal(clear(inside)[:, :22], inside[:, :22])


def test_with_no_recovery_speed_no_step_is_paid_for():
    assert two_clips().rewards.keys() - task_of(bending(0), recovery_speed=0).rewards.keys() == {
        "recovery_step"
    }


def test_the_tilt_limit_clears_the_clip():
    bowing = bending(0)
    bowing[10, 3:7] = np.cos(0.6), 0, np.sin(0.6), 0
    assert task_of(bowing).tilt_limit == pytest.approx(1.2 + 0.6) and two_clips().tilt_limit == 0.8
    bowing = bending(0)
    bowing[10, 7 + G1.joint_names.index("waist_pitch_joint")] = 0.5
    settings = TrackSettings(clips=(blended(G1, "bow", bowing, DT),))
    assert track(replace(G1, imu_body="torso_link"), settings).tilt_limit == pytest.approx(0.5 + 0.6)
