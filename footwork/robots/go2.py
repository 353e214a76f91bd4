"""The Unitree Go2 quadruped."""

from pathlib import Path

from footwork.robots.robot import Joint, Robot


def go2() -> Robot:
    """Return the Unitree Go2, whose default pose is standing."""
    legs = ("FL", "FR", "RL", "RR")
    joints = {}
    for leg in legs:
        outwards = 1 if leg.endswith("L") else -1
        thigh = 0.8 if leg.startswith("F") else 1.0
        joints[f"{leg}_hip_joint"] = Joint(0.1 * outwards, velocity_limit=30.1, action_scale=0.6)
        joints[f"{leg}_thigh_joint"] = Joint(thigh, velocity_limit=30.1, action_scale=1.1)
        joints[f"{leg}_calf_joint"] = Joint(-1.5, velocity_limit=15.7, action_scale=1.1)
    return Robot(
        name="go2",
        variant="standard",
        mjcf=Path(__file__).parents[1] / "assets/robots/go2.xml",
        base="base_link",
        joints=joints,
        feet=tuple(f"{leg}_foot" for leg in legs),
        foot_height_m=0.022,
        sides=(("FL", "FR"), ("RL", "RR")),
        lying_joint_pos=(0.0, 1.36, -2.65) * 4,
        lying_height_m=0.13,
    )
