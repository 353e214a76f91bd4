"""A task of your own on the tabletop kit: an arm puts a mug, which is a mesh, into a bin.

    footwork demos examples/mug_in_bin.py:make --out demos
    footwork imitate demos --task examples/mug_in_bin.py:make --out runs/base
    footwork finetune examples/mug_in_bin.py:make --base runs/base --out runs/mug
    footwork check runs/mug --task examples/mug_in_bin.py:make

`footwork train examples/mug_in_bin.py:make` learns it from state, with no demonstrations.
"""

import math
from pathlib import Path

from footwork.robots import Robot
from footwork.tasks import tabletop as kit
from footwork.tasks.task import Task

SETTINGS = kit.TabletopSettings(episode_s=8.0)


def make(robot: Robot = "so101", settings: kit.TabletopSettings = SETTINGS) -> Task:
    """An arm puts a mug into a bin."""
    # The file is in millimetres. Its handle lies along x, so the cup itself is off the middle.
    file = Path(__file__).with_name("mug.stl")
    mug = kit.mesh("mug", file, (0.85, 0.1, 0.1), mass_kg=0.03, scale=0.001, grasp_m=(-0.006, 0, 0.002))
    bin_ = kit.container("bin", (0.085, 0.085, 0.025))
    areas = {
        "mug": kit.Area((0.17, 0.26), (-0.12, -0.02), yaw_rad=(math.pi / 4, 3 * math.pi / 4)),
        "bin": kit.Area((0.17, 0.25), (0.06, 0.12)),
    }
    table = kit.Tabletop(robot, [mug, bin_], settings, areas=areas)
    return table.task(
        "mug-in-bin",
        kit.placing(table, mug, bin_),
        expert=kit.follow(table, kit.pick_up(table, mug) + kit.put_down(table, mug, bin_)),
        instructions=kit.templates("put the {it} in the bin", "tidy the {it} away", it=("mug", "cup")),
    )
