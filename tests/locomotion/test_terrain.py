import math

import mujoco
import numpy as np
import pytest
import torch

from footwork.formats.settings import overrides
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.locomotion.terrain import CELL_M, TerrainSettings, generate
from footwork.tasks.rotations import from_yaw


def rough_env(count, training=False, **terrain):
    changes = {
        "terrain": {"levels": 4, "kinds": ["stairs_up", "steps"], **terrain},
        "randomization.enabled": False,
    }
    task = registry.make("go2-rough", overrides.apply(registry.entry("go2-rough").settings, changes))
    return Env(task, count, backend="mujoco", training=training, threads=1)


def outward_profile(kind, seed=0, **settings):
    heights = generate(TerrainSettings(kinds=(kind,), levels=1, **settings), seed).heights_w
    middle = len(heights) // 2
    return heights[middle, middle:]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("kind", "sign"), [("stairs_up", 1), ("stairs_down", -1)])
def test_stairs_have_the_asked_rise_and_even_treads(kind, sign, seed):
    rises = np.diff(outward_profile(kind, seed, stair_m=0.1))
    (at,) = rises.nonzero()
    assert len(at) >= 6
    np.testing.assert_allclose(rises[at], sign * 0.1)
    (tread_m,) = set(np.diff(at) * CELL_M)
    assert 0.25 <= tread_m <= 0.4


@pytest.mark.parametrize(("kind", "sign"), [("slope_up", 1), ("slope_down", -1)])
def test_slopes_have_the_asked_angle(kind, sign):
    rises = np.diff(outward_profile(kind, slope_deg=20))
    assert np.count_nonzero(rises) * CELL_M > 2
    np.testing.assert_allclose(np.degrees(np.arctan(rises[rises != 0] / CELL_M)), sign * 20)


def test_levels_get_harder_and_the_seed_alone_fixes_the_ground():
    settings = TerrainSettings(kinds=("slope_down", "rough"), levels=4)
    first = generate(settings, 3)
    np.random.seed(1)
    assert np.array_equal(first.heights_w, generate(settings, 3).heights_w)
    assert not np.array_equal(first.heights_w, generate(settings, 4).heights_w)
    assert (np.diff(first.centers_w[:, 0, 2]) > 0.1).all()


def test_robots_start_just_above_their_tile():
    env = rough_env(64)
    assert len(env.world.buffer("tile_center_w", 3).unique(dim=0)) == 8
    lowest = env.world.foot_clearance.amin(1)
    assert lowest.min() > -0.02 and lowest.max() < 0.04


def test_the_scan_is_what_rays_find_at_the_points_that_the_file_describes():
    env = rough_env(1, scan=True, kinds=["steps"], levels=1)
    yaw, base = 0.7, np.array([1.4, -1.2, 0.5])
    qpos = env.sim.qpos.clone()
    qpos[:, :3], qpos[:, 3:7] = torch.tensor(base), from_yaw(torch.tensor([yaw]))
    env.sim.set_state(qpos, env.sim.qvel)
    env.world.refresh()
    model, data = env.task.model, mujoco.MjData(env.task.model)
    mujoco.mj_forward(model, data)
    expected = []
    for forward in np.linspace(-0.5, 0.5, 11):
        for left in np.linspace(-0.3, 0.3, 7):
            offset = complex(forward, left) * complex(math.cos(yaw), math.sin(yaw))
            start = base + np.array([offset.real, offset.imag, 0])
            expected.append(mujoco.mj_rayHfield(model, data, 0, start, np.array([0, 0, -1.0])))
    assert np.ptp(expected) > 0.03
    np.testing.assert_allclose(env.task.sensors["height_scan"].read(env.world)[0], expected, atol=1e-4)


def test_the_blind_actor_has_no_scan():
    assert not rough_env(1).sensors.others


def test_each_environment_earns_its_own_level():
    env = rough_env(4, training=True)
    levels = env.world.buffer("terrain_level")
    levels[:] = 2
    env.world.steps = 1
    env.reset()
    env.hold_command([0.0, 0.0, 0.0])
    qpos = env.sim.qpos.clone()
    qpos[0, :3] += torch.tensor([3.3, 0, 0])
    qpos[0, 2] = 0.35  # crossed, onto the level rim
    qpos[1, 3:7] = torch.tensor([0.0, 1, 0, 0])  # fallen
    env.sim.set_state(qpos, env.sim.qvel)
    env.world.buffer("step_limit")[:] = torch.tensor([100.0, 100, 1, 100])  # the third stood until the end
    step = env.step(torch.zeros(4, 12))
    assert step.truncated.tolist() == [True, False, True, False]
    assert step.terminated.tolist() == [False, True, False, False]
    assert levels.tolist() == [3, 1, 2, 2]

    resumed = rough_env(4, training=True)
    resumed.load_state_dict(env.state_dict())
    assert resumed.world.buffer("terrain_level").tolist() == [3, 1, 2, 2]
