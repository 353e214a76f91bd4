"""Rendered images of one environment at a time, from a camera that follows its robot."""

import mujoco
import numpy as np

from footwork.errors import UserError, unknown
from footwork.tasks.vision.opengl import Offscreen
from footwork.tasks.vision.stage import build_stage
from footwork.tasks.world import World

RENDER_MODES = ["rgb_array"]


def check_render_mode(mode: str | None) -> str | None:
    """Return a render mode, or refuse it if it is unknown."""
    if mode is not None and mode not in RENDER_MODES:
        raise unknown("render mode", mode, RENDER_MODES)
    return mode


class Camera:
    """A camera that follows the robot. It needs no OpenGL until the first image."""

    def __init__(self, world: World, width: int, height: int) -> None:
        if width < 1 or height < 1:
            raise UserError(f"an image's width and height must be at least 1, not {width} and {height}")
        self._world, self._width, self._height = world, width, height
        self._screen: Offscreen | None = None

    def image(self, env: int) -> np.ndarray:
        """Render one environment, as (height, width, 3) in 8-bit RGB."""
        self._screen = self._screen or self._open()
        self._pose(env)
        self._screen.make_current()
        return self._screen.draw(self._scene, self._height, self._width).copy()

    def close(self) -> None:
        """Free the OpenGL context."""
        if self._screen is not None:
            self._screen.close()
            self._screen = None

    def _open(self) -> Offscreen:
        self._stage = stage = build_stage(self._world.sim.model, self._width, self._height).compile()
        self._data, self._scene = mujoco.MjData(stage), mujoco.MjvScene(stage, stage.ngeom + 100)
        self._view = mujoco.MjvCamera()
        self._view.azimuth, self._view.elevation = 130, -18
        self._view.distance = 3.2 * _reach(self._world.robot.model, self._world.robot.base)
        return Offscreen(stage, self._width, self._height)

    def _pose(self, env: int) -> None:
        sim, stage, data = self._world.sim, self._stage, self._data
        data.mocap_pos[:] = sim.body_pos_w[env, 1:].numpy(force=True)
        data.mocap_quat[:] = sim.body_quat_w[env, 1:].numpy(force=True)
        self._view.lookat[:] = data.mocap_pos[self._world.base - 1]
        stage.light_pos[0] = self._view.lookat - 4 * stage.light_dir[0]  # shadows fall only near the light
        mujoco.mj_kinematics(stage, data)
        mujoco.mj_camlight(stage, data)
        mujoco.mjv_updateCamera(stage, data, self._view, self._scene)  # an endless plane is laid around it
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(stage, data, mujoco.MjvOption(), None, self._view, everything, self._scene)


def _reach(model: mujoco.MjModel, base: str) -> float:
    """The radius of a ball around the base that holds the robot."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    distances = np.linalg.norm(data.geom_xpos - data.body(base).xpos, axis=1) + model.geom_rbound
    return float(distances.max(initial=0.1))
