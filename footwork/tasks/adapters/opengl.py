"""Finding an OpenGL that works here, with or without a display."""

import importlib
import os
import subprocess
import sys
from functools import cache
from typing import Any

import mujoco

from footwork.errors import UserError

_TRIAL = """
import importlib, mujoco, sys
context = importlib.import_module("mujoco." + sys.argv[1]).GLContext(8, 8)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100).free()
"""


def create_context(width: int, height: int) -> Any:
    """One of MuJoCo's GLContext objects."""
    if sys.platform != "linux":
        return mujoco.GLContext(width, height)
    return importlib.import_module(f"mujoco.{choose_platform()}").GLContext(width, height)


def choose_platform() -> str:
    """The one that MUJOCO_GL names, or the first that works of a display's, EGL and OSMesa."""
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
