"""The fronts of `footwork emulate`, which takes its flags from their modules. See `front.py`."""

FRONTS = {
    "unitree": "footwork.sim2real.emulator.unitree",
    "feetech": "footwork.sim2real.emulator.so101.front",
    "ros2": "footwork.sim2real.emulator.ros2",
}
"""By --front."""

USUAL_FRONT = {"go2": "unitree", "g1": "unitree", "so101": "feetech"}
"""By robot: the protocol that it speaks out of the box."""
