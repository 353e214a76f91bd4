"""Draws a recording in Rerun. Nothing is simulated here."""

from footwork.replay.scene import scene_of
from footwork.replay.viewer import NO_DISPLAY, check_destination, has_display, show

__all__ = ["NO_DISPLAY", "check_destination", "has_display", "scene_of", "show"]
