"""Draws a recording in Rerun. Nothing is simulated here."""

from footwork.replay.scene import scene_of

__all__ = ["scene_of"]
