"""What differs between the Go2 and the G1: motor slots, poses, and what each fault leads to."""

from typing import NamedTuple

from footwork.sim2real.drivers.unitree import layouts
from footwork.sim2real.runtime.driver import Description, Response, responses

PERIOD_S = 0.002
COMMAND_TOPIC, STATE_TOPIC, BATTERY_TOPIC = "rt/lowcmd", "rt/lowstate", "rt/lf/bmsstate"
LOW_BATTERY_PERCENT = 10
CRC_STREAK = 10
HEADER, LOW_LEVEL = (0xFE, 0xEF), 0xFF
G1_VARIANTS = {
    1: "23dof",
    2: "29dof",
    3: "29dof-locked-waist",
    4: "23dof",
    5: "29dof",
    6: "29dof-locked-waist",
    9: "arms-only",
}
"""By `mode_machine`. Simulators send 0."""


class Model(NamedTuple):
    """The facts that the driver and the emulator need about one Unitree robot."""

    description: Description
    """Its joints are in the order of the motor slots."""
    command: layouts.Layout
    state: layouts.Layout
    hottest_c: tuple[int, ...]
    """The limit for each temperature that a motor reports."""
    controller: str = "ai"
    """The name of the built-in controller that runs when the robot is switched on."""

    @property
    def has_header(self) -> bool:
        """Whether its messages start with `HEADER` and `LOW_LEVEL`."""
        return "head" in (self.command.dtype.names or ())

    @property
    def battery_in_state(self) -> bool:
        """Whether its state holds the battery, which otherwise comes on `BATTERY_TOPIC`."""
        return "bms_state" in (self.state.dtype.names or ())

    @property
    def reports_variant(self) -> bool:
        """Whether its state has a `mode_machine`, which each command must repeat."""
        return "mode_machine" in (self.state.dtype.names or ())

    @property
    def reports_motor_faults(self) -> bool:
        """Whether its state has an error code for each motor."""
        return "motorstate" in (self.state.dtype["motor_state"].base.names or ())


_GO2_LEG = {"hip": 0.0, "thigh": 1.36, "calf": -2.65}
_GO2_CROUCH = {f"{leg}_{part}_joint": x for leg in ("FR", "FL", "RR", "RL") for part, x in _GO2_LEG.items()}
_G1_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_G1_SHOULDER = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw")
_G1_ARM = (*_G1_SHOULDER, "elbow", "wrist_roll", "wrist_pitch", "wrist_yaw")
_G1_JOINTS = (
    *(f"{side}_{part}_joint" for side in ("left", "right") for part in _G1_LEG),
    *(f"waist_{axis}_joint" for axis in ("yaw", "roll", "pitch")),
    *(f"{side}_{part}_joint" for side in ("left", "right") for part in _G1_ARM),
)

MODELS = {
    "go2": Model(
        Description(
            robot="go2",
            variant="standard",
            joint_names=tuple(_GO2_CROUCH),
            responses=responses(Response.DAMP, overheat=Response.STOP, low_battery=Response.STOP),
            period_s=PERIOD_S,
            streams=True,
            damping_kd=3.0,
            ramp_gains=(60.0, 5.0),
            ramp_s=1.5,
            rise_poses=(_GO2_CROUCH,),
            rest_poses=(_GO2_CROUCH,),
        ),
        layouts.GO_COMMAND,
        layouts.GO_STATE,
        hottest_c=(80,),
        controller="normal",
    ),
    "g1": Model(
        Description(
            robot="g1",
            joint_names=_G1_JOINTS,
            # Its orderly stop stands for as long as the operator takes, which a hot motor may not last.
            responses=responses(Response.DAMP, low_battery=Response.STOP),
            period_s=PERIOD_S,
            streams=True,
            damping_kd=5.0,
            needs_support=True,
        ),
        layouts.HG_COMMAND,
        layouts.HG_STATE,
        hottest_c=(85, 120),  # the casing and the winding
    ),
}
