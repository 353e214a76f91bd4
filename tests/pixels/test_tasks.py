"""What an actor on pixels keeps of a task, what its cameras tell a learner, and a guide's actions."""

from dataclasses import replace

import pytest
import torch

from footwork.errors import UserError
from footwork.tasks import observations
from footwork.tasks.controller import Filter, Observation
from footwork.tasks.env import Env
from footwork.tasks.pixels import TaskCameras, on_pixels
from footwork.workflows.training.experts import open_guide
from footwork.workflows.training.resolving import resolve
from footwork.workflows.training.settings import build_task
from tests.pixels import pointing
from tests.sim2real.arm import Angle, reach
from tests.tasks.toys import built_in


def test_terms_on_the_tasks_own_sensors_go_to_the_critic_without_their_errors():
    task = on_pixels(replace(pointing.make(), commands=Angle()))
    assert list(task.actor) == ["target", "joint_pos", "command"]
    env = Env(task, 4, threads=1)
    assert torch.equal(env.observations.critic[:, -1:], pointing.bearing(env.world))
    assert not task.randomizers


@pytest.mark.parametrize("reads", ["bearing", "joint_vel"])
def test_a_filter_stays_unless_it_reads_such_a_sensor(reads):
    def update(sensors, state):
        return 0.5 * state + (sensors.others[reads] if reads == "bearing" else sensors.joint_vel[:, :1])

    plain, smooth = pointing.make(), Filter(1, update)
    actor = {"smooth": Observation(lambda _, x: smooth.state(x)), "vel": observations.joint_vel(plain.robot)}
    task = on_pixels(replace(plain, actor=actor, filter=smooth))
    assert ("smooth" in task.actor) == bool(task.filter) == (reads == "joint_vel")
    assert "vel" in task.actor and Env(task, 2, threads=1).spaces.critic == 5


@pytest.mark.parametrize("name", ["lift", "so101-pick"])
def test_an_arms_actor_reads_no_tracker(name):
    env = Env(task := on_pixels(built_in(name)), 2, backend="mujoco", threads=1)
    sensors = replace(env.sensors, others={})
    assert torch.equal(task.controller.observe(sensors, env.world.memory)[0], env.observations.actor)
    assert ("command" in task.actor) == (name == "so101-pick")


def test_actions_in_the_frame_of_a_tracked_object_are_refused():
    with pytest.raises(UserError, match=r"action space of push reads a sensor.*--env\.actions joint"):
        on_pixels(built_in("push"))
    assert not build_task(resolve({"task": "push", "pixels": True, "env.actions": "joint"})).filter


def test_cameras_are_needed_and_must_exist():
    with pytest.raises(UserError, match="reach has no cameras for learning from pixels"):
        on_pixels(reach())
    with pytest.raises(UserError, match=r"camera of point.*'tip'.*top"):
        on_pixels(pointing.make(), ["tip"])


def test_a_landmark_is_where_the_image_shows_it():
    cameras = TaskCameras(Env(on_pixels(pointing.make()), 6, threads=1), ["side", "top"])
    images, line = cameras(64), (2 * torch.arange(64) + 1) / 64 - 1
    assert (cameras.names, cameras.landmarks) == (("top", "side"), ("ball",))
    red = (images.rgb[..., 0] > 2 * images.rgb[..., 1].int() + 20).float()
    middle = torch.stack([red.sum(axis) @ line for axis in (2, 3)], 2) / red.sum((2, 3))[..., None]
    assert images.present.all() and middle[:, 0, 0].std() > 0.1
    torch.testing.assert_close(images.place[:, :, 0], middle, atol=0.03, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("actions", ["end_effector", "joint"])
def test_a_guide_that_moves_by_deltas_takes_over_wherever_the_learner_has_gone(actions):
    settings = resolve({"task": "lift", "guide": "lift", "env.actions": actions, "env.episode_s": 5})
    env = Env(on_pixels(build_task(settings)), 32, threads=1, auto_reset=False)
    guide, random = open_guide(settings, env), torch.Generator().manual_seed(0)
    for step in range(env.task.episode_steps):
        action = guide(env.world.episode_steps == 0)
        env.step(action if step > 12 else 0.3 * torch.randn(action.shape, generator=random))
    assert env.ended.succeeded.float().mean() > 0.7
