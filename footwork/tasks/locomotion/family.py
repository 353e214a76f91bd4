"""The walking tasks' registry entries."""

from footwork.tasks.entry import Entry
from footwork.tasks.locomotion import SUMMARIES
from footwork.tasks.locomotion.presets import G1, QUADRUPED_ON_TERRAIN, humanoid, scaled_to
from footwork.tasks.locomotion.rough import rough
from footwork.tasks.locomotion.settings import WalkSettings
from footwork.tasks.locomotion.walk import walk

TASKS = {
    "go2-walk": Entry(SUMMARIES["go2-walk"], walk, "go2", WalkSettings()),
    "go2-rough": Entry(SUMMARIES["go2-rough"], rough, "go2", QUADRUPED_ON_TERRAIN),
    "g1-walk": Entry(SUMMARIES["g1-walk"], walk, "g1", G1, humanoid),
    "walk": Entry(SUMMARIES["walk"], walk, None, WalkSettings(), scaled_to),
}
