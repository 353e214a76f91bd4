"""Train robot policies in fast CPU simulation, and export the file that drives the robot."""

from footwork.version import VERSION as __version__

__all__ = ["__version__"]
