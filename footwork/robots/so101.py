"""The SO-101 follower arm, with six Feetech STS3215 servos."""

import math
from pathlib import Path

from footwork.robots.robot import Gripper, Joint, Robot, Servo


def so101() -> Robot:
    """Return the SO-101, whose default pose holds the open gripper above the table, pointing down."""
    pose = {
        "shoulder_pan": 0.0,
        "shoulder_lift": -0.45,
        "elbow_flex": 0.35,
        "wrist_flex": 1.45,
        "wrist_roll": 0.0,
        "gripper": 0.45,
    }
    return Robot(
        name="so101",
        variant="follower",
        mjcf=Path(__file__).parents[1] / "assets/robots/so101.xml",
        base="base",
        joints={name: Joint(angle, velocity_limit=4.4, action_scale=0.35) for name, angle in pose.items()},
        servo=Servo(tick_rad=2 * math.pi / 4096, backlash_rad=math.radians(0.5)),
        end_effector="grasp",
        gripper=Gripper("gripper", open_pos=0.9, closed_pos=-0.1, pads=("fixed_finger", "moving_finger")),
    )
