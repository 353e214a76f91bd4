"""Released names and calls of the runtime and of recordings."""

from footwork.compat import AXIS_KEYS
from footwork.formats.policy_file import PolicyInfo
from footwork.formats.recording import AXIS_TITLES

VELOCITY_COMMANDS = tuple(AXIS_KEYS.values())
COMMAND_TITLES = dict(zip(VELOCITY_COMMANDS, AXIS_TITLES.values()))
CUBE_M = 0.025
"""The side of the default objects, which a rig file now gives."""


def lapsing(info: PolicyInfo) -> tuple[str, ...]:
    """Name the commands that have a time-out value."""
    declared = (command.name for command in info.commands if command.on_timeout is not None)
    return tuple(dict.fromkeys((*AXIS_KEYS.values(), *declared)))
