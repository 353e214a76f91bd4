from dataclasses import replace

import numpy as np
import pytest
import torch

from footwork.formats.settings import overrides
from footwork.tasks.env import Env
from footwork.tasks.manipulation import cubes
from footwork.tasks.manipulation.settings import PickSettings
from footwork.tasks.vision import opengl
from footwork.tasks.vision.cameras import SEED, Appearance, Visuals, VisualSettings, capture, render
from footwork.tasks.vision.renderer import Renderer
from tests.manipulation.test_pick import pick_env

SIZES = {"scene": (96, 128), "wrist": (48, 48)}


def images(env, ids=None):
    return render(env.world, env.task.cameras, SIZES, torch.arange(env.num_envs) if ids is None else ids)


def test_a_cube_appears_where_a_pinhole_puts_it():
    env, mount = pick_env(3, **{"randomization.enabled": False}), cubes.CAMERAS["scene"]
    qpos, places = (
        env.sim.qpos.clone(),
        np.array([[0.27, -0.1, 0.0125], [0.2, 0.11, 0.0125], [0.3, 0, 0.0125]]),
    )
    qpos[:, 6:9], qpos[:, 13], qpos[:, 20] = torch.tensor(places), 1.0, 2.0
    env.start_from(qpos, env.world.command.clone())
    ahead = np.subtract(mount.looks_at, mount.pos) / np.linalg.norm(np.subtract(mount.looks_at, mount.pos))
    right = np.cross(ahead, mount.up) / np.linalg.norm(np.cross(ahead, mount.up))
    focal = 48 / np.tan(np.radians(mount.fovy_deg) / 2)
    for image, ray in zip(images(env)["scene"].astype(int), places - mount.pos):
        red = np.argwhere((image[..., 0] > 3 * image[..., 1]) & (image[..., 0] > 60))
        expected = np.array([47.5, 63.5]) + focal * np.array([np.cross(ahead, right), right]) @ ray / (
            ray @ ahead
        )
        np.testing.assert_allclose(red.mean(0), expected, atol=1)


def test_each_environment_has_its_own_images_and_they_follow_the_arm():
    env = pick_env(3)
    before, alone = images(env), images(env, torch.tensor([2]))
    env.drive(env.sensors.joint_pos + 0.2)
    for name, after in images(env).items():
        assert after.shape == (3, *SIZES[name], 3) and after.dtype == np.uint8
        assert np.array_equal(alone[name][0], before[name][2])
        assert (after != before[name]).any(3).mean() > 0.03


def same(first, second):
    return all(np.array_equal(first[name], second[name]) for name in SIZES)


def test_a_randomized_camera_projects_an_item_onto_its_own_pixels(monkeypatch):
    monkeypatch.setattr(opengl, "create_context", lambda *_: pytest.fail("cameras need no OpenGL"))
    env, ids = pick_env(8), torch.arange(8)
    shot, cube = capture(env.world, env.task.cameras, SIZES, ids)["scene"], env.sim.model.body("red_cube").id
    assert np.array_equal(shot.rgb, images(env)["scene"]) and np.ptp(shot.pos_w, axis=0).min() > 0.005
    x, y, depth_m = shot.project(env.sim.body_pos_w[:, [cube]].numpy())[:, 0].T
    at = ids.numpy(), ((y + 1) * 48).astype(int), ((x + 1) * 64).astype(int)
    is_seen = shot.body[at] == cube
    assert is_seen.sum() >= 6 and (shot.depth_m[at] < depth_m - 0.01).all()
    assert (shot.depth_m[at] > depth_m - 0.025)[is_seen].all()


def test_looks_last_an_episode_follow_the_seed_and_are_in_checkpoints():
    env = pick_env(2, randomization={"pixel_noise": (0.02, 0.02)})
    env.reset(seed=5)
    first, state, qpos = images(env), env.state_dict(), env.sim.qpos.clone()
    assert same(first, images(env))
    env.world.episode_steps += 1  # only the noise changes
    assert 0.01 < np.std(images(env)["scene"] / 255 - first["scene"] / 255) < 0.03
    env.start_from(qpos, env.world.command.clone())
    assert np.std(images(env)["scene"] / 255 - first["scene"] / 255) > 0.05
    env.load_state_dict(state)
    assert same(first, images(env))
    env.reset(seed=6), env.reset(seed=5)
    assert same(first, images(env))
    task, sim = env.task, env.sim
    looks = task.randomizers["appearance"].sampler(task.model, task.cameras)(env.world.buffers[SEED].long())
    renderer = Renderer(task.model, task.cameras, SIZES)
    assert same(first, renderer(sim.body_pos_w.numpy(), sim.body_quat_w.numpy(), looks))


def test_an_older_file_and_the_released_randomizer_get_only_the_small_changes():
    old = overrides.restore(PickSettings(), {"randomization": {"light": 0.2}}).randomization
    small = VisualSettings().only("camera_m", "camera_rad", "colour", light=0.2)
    assert old.only(*VisualSettings.model_fields) == small
    task = pick_env(1).task
    released, today = (
        images(Env(replace(task, randomizers={"looks": x}), 2, backend="mujoco", threads=1))
        for x in (Appearance(2, 0.004, 0.015, 0.2, 0.05), Visuals(small))
    )
    assert same(released, today) and (today["scene"][0, -1, 0] != today["scene"][1, -1, 0]).any()
