"""The fronts of `footwork emulate`, which takes its flags from their modules. See `front.py`."""

FRONTS = {
    "unitree": "footwork.sim2real.emulator.unitree",
}
"""By --front."""

USUAL_FRONT = {"go2": "unitree", "g1": "unitree"}
"""By robot: the protocol that it speaks out of the box."""
