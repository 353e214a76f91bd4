"""The T1 as its driver knows it: joints, limits, gains, and what each fault leads to."""

from collections.abc import Mapping

from footwork.sim2real.runtime.driver import Description, Limits, Response, responses

PERIOD_S = 0.002
OVERSPEED = 1.2
"""Times a joint's top speed."""
# The range in rad and the top speed in rad/s, on the left, from Booster's T1_serial.urdf. Then the kp and kd
# with which Booster Gym has the robot stand before its policy starts, and its kd while that runs.
_HEAD = {
    "AAHead_yaw": (-1.57, 1.57, 12.56, 5.0, 0.1, 0.2),
    "Head_pitch": (-0.35, 1.22, 12.56, 5.0, 0.1, 0.2),
}
_ARM = {
    "Shoulder_Pitch": (-3.31, 1.22, 18.84, 40.0, 0.5, 0.5),
    "Shoulder_Roll": (-1.74, 1.57, 18.84, 50.0, 1.5, 0.5),
    "Elbow_Pitch": (-2.27, 2.27, 18.84, 20.0, 0.2, 0.5),
    "Elbow_Yaw": (-2.44, 0.0, 18.84, 10.0, 0.2, 0.5),
}
_WAIST = {"Waist": (-1.57, 1.57, 10.88, 100.0, 5.0, 5.0)}
_LEG = {
    "Hip_Pitch": (-1.8, 1.57, 12.5, 350.0, 7.5, 5.0),
    "Hip_Roll": (-0.2, 1.57, 10.9, 350.0, 7.5, 5.0),
    "Hip_Yaw": (-1.0, 1.0, 10.9, 180.0, 3.0, 5.0),
    "Knee_Pitch": (0.0, 2.34, 11.7, 350.0, 5.5, 5.0),
    "Ankle_Pitch": (-0.87, 0.35, 18.8, 450.0, 0.5, 3.0),
    "Ankle_Roll": (-0.44, 0.44, 12.4, 450.0, 0.5, 3.0),
}


def _both_sides(parts: Mapping[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
    joints = {f"Left_{part}": x for part, x in parts.items()}
    for part, (low, high, *rest) in parts.items():
        joints[f"Right_{part}"] = (low, high, *rest) if part.endswith("Pitch") else (-high, -low, *rest)
    return joints


_UPPER = {**_HEAD, **_both_sides(_ARM)}
_JOINTS = {**_UPPER, **_WAIST, **_both_sides(_LEG)}
JOINTS = tuple(_JOINTS)
"""In the order of the serial form of Booster's messages."""
ANKLE_TORQUES = {name: 24.0 if name.endswith("Pitch") else 15.0 for name in JOINTS if "Ankle" in name}
"""The most that the host asks of each, in N m, as in Booster Gym."""

T1 = Description(
    robot="t1",
    joint_names=JOINTS,
    # Booster states no limits for heat or charge. Ours are guesses, which are no reason to drop a robot.
    responses=responses(Response.DAMP, overheat=Response.STOP, low_battery=Response.STOP),
    period_s=PERIOD_S,
    streams=True,
    joint_limits={name: (x[0], x[1]) for name, x in _JOINTS.items()},
    limits=Limits(
        # Booster states no bounds. Its own programs go up to kp 450 and kd 7.5, and to kp 50 in the arms.
        kp={name: (1.0, 100.0) if name in _UPPER else (10.0, 500.0) for name in JOINTS},
        kd={name: (0.05, 5.0) if name in _UPPER else (0.1, 10.0) for name in JOINTS},
        control_dt=(PERIOD_S, 0.04),
        falls=True,
        joint_speed={name: OVERSPEED * x[2] for name, x in _JOINTS.items()},
        body_rate=12.0,
        commands={"forward": 3.0, "left": 2.0, "turn": 4.0},
    ),
    damping_kd={name: x[5] for name, x in _JOINTS.items()},
    ramp_gains={name: (x[3], x[4]) for name, x in _JOINTS.items()},
    needs_support=True,
)
