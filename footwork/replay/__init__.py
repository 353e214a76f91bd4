"""Draws a recording in Rerun, or as a video. Nothing is simulated here."""

from footwork.replay.scene import scene_of
from footwork.replay.streaming import Streamer
from footwork.replay.viewer import NO_DISPLAY, check_destination, has_display, open_stream, show

__all__ = ["NO_DISPLAY", "Streamer", "check_destination", "has_display", "open_stream", "scene_of", "show"]
