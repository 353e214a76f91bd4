"""The drivers and input sources of `footwork deploy`, which takes its flags from their modules.

Each module offers a class `Settings`, whose fields all have defaults and become flags. It must import without
the `hardware` extra, so that --help works.
"""

DRIVERS = {
    "unitree": "footwork.sim2real.drivers.unitree.driver",
    "feetech": "footwork.sim2real.drivers.feetech.driver",
    "ros2": "footwork.sim2real.drivers.ros2.driver",
}
"""By --driver. `create(settings, info: PolicyInfo) -> Driver` touches no hardware."""

INPUTS: tuple[str, ...] = ("footwork.sim2real.runtime.vision.sources",)
"""`create(settings, policy: PolicyFile) -> Sequence[InputSource]` gives none for a policy that needs none."""
