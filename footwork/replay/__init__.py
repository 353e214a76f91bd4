"""Draws a recording in Rerun. Nothing is simulated here."""

from footwork.replay.scene import scene_of
from footwork.replay.viewer import check_destination, show

__all__ = ["check_destination", "scene_of", "show"]
