"""Teleoperation: a person drives a simulated arm, and the episodes that they keep become a dataset."""

from footwork.workflows.teleoperation.session import Teleoperated, teleoperate

__all__ = ["Teleoperated", "teleoperate"]
