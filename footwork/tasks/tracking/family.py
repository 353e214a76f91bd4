"""The motion tracking tasks' registry entries."""

from footwork.tasks.entry import Entry
from footwork.tasks.tracking import SUMMARIES
from footwork.tasks.tracking.settings import TrackSettings, settings_for
from footwork.tasks.tracking.track import track

TASKS = {
    "g1-track": Entry(SUMMARIES["g1-track"], track, "g1", TrackSettings(), settings_for),
    "track": Entry(SUMMARIES["track"], track, None, TrackSettings(), settings_for),
}
