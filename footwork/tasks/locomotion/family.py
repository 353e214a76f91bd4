"""The walking tasks' registry entries."""

from footwork.tasks.entry import Entry
from footwork.tasks.locomotion import SUMMARIES
from footwork.tasks.locomotion.getup import GetupSettings, getup
from footwork.tasks.locomotion.presets import G1, QUADRUPED_ON_TERRAIN, RUNNING, T1, humanoid, scaled_to
from footwork.tasks.locomotion.settings import WalkSettings
from footwork.tasks.locomotion.walk import rough, run, walk

TASKS = {
    "go2-walk": Entry(SUMMARIES["go2-walk"], walk, "go2", WalkSettings()),
    "go2-rough": Entry(SUMMARIES["go2-rough"], rough, "go2", QUADRUPED_ON_TERRAIN),
    "go2-run": Entry(SUMMARIES["go2-run"], run, "go2", RUNNING),
    "go2-getup": Entry(SUMMARIES["go2-getup"], getup, "go2", GetupSettings()),
    "g1-walk": Entry(SUMMARIES["g1-walk"], walk, "g1", G1, humanoid),
    "t1-walk": Entry(SUMMARIES["t1-walk"], walk, "t1", T1),
    "walk": Entry(SUMMARIES["walk"], walk, None, WalkSettings(), scaled_to),
}
