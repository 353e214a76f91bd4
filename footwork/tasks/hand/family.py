"""The hand task's registry entry."""

from footwork.tasks.entry import Entry
from footwork.tasks.hand import SUMMARIES
from footwork.tasks.hand.settings import SpinSettings
from footwork.tasks.hand.spin import spin

TASKS = {"leap-spin": Entry(SUMMARIES["leap-spin"], spin, "leap", SpinSettings())}
