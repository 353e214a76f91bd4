"""What differs between Unitree's robots: motor slots, limits, poses, and what each fault leads to."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from footwork.sim2real.drivers.unitree import layouts
from footwork.sim2real.drivers.unitree.revisions import (
    G1_JOINTS,
    G1_LEGS_AND_WAIST,
    REVISIONS,
    UNKNOWN,
    Revision,
)
from footwork.sim2real.runtime.driver import Description, Limits, Response, responses

PERIOD_S = 0.002
COMMAND_TOPIC, STATE_TOPIC, BATTERY_TOPIC = "rt/lowcmd", "rt/lowstate", "rt/lf/bmsstate"
LOW_BATTERY_PERCENT = 10
CRC_STREAK = 10
HEADER, LOW_LEVEL = (0xFE, 0xEF), 0xFF
G1_VARIANTS = {number: revision.layout for number, revision in REVISIONS.items()}
"""The joint layout, by `mode_machine`. Simulators send 0."""
EMULATOR_MARK = b"footwork"
"""What the emulator puts into the 8 bytes of each state's `version`."""
OVERSPEED = 1.2
"""Times a motor's top speed. No motor drives its joint so fast: it is a fall, or a wrong reading."""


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
    low_battery_percent: int = LOW_BATTERY_PERCENT
    slot_names: tuple[str, ...] = ()
    """The joint of each motor slot, if the description leaves some out."""
    absent: tuple[str, ...] = ()
    """The joints that this robot lacks or has locked. Their motors are left off, and their faults ignored."""
    arms: tuple[str, ...] = ()
    """The joints without which the robot can still stand."""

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
        """Whether its state has a `motorstate` for each motor, whose bits Unitree has named."""
        return "motorstate" in (self.state.dtype["motor_state"].base.names or ())


_GO2_LEG = {"hip": 0.0, "thigh": 1.36, "calf": -2.65}
_GO2_CROUCH = {f"{leg}_{part}_joint": x for leg in ("FR", "FL", "RR", "RL") for part, x in _GO2_LEG.items()}
# From the URDFs in unitree_ros: the range in rad, and the top speed in rad/s.
_GO2_PARTS = {
    "hip": (-1.0472, 1.0472, 30.1),
    "thigh": (-1.5708, 3.4907, 30.1),
    "calf": (-2.7227, -0.83776, 20.07),
}
_GO2_JOINTS = {name: _GO2_PARTS[name.split("_")[1]] for name in _GO2_CROUCH}
_GO2_JOINTS |= dict.fromkeys(("RR_thigh_joint", "RL_thigh_joint"), (-0.5236, 4.5379, 30.1))
_G1_PARTS = {  # on the left, and with the fastest motors of any revision
    "hip_pitch": (-2.5307, 2.8798, 32),
    "hip_roll": (-0.5236, 2.9671, 32),
    "hip_yaw": (-2.7576, 2.7576, 32),
    "knee": (-0.087267, 2.8798, 20),
    "ankle_pitch": (-0.87267, 0.5236, 37),
    "ankle_roll": (-0.2618, 0.2618, 37),
    "waist_yaw": (-2.618, 2.618, 32),
    "waist_roll": (-0.52, 0.52, 37),
    "waist_pitch": (-0.52, 0.52, 37),
    "shoulder_pitch": (-3.0892, 2.6704, 37),
    "shoulder_roll": (-1.5882, 2.2515, 37),
    "shoulder_yaw": (-2.618, 2.618, 37),
    "elbow": (-1.0472, 2.0944, 37),
    "wrist_roll": (-1.97223, 1.97223, 37),
    "wrist_pitch": (-1.61443, 1.61443, 27),
    "wrist_yaw": (-1.61443, 1.61443, 27),
}


def _g1_joint(name: str, revision: Revision) -> tuple[float, float, float]:
    part = name.removeprefix("left_").removeprefix("right_").removesuffix("_joint")
    low, high, speed = _G1_PARTS[part]
    slower: dict[str, float] = {}
    if revision.hip_pitch_ratio == 22.5:
        slower["hip_pitch"] = 20
    known = revision.hip_pitch_ratio is not None
    if known and not revision.deprecated:
        slower |= {"hip_roll": 20, "ankle_pitch": 30, "ankle_roll": 30, "waist_roll": 30, "waist_pitch": 30}
    if known and revision.wrist_motor == 4010:
        slower |= {"wrist_pitch": 22, "wrist_yaw": 22}
    mirrored = name.startswith("right_") and part.endswith("_roll")
    return -high if mirrored else low, -low if mirrored else high, slower.get(part, speed)


def g1_model(revision: Revision, joint_names: tuple[str, ...] | None = None) -> Model:
    """Describe one revision of the G1. By default, `joint_names` are those that it can move."""
    names = joint_names or revision.joints_with()
    joints = {name: _g1_joint(name, revision) for name in names}
    description = Description(
        robot="g1",
        joint_names=names,
        # Its orderly stop stands for as long as the operator takes, which a hot leg may not last.
        responses=responses(Response.DAMP, low_battery=Response.STOP),
        period_s=PERIOD_S,
        streams=True,
        joint_limits={name: x[:2] for name, x in joints.items()},
        limits=Limits(
            # Unitree states no bounds. Its own programs go up to kp 200 and kd 10, and to kp 40 in the arms.
            kp={name: (2.0, 500.0 if name in G1_LEGS_AND_WAIST else 200.0) for name in names},
            kd=(0.1, 20.0),
            control_dt=(PERIOD_S, 0.04),
            falls=True,
            joint_speed={name: OVERSPEED * x[2] for name, x in joints.items()},
            body_rate=12.0,
            commands={"forward": 4.0, "left": 2.0, "turn": 5.0},
        ),
        damping_kd=5.0,
        needs_support=True,
    )
    return Model(
        description,
        layouts.HG_COMMAND,
        layouts.HG_STATE,
        hottest_c=(85, 120),  # the casing and the winding
        low_battery_percent=20,
        slot_names=G1_JOINTS,
        absent=revision.absent,
        arms=G1_JOINTS[len(G1_LEGS_AND_WAIST) :],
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
            joint_limits={name: x[:2] for name, x in _GO2_JOINTS.items()},
            limits=Limits(
                # Unitree states no bounds. Its own programs go up to kp 80 and kd 5.
                kp=(5.0, 160.0),
                kd=(0.1, 10.0),
                control_dt=(PERIOD_S, 0.04),
                falls=True,
                joint_speed={name: OVERSPEED * x[2] for name, x in _GO2_JOINTS.items()},
                body_rate=20.0,
                commands={"forward": 5.0, "left": 3.0, "turn": 6.0},
            ),
            damping_kd=3.0,
            ramp_gains=(60.0, 5.0),
            ramp_s=1.5,
            rise_poses=(_GO2_CROUCH,),
            rest_poses=(_GO2_CROUCH,),
        ),
        layouts.GO_COMMAND,
        layouts.GO_STATE,
        hottest_c=(85,),  # Unitree's GO-M8010-6 motor switches itself off at 90
        controller="normal",
    ),
    "g1": g1_model(UNKNOWN),
}
_GO2_W_NAMES = ("go2w", "go2w_description")  # as Unitree's MJCF and URDF call it
_WHEEL_SPEED = 30.1


def model_of(robot: str, joint_names: Collection[str] = ()) -> Model | None:
    """Find a robot's model. A Go2-W's wheels are `foot` joints in Unitree's URDF, and `wheel` in its MJCF."""
    if robot not in _GO2_W_NAMES:
        return MODELS.get(robot)
    part, go2 = "wheel" if "FR_wheel_joint" in joint_names else "foot", MODELS["go2"]
    wheels = tuple(f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL"))
    speeds = {name: x[2] for name, x in _GO2_JOINTS.items()} | dict.fromkeys(wheels, _WHEEL_SPEED)
    description = replace(
        go2.description,
        robot=robot,
        variant=None,
        joint_names=(*go2.description.joint_names, *wheels),
        limits=replace(go2.description.limits, joint_speed={k: OVERSPEED * x for k, x in speeds.items()}),
        wheels=wheels,
    )
    return go2._replace(description=description, controller="ai-w")
