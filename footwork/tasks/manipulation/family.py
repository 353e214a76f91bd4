"""The arm tasks' registry entries."""

from footwork.tasks.entry import Entry
from footwork.tasks.manipulation import SUMMARIES
from footwork.tasks.manipulation.lift import lift, stack
from footwork.tasks.manipulation.pick import pick, push_named, stack_named
from footwork.tasks.manipulation.push import push
from footwork.tasks.manipulation.reach import reach
from footwork.tasks.manipulation.settings import PickSettings, ReachSettings, StackSettings
from footwork.tasks.tabletop import TabletopRandomization, TabletopSettings

# A lifted cube that is seen late seems to have slipped, and a policy that has not met that lets go of it.
LIFT = TabletopSettings(episode_s=4.0, randomization=TabletopRandomization(object_delay_s=(0.0, 0.1)))

TASKS = {
    "so101-reach": Entry(SUMMARIES["so101-reach"], reach, "so101", ReachSettings()),
    "so101-pick": Entry(SUMMARIES["so101-pick"], pick, "so101", PickSettings()),
    "so101-stack": Entry(SUMMARIES["so101-stack"], stack_named, "so101", StackSettings()),
    "so101-push": Entry(SUMMARIES["so101-push"], push_named, "so101", PickSettings(episode_s=10.0)),
    "lift": Entry(SUMMARIES["lift"], lift, "so101", LIFT),
    "stack": Entry(SUMMARIES["stack"], stack, "so101", TabletopSettings()),
    "push": Entry(SUMMARIES["push"], push, "so101", TabletopSettings(episode_s=15.0)),
}
