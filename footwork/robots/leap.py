"""The right LEAP hand: three fingers and a thumb, with four Dynamixel XC330 servos in each."""

import math
from pathlib import Path

from footwork.robots.robot import Joint, Robot, Servo


def leap() -> Robot:
    """Return the LEAP hand, cupped. The middle finger stands back, so that a ball stays in the hollow."""
    finger = {"mcp": 0.8, "rot": 0.0, "pip": 0.8, "dip": 0.8}
    pose = {f"{name}_{joint}": angle for name in ("if", "mf", "rf") for joint, angle in finger.items()}
    pose |= {"mf_mcp": 0.5, "th_cmc": 0.8, "th_axl": 0.8, "th_mcp": 0.8, "th_ipl": 0.0}
    return Robot(
        name="leap",
        variant="right",
        mjcf=Path(__file__).parents[1] / "assets/robots/leap.xml",
        base="palm",
        joints={name: Joint(angle, velocity_limit=8.48, action_scale=0.6) for name, angle in pose.items()},
        servo=Servo(tick_rad=2 * math.pi / 4096, backlash_rad=0.0),
    )
