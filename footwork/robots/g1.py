"""The Unitree G1 humanoid with 29 joints."""

from pathlib import Path

from footwork.robots.robot import Joint, Robot


def g1() -> Robot:
    """Return the Unitree G1. Actions move its legs; the waist and arms hold their default pose."""
    joints = {}
    for side in ("left", "right"):
        # The three pitch angles sum to zero, which keeps the sole flat.
        joints[f"{side}_hip_pitch_joint"] = Joint(-0.2, velocity_limit=32, action_scale=1.0)
        joints[f"{side}_hip_roll_joint"] = Joint(0.0, velocity_limit=32, action_scale=0.5)
        joints[f"{side}_hip_yaw_joint"] = Joint(0.0, velocity_limit=32, action_scale=0.5)
        joints[f"{side}_knee_joint"] = Joint(0.42, velocity_limit=20, action_scale=1.2)
        joints[f"{side}_ankle_pitch_joint"] = Joint(-0.22, velocity_limit=37, action_scale=0.8)
        joints[f"{side}_ankle_roll_joint"] = Joint(0.0, velocity_limit=37, action_scale=0.4)
    joints["waist_yaw_joint"] = Joint(0.0, velocity_limit=32, action_scale=0.0)
    joints["waist_roll_joint"] = Joint(0.0, velocity_limit=37, action_scale=0.0)
    joints["waist_pitch_joint"] = Joint(0.0, velocity_limit=37, action_scale=0.0)
    for side, outwards in (("left", 1), ("right", -1)):
        joints[f"{side}_shoulder_pitch_joint"] = Joint(0.2, velocity_limit=37, action_scale=0.0)
        joints[f"{side}_shoulder_roll_joint"] = Joint(0.25 * outwards, velocity_limit=37, action_scale=0.0)
        joints[f"{side}_shoulder_yaw_joint"] = Joint(0.0, velocity_limit=37, action_scale=0.0)
        joints[f"{side}_elbow_joint"] = Joint(0.9, velocity_limit=37, action_scale=0.0)
        joints[f"{side}_wrist_roll_joint"] = Joint(0.0, velocity_limit=37, action_scale=0.0)
        joints[f"{side}_wrist_pitch_joint"] = Joint(0.0, velocity_limit=22, action_scale=0.0)
        joints[f"{side}_wrist_yaw_joint"] = Joint(0.0, velocity_limit=22, action_scale=0.0)
    return Robot(
        name="g1",
        variant="29dof",
        mjcf=Path(__file__).parents[1] / "assets/robots/g1.xml",
        base="pelvis",
        joints=joints,
        feet=("left_foot", "right_foot"),
        foot_height_m=0.005,
        sides=(("left", "right"),),
    )
