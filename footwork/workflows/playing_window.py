"""MuJoCo's own window for `footwork play`, in which the mouse drags the robot."""

import copy
import sys
import threading
import warnings
from typing import Any, Self

import glfw
import mujoco
import mujoco.viewer
import numpy as np

from footwork.errors import UserError
from footwork.physics import Parameter
from footwork.replay import colours
from footwork.sim2real.runtime.commands import COMMAND_KEYS
from footwork.tasks.env import Env
from footwork.tasks.task import Task
from footwork.workflows.playing_controls import ARROWS, Controls

_STEERING = "".join(COMMAND_KEYS)
_KEYS = {ord(key.upper()): key for key in _STEERING + "123456789cztprxngu "}
_KEYS |= {getattr(glfw, f"KEY_{name.upper()}"): key for name, key in ARROWS.items()}
_MOUSE = [
    ("double-click", "choose a body"),
    ("Ctrl + right drag", "pull it"),
    ("Ctrl + left drag", "twist it"),
]
_GROUNDS = (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD)
_CLOSE_S, _CAPTION_S = 10.0, 0.2
_ARROW_S = 0.5  # an arrow spans the motion of this long


class MujocoWindow:
    """Shows a copy of an environment's robot, and tells with what force the mouse pulls at it."""

    def __init__(self, env: Env, controls: Controls) -> None:
        _check_opengl()
        self._env, self._controls = env, controls
        self._model = model = _for_display(env.task)
        self._data = mujoco.MjData(model)
        self._copy_state()
        self._mujocos_keys: Any = None
        self._key_callback = glfw._GLFWkeyfun(self._on_key)  # kept, since C holds a pointer to it
        before = set(threading.enumerate())
        try:
            self._handle = mujoco.viewer.launch_passive(
                model, self._data, key_callback=self._take_keys, show_left_ui=False, show_right_ui=False
            )
        except RuntimeError as error:
            raise UserError(f"{error}; run `mjpython -m footwork play`, or use --viewer rerun") from error
        self._threads = set(threading.enumerate()) - before
        self._aim()
        self._status, self._closing = "", threading.Event()
        self._captions = threading.Thread(target=self._write_captions, daemon=True)
        self._captions.start()

    @property
    def closed(self) -> bool:
        """Whether the window has been closed."""
        return not self._handle.is_running()

    def show(self, status: str) -> np.ndarray:
        """Show the present state, and return the mouse's force and torque on each body, (bodies, 6)."""
        self._status = status
        self._copy_state()
        self._draw_velocities()
        self._handle.sync()
        return np.asarray(self._data.xfrc_applied)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._captions.join(_CLOSE_S)
        self._handle.close()
        for thread in self._threads:  # GLFW crashes if Python exits while the window still draws
            thread.join(_CLOSE_S)

    def _write_captions(self) -> None:
        """In a thread of its own, since MuJoCo waits for a frame to be drawn each time."""
        font, corner = mujoco.mjtFontScale.mjFONTSCALE_100, mujoco.mjtGridPos
        keys, meanings = map("\n".join, zip(*self._controls.legend(), *_MOUSE))
        while not (self._closing.wait(_CAPTION_S) or self.closed):
            status = (font, corner.mjGRID_TOPLEFT, self._status, "")
            self._handle.set_texts([status, (font, corner.mjGRID_BOTTOMLEFT, keys, meanings)])

    def _copy_state(self) -> None:
        model, data, sim = self._model, self._data, self._env.sim
        model.geom_size[:] = sim.parameter(Parameter.GEOM_SIZE)[0].numpy(force=True)
        data.qpos[:], data.qvel[:] = sim.qpos[0].numpy(force=True), sim.qvel[0].numpy(force=True)
        mujoco.mj_fwdPosition(model, data)
        mujoco.mj_comVel(model, data)  # the mouse's spring is damped

    def _aim(self) -> None:
        """Follow the robot from ahead, on its right, with its base chosen for dragging."""
        world, model, data = self._env.world, self._model, self._data
        own = data.geom_xpos[model.body_rootid[model.geom_bodyid] == model.body_rootid[world.base]]
        self._size_m = float(np.linalg.norm(np.ptp(own, axis=0))) + 0.1
        self._above_m = own[:, 2].max() - data.xpos[world.base, 2] + 0.2 * self._size_m
        cos, sin = (float(x[0]) for x in world.heading)
        with self._handle.lock():
            camera = self._handle.cam
            camera.lookat[:], camera.distance = data.subtree_com[world.base], 2.2 * self._size_m
            camera.azimuth, camera.elevation = np.degrees(np.arctan2(sin, cos)) + 128, -18
            if world.floating:
                camera.type, camera.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, world.base
                self._handle.perturb.select = world.base
            self._handle.opt.flags[mujoco.mjtVisFlag.mjVIS_SELECT] = False

    def _draw_velocities(self) -> None:
        """Draw the commanded and the actual velocity above the robot, in the colours that Rerun has."""
        task, world, scene = self._env.task, self._env.world, self._handle.user_scn
        if not (task.commands and task.command_axes):
            return
        weights = {"forward": 1, "left": 1j}
        planar = np.array([weights.get(task.command_axes.get(name, ""), 0) for name in task.command_ranges])
        heading = complex(*(float(x[0]) for x in world.heading))
        arrows = {colours.ACTUAL: task.commands.achieved(world), colours.COMMANDED: world.command}
        with self._handle.lock():
            for i, (colour, values) in enumerate(arrows.items()):
                motion_w = _ARROW_S * heading * (values[0].numpy(force=True) @ planar)
                start_w = self._data.xpos[world.base] + [0, 0, self._above_m + 0.04 * self._size_m * i]
                rgba = np.array([*colour, 255 * (abs(motion_w) > 0.02)], np.float32) / 255
                kind, geom = mujoco.mjtGeom.mjGEOM_ARROW, scene.geoms[i]
                mujoco.mjv_initGeom(geom, kind, np.zeros(3), start_w, np.eye(3).ravel(), rgba)
                end_w = start_w + 2 * np.array([motion_w.real, motion_w.imag, 0])  # MuJoCo draws half of it
                mujoco.mjv_connector(geom, kind, 0.012 * self._size_m, start_w, end_w)
                geom.emission = 0.4
            scene.ngeom = len(arrows)

    def _take_keys(self, key: int) -> None:
        """At the first key, go in front of MuJoCo's handler, which tells of no release and uses w itself."""
        if self._mujocos_keys is None:
            window = glfw.get_current_context()  # this runs in the window's thread
            self._mujocos_keys = glfw._glfw.glfwSetKeyCallback(window, self._key_callback)
            if key in _KEYS:
                self._mujocos_keys(window, key, 0, glfw.PRESS, 0)  # its shortcuts toggle, so this undoes it
                self._on_key(window, key, 0, glfw.PRESS, 0)

    def _on_key(self, window: Any, key: int, scancode: int, action: int, modifiers: int) -> None:
        controls, typed = self._controls, _KEYS.get(key)
        if typed is None or (action != glfw.RELEASE and modifiers & glfw.MOD_SHIFT):
            self._mujocos_keys(window, key, scancode, action, modifiers & ~(glfw.MOD_SHIFT * bool(typed)))
        elif typed in _STEERING:
            controls.keys_down = controls.keys_down - {typed} | ({typed} if action != glfw.RELEASE else set())
        elif action == glfw.PRESS:
            controls.type(typed)


def _check_opengl() -> None:
    """MuJoCo would wait for ever, or end the process, on a display that cannot give it a window."""
    if sys.platform != "linux":
        return
    with warnings.catch_warnings(action="ignore"):
        if glfw.init():
            glfw.window_hint(glfw.VISIBLE, False)
            window = glfw.create_window(1, 1, "", None, None)
            glfw.default_window_hints()
            if window:
                glfw.destroy_window(window)
                return
    raise UserError("this display gives MuJoCo no OpenGL window; use --viewer web, and watch in a browser")


def _for_display(task: Task) -> mujoco.MjModel:
    """Copy the task's model. A scene that is not yet compiled also gets a sky, a sun and a tiled ground."""
    if isinstance(task.scene, mujoco.MjModel):
        model = copy.copy(task.scene)
    else:
        task.scene(spec := task.robot.spec())
        _decorate(spec, tile_m=0.5 if task.robot.feet else 0.1)
        model = spec.compile()
    bare = np.isin(model.geom_type, [int(x) for x in _GROUNDS]) & (model.geom_matid < 0)
    model.geom_rgba[bare] = (*np.divide(colours.GROUND, 255), 1)
    model.vis.headlight.ambient, model.vis.headlight.diffuse = [0.4] * 3, [0.3 if model.nlight else 0.6] * 3
    model.vis.headlight.specular = [0.0] * 3
    return model


def _decorate(spec: mujoco.MjSpec, tile_m: float) -> None:
    kind, pattern, name = mujoco.mjtTexture, mujoco.mjtBuiltin, "footwork_ground"
    ground, night = np.divide(colours.GROUND, 255), np.divide(colours.BACKGROUND, 255)
    sky = {"builtin": pattern.mjBUILTIN_GRADIENT, "rgb1": night, "rgb2": ground, "width": 64, "height": 384}
    spec.add_texture(name="footwork_sky", type=kind.mjTEXTURE_SKYBOX, **sky)
    tiles = {"rgb1": 0.94 * ground, "rgb2": 1.06 * ground, "width": 256, "height": 256}
    spec.add_texture(name=name, type=kind.mjTEXTURE_2D, builtin=pattern.mjBUILTIN_CHECKER, **tiles)
    material = spec.add_material(name=name, texuniform=True, texrepeat=[1 / tile_m] * 2, specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    for geom in spec.geoms:
        if geom.type in _GROUNDS and not geom.material:
            geom.material, geom.rgba = name, (0.5, 0.5, 0.5, 1)  # the default, which lets the material show
    if not spec.lights:  # on the robot, since shadows are cast only near their light
        sun = {"pos": (0, 0, 3), "dir": (0, 0, -1), "diffuse": [0.5] * 3, "specular": [0.1] * 3}
        mode, directional = mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM, mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        spec.worldbody.first_body().add_light(mode=mode, type=directional, **sun)
    spec.stat.extent = 4 * tile_m
    spec.visual.map.shadowclip, spec.visual.quality.shadowsize = 1.0, 4096
    spec.visual.rgba.haze = (*(ground + night) / 2, 1)
