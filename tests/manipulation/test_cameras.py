import numpy as np
import torch

from footwork.tasks.manipulation import cubes
from footwork.tasks.vision.cameras import render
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
