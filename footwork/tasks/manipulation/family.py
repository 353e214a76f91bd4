"""The arm tasks' registry entries."""

from footwork.tasks.entry import Entry
from footwork.tasks.manipulation.pick import pick
from footwork.tasks.manipulation.reach import reach
from footwork.tasks.manipulation.settings import PickSettings, ReachSettings

TASKS = {
    "so101-reach": Entry("An SO-101 arm brings its fingers to a goal", reach, "so101", ReachSettings()),
    "so101-pick": Entry("An SO-101 puts the named cube on a target", pick, "so101", PickSettings()),
}
