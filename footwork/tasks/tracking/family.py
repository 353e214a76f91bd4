"""The motion tracking task's registry entry."""

from footwork.tasks.entry import Entry
from footwork.tasks.tracking.settings import TrackSettings, settings_for
from footwork.tasks.tracking.track import track

TASKS = {
    "g1-track": Entry(
        "A G1 follows a motion clip with its whole body", track, "g1", TrackSettings(), settings_for
    )
}
