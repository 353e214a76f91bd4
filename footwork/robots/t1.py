"""The Booster T1 humanoid, with 23 joints in serial form."""

from pathlib import Path

from footwork.robots.robot import Joint, Robot

_SIDES = (("Left", 1), ("Right", -1))


def t1() -> Robot:
    """Return the Booster T1. Actions move its legs; the head, arms and waist hold their pose."""
    joints = dict.fromkeys(("AAHead_yaw", "Head_pitch"), Joint(0.0, velocity_limit=12.56, action_scale=0.0))
    for side, outwards in _SIDES:
        arm = {"Shoulder_Pitch": 0.2, "Shoulder_Roll": -1.35 * outwards, "Elbow_Pitch": 0.0}
        for name, angle in (arm | {"Elbow_Yaw": -0.5 * outwards}).items():
            joints[f"{side}_{name}"] = Joint(angle, velocity_limit=18.84, action_scale=0.0)
    joints["Waist"] = Joint(0.0, velocity_limit=10.88, action_scale=0.0)
    for side, _ in _SIDES:
        # The three pitch angles sum to zero, which keeps the sole flat.
        joints[f"{side}_Hip_Pitch"] = Joint(-0.26, velocity_limit=12.5, action_scale=0.8)
        joints[f"{side}_Hip_Roll"] = Joint(0.0, velocity_limit=10.9, action_scale=0.4)
        joints[f"{side}_Hip_Yaw"] = Joint(0.0, velocity_limit=10.9, action_scale=0.4)
        joints[f"{side}_Knee_Pitch"] = Joint(0.48, velocity_limit=11.7, action_scale=1.0)
        joints[f"{side}_Ankle_Pitch"] = Joint(-0.22, velocity_limit=18.8, action_scale=0.6)
        joints[f"{side}_Ankle_Roll"] = Joint(0.0, velocity_limit=12.4, action_scale=0.35)
    return Robot(
        name="t1",
        variant="23dof",
        mjcf=Path(__file__).parents[1] / "assets/robots/t1.xml",
        base="Trunk",
        joints=joints,
        feet=("Left_foot", "Right_foot"),
        foot_height_m=0.005,
        sides=(("Left", "Right"),),
    )
