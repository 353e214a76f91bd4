"""Constants from when recordings knew velocity commands by their names, and not by their axes."""

from footwork.formats.recording import AXIS_TITLES

VELOCITY_COMMANDS = ("vx", "vy", "yaw_rate")
COMMAND_TITLES = dict(zip(VELOCITY_COMMANDS, AXIS_TITLES.values()))
