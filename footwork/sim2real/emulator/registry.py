"""The protocol servers of `footwork emulate`, which takes its flags from their modules. See `server.py`."""

_SERVERS = {  # the protocol, its module, and the robots that speak it out of the box
    "unitree": (
        "footwork.sim2real.emulator.unitree",
        ("go2", "g1", "g1-23dof", "g1-locked-waist", "g1-deprecated"),
    ),
    "booster": ("footwork.sim2real.emulator.booster", ("t1",)),
    "feetech": ("footwork.sim2real.emulator.so101.server", ("so101",)),
    "ros2": ("footwork.sim2real.emulator.ros2", ()),
}
PROTOCOLS = {name: module for name, (module, _) in _SERVERS.items()}
"""By --protocol. An installed package adds to these by an entry point in the group `footwork.protocols`."""

DEFAULT_PROTOCOL = {robot: name for name, (_, robots) in _SERVERS.items() for robot in robots}
"""By robot."""

GENERIC_PROTOCOL = "ros2"
"""For any other robot, such as an imported one."""
