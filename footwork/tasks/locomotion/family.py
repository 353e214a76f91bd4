"""The walking tasks' registry entries."""

from footwork.tasks.entry import Entry
from footwork.tasks.locomotion.presets import G1, QUADRUPED_ON_TERRAIN, humanoid, scaled_to
from footwork.tasks.locomotion.rough import rough
from footwork.tasks.locomotion.settings import WalkSettings
from footwork.tasks.locomotion.walk import walk

TASKS = {
    "go2-walk": Entry("A Unitree Go2 follows velocity commands on flat ground", walk, "go2", WalkSettings()),
    "go2-rough": Entry("A Go2 walks on stairs, slopes and rough ground", rough, "go2", QUADRUPED_ON_TERRAIN),
    "g1-walk": Entry("A Unitree G1 (29 joints) follows velocity commands", walk, "g1", G1, humanoid),
    "walk": Entry("Any --robot with feet follows velocity commands", walk, None, WalkSettings(), scaled_to),
}
