"""The arm tasks' registry entries."""

from footwork.tasks.entry import Entry
from footwork.tasks.manipulation import SUMMARIES
from footwork.tasks.manipulation.pick import pick
from footwork.tasks.manipulation.reach import reach
from footwork.tasks.manipulation.settings import PickSettings, ReachSettings

TASKS = {
    "so101-reach": Entry(SUMMARIES["so101-reach"], reach, "so101", ReachSettings()),
    "so101-pick": Entry(SUMMARIES["so101-pick"], pick, "so101", PickSettings()),
}
