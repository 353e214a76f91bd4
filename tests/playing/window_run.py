"""Drags and types in MuJoCo's window, through the X server: python -m tests.playing.window_run"""

import subprocess
import time

import mujoco

from footwork.workflows.playing_controls import Controls
from footwork.workflows.playing_simulation import Simulation
from footwork.workflows.playing_window import MujocoWindow
from tests.runtime.bench import toy
from tests.tasks.toys import crawl, standing


def xdotool(words):
    return subprocess.run(["xdotool", *words.split()], check=True, capture_output=True, text=True).stdout


def run_until(is_there, each_second=""):
    for step in range(15_000):
        if each_second and step % 50 == 0:
            xdotool(each_second)
        simulation.step(window.show("run"))
        if is_there():
            return
        time.sleep(0.02)
    raise AssertionError("it never came")


simulation, controls = Simulation(None, crawl(start=standing), "mujoco", 0), Controls(toy().info, None, None)
with MujocoWindow(simulation.env, controls) as window:
    name = xdotool("search --sync --name MuJoCo").split()[0]
    xdotool(f"windowfocus {name} mousemove --window {name} 200 250 keydown w keydown q")
    run_until(lambda: controls.keys_down == {"w", "q"})
    xdotool("keyup w keyup q key r")
    run_until(lambda: not controls.actions.empty())
    assert controls.actions.get() == "reset" and not controls.keys_down
    assert not window._handle.user_scn.flags[mujoco.mjtRndFlag.mjRND_WIREFRAME]  # MuJoCo's own w

    xdotool("keydown ctrl")
    pressed = simulation.steps
    run_until(lambda: simulation.steps > pressed + 50)
    xdotool("mousedown 3")
    run_until(lambda: window._handle.perturb.active)
    height_m = float(simulation.env.world.base_height)
    run_until(lambda: simulation.env.world.base_height > height_m + 0.1, "mousemove_relative -- 0 -60")
    xdotool("mouseup 3 keyup ctrl")
    run_until(lambda: not window.show("run").any())
print("dragged")
