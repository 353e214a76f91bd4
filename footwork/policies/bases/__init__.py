"""Frozen policies for a residual to correct. Only LeRobot's need torch."""

from footwork.policies.bases.opening import base_of, open_base
from footwork.policies.bases.settings import BaseSettings

__all__ = ["BaseSettings", "base_of", "open_base"]
