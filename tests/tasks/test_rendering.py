import ctypes.util
import os
import subprocess
import sys

import mujoco
import numpy as np
import pytest
import torch

from footwork.errors import UserError
from footwork.tasks import registry
from footwork.tasks.adapters.sb3 import SB3VecEnv
from footwork.tasks.adapters.single import SingleEnv
from footwork.tasks.adapters.vector import BatchedEnv
from footwork.tasks.vision import opengl
from footwork.tasks.vision.stage import build_stage
from tests.tasks.toys import built_in, crawl, need_gl, scene, standing

SMALL = {"backend": "mujoco", "render_mode": "rgb_array", "width": 96, "height": 64}


def red(image):
    return (image[..., 0] > 100) & (image[..., 1] < 50)


def painted(group):
    spec = scene()
    spec.body("trunk").add_geom(size=[0.08, 0, 0], rgba=[1, 0, 0, 1], group=group, contype=0, conaffinity=0)
    return crawl(model=spec.compile(), start=standing)


@pytest.mark.parametrize("name", registry.TASKS)
def test_frames_are_lit_and_change_as_the_robot_moves(name):
    need_gl()
    with SingleEnv(built_in(name), **SMALL) as env:
        env.reset(seed=0)
        first = env.render()
        assert first.shape == (64, 96, 3) and first.dtype == np.uint8
        assert first.mean() > 60 and first[-10:].std((0, 1)).min() > 2
        for _ in range(5):
            env.step(env.action_space.high)
        assert (env.render() != first).any(2).mean() > 0.02


def test_the_camera_follows_the_robot_and_hides_colliders():
    need_gl()
    with SingleEnv(painted(group=2), **SMALL) as env, SingleEnv(painted(group=3), **SMALL) as hidden:
        sim = env.batch.sim
        sim.set_state(sim.qpos + torch.tensor([30.0, -20, 0] + [0] * 7), sim.qvel)
        image = env.render()
        np.testing.assert_allclose(np.argwhere(red(image)).mean(0), [32, 48], atol=3)
        assert not red(hidden.render()).any()
        hidden.close()
        assert np.array_equal(env.render(), image)


def test_batches_draw_each_environment():
    need_gl()
    vector, sb3 = BatchedEnv(crawl(), 2, **SMALL), SB3VecEnv(crawl(), 2, **SMALL)
    for env, images in ((vector, vector.render), (sb3, sb3.get_images)):
        assert np.array_equal(*images())
        env.step(np.array([[1.0, 1, 1], [-1, -1, -1]]))
        assert not np.array_equal(*images())
        env.close()


def test_the_stage_keeps_meshes_and_terrain_where_they_are():
    spec, generator = mujoco.MjSpec(), np.random.default_rng(0)
    spec.add_mesh(name="rock", uservert=generator.uniform(0, 1, 24))
    spec.add_hfield(name="hill", size=[2, 1, 0.5, 0.1], nrow=3, ncol=4, userdata=generator.uniform(0, 1, 12))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname="hill")
    spec.worldbody.add_body().add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="rock", pos=[1, 2, 3])
    model = spec.compile()

    def corners(model):
        matrix = np.zeros(9)
        mujoco.mju_quat2Mat(matrix, model.geom_quat[1])
        return model.mesh_vert @ matrix.reshape(3, 3).T + model.geom_pos[1]

    stage = build_stage(model, 8, 8).compile()
    np.testing.assert_allclose(corners(stage), corners(model), atol=1e-5)
    np.testing.assert_allclose(stage.hfield_data, model.hfield_data, atol=1e-6)


@pytest.fixture
def headless(monkeypatch):
    if sys.platform != "linux":
        pytest.skip("EGL and OSMesa are for Linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)


def test_without_gl_only_rendering_fails_and_says_what_to_install(headless, monkeypatch):
    monkeypatch.setattr(opengl, "_works", lambda _: False)
    with SingleEnv(crawl(), **SMALL) as env:
        env.reset(), env.step(np.zeros(3))
        with pytest.raises(UserError, match=r"^[^\n]*libegl1[^\n]*libosmesa6$"):
            env.render()


def test_osmesa_takes_over_where_egl_has_no_driver(headless, tmp_path):
    if not ctypes.util.find_library("OSMesa"):
        pytest.skip("OSMesa is not installed")
    script = """
import os
from footwork.tasks.adapters.single import SingleEnv
env = SingleEnv("go2-walk", backend="mujoco", render_mode="rgb_array", width=32, height=24)
print(os.environ.get("PYOPENGL_PLATFORM"), env.render().std() > 5, os.environ["PYOPENGL_PLATFORM"])
"""
    variables = {name: value for name, value in os.environ.items() if name != "PYOPENGL_PLATFORM"}
    variables["__EGL_VENDOR_LIBRARY_DIRS"] = str(tmp_path)
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert done.stdout == "None True osmesa\n" and "Traceback" not in done.stderr, done.stderr
