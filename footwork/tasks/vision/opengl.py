"""Finding an OpenGL that works here, with or without a display."""

import atexit
import importlib
import os
import subprocess
import sys
import weakref
from functools import cache
from typing import Any

import mujoco
import numpy as np

from footwork.errors import UserError

_TRIAL = """
import importlib, mujoco, sys
context = importlib.import_module("mujoco." + sys.argv[1]).GLContext(8, 8)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100).free()
"""


class Offscreen:
    """An offscreen buffer in which MuJoCo renders a model's scenes, up to a given size."""

    def __init__(self, model: mujoco.MjModel, width: int, height: int) -> None:
        self._gl = create_context(width, height)
        self._gl.make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self.close = weakref.finalize(self, _free_contexts, self._gl, self._context)
        atexit.register(self.close)  # or MuJoCo's own handler closes the EGL display first

    def make_current(self) -> None:
        """Select this context. Call before drawing, if any other may have drawn since."""
        self._gl.make_current()

    def draw(self, scene: mujoco.MjvScene, height: int, width: int) -> np.ndarray:
        """Render a scene as (height, width, 3), 8-bit RGB."""
        pixels, viewport = np.empty((height, width, 3), np.uint8), mujoco.MjrRect(0, 0, width, height)
        mujoco.mjr_render(viewport, scene, self._context)
        mujoco.mjr_readPixels(pixels, None, viewport, self._context)
        return pixels[::-1]


def _free_contexts(gl: Any, context: Any) -> None:
    # MuJoCo frees its buffers in whichever context is current, which may be another camera's.
    gl.make_current()
    context.free()
    gl.free()


def create_context(width: int, height: int) -> Any:
    """Create one of MuJoCo's GLContext objects, on a platform that works here."""
    if sys.platform != "linux":
        return mujoco.GLContext(width, height)
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa's threads cost more than small images do
    return importlib.import_module(f"mujoco.{choose_platform()}").GLContext(width, height)


def choose_platform() -> str:
    """The OpenGL platform that MUJOCO_GL names, or the first that works of a display's, EGL and OSMesa."""
    asked = os.environ.get("MUJOCO_GL", "").strip().lower()
    candidates = ["egl", "osmesa"]
    if asked not in ("", "1", "on", "true", "enable", "enabled"):
        candidates = ["glfw" if asked == "glx" else asked]
    elif os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        candidates.insert(0, "glfw")
    for name in candidates:
        if _works(name):
            return name
    unset = "unset MUJOCO_GL, or " if len(candidates) == 1 else ""
    raise UserError(
        f"rendering needs OpenGL, and none works here (tried {', '.join(candidates)}); {unset}install EGL or "
        "OSMesa: apt install libegl1 libgl1-mesa-dri, or apt install libosmesa6"
    )


@cache
def _works(name: str) -> bool:
    """Tried in another process: PyOpenGL stays with its first platform, and a bad driver can crash."""
    try:
        trial = subprocess.run([sys.executable, "-P", "-c", _TRIAL, name], capture_output=True, timeout=60)
    except subprocess.TimeoutExpired:
        return False
    return trial.returncode == 0
