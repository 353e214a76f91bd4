"""The Unitree G1 humanoid. Its MJCF is revision 1.0 with 29 joints, and each variant is an edit of that."""

import hashlib
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from footwork.formats.files import cache_folder, write_bytes
from footwork.robots.robot import STAND_IN, Gearing, Joint, Robot

_MJCF = Path(__file__).parents[1] / "assets/robots/g1.xml"
_SIDES = (("left", 1), ("right", -1))
_WAIST_TILT = ("waist_roll_joint", "waist_pitch_joint")
# Revision 1.0 gears its hip pitch 14.3 to 1. Robots of mode_machine 10, 11, 12, 15 and 16 have 22.5 to 1.
_STRONG_HIPS = Gearing(("left_hip_pitch_joint", "right_hip_pitch_joint"), 0.0251, 139.0, 20.0)


def g1() -> Robot:
    """Return the Unitree G1, revision 1.0. Actions move its legs; the waist and arms hold their pose."""
    if (variant := STAND_IN.get()) in (g1_23dof, g1_locked_waist, g1_deprecated):
        return variant()
    return _robot("29dof_rev_1_0", None)


def g1_locked_waist() -> Robot:
    """Return the G1 whose waist only turns: roll and pitch are locked, which leaves 27 joints."""
    model = ElementTree.parse(_MJCF).getroot()
    _remove(model, *_WAIST_TILT)
    return _robot("29dof_locked_waist_rev_1_0", model)


def g1_23dof() -> Robot:
    """Return the G1 with 23 joints, whose waist only turns and whose wrists only roll."""
    model = ElementTree.parse(_MJCF).getroot()
    torso, waist = _body(model, "torso_link"), _body(model, "waist_yaw_link")
    _remove(model, *_WAIST_TILT)
    torso.insert(0, _find(waist, "joint"))
    torso.set("pos", "-0.0039635 0 0.044")
    _body(model, "pelvis").append(torso)
    _remove(model, "waist_yaw_link")
    for side, y in _SIDES:
        forearm = _body(model, f"{side}_wrist_roll_link")
        hand = ElementTree.SubElement(forearm, "frame", pos="0.084 0 0")
        hand.extend(_body(model, f"{side}_wrist_yaw_link").findall("geom"))
        forearm.extend(_body(model, f"{side}_wrist_pitch_link").findall("geom"))
        _find(forearm, "geom[@type='capsule']").set("fromto", "0.038 0 0 0.084 0 0")
        _remove(model, f"{side}_wrist_pitch_link")
        forearm.set("name", f"{side}_wrist_roll_rubber_hand")
        inertia = f"0.000196135 0.0020028 0.00194181 {-4.19817e-6 * y} -3.95086e-5 {2.49774e-6 * y}"
        _set_inertial(forearm, 0.356929, f"0.107947 {0.00163512 * y} 0.00202245", inertia)
    return _robot("23dof_rev_1_0", model)


def g1_deprecated() -> Robot:
    """Return the G1 from before revision 1.0, with a heavier torso, for the policies that trained on it."""
    model = ElementTree.parse(_MJCF).getroot()
    for motors, limit in (("g1_hip_roll", 88), ("g1_ankle", 50), ("g1_waist", 50)):
        _find(model, f".//default[@class='{motors}']/position").set("forcerange", f"-{limit} {limit}")
    yaw, roll, torso = (_body(model, f"{name}_link") for name in ("waist_yaw", "waist_roll", "torso"))
    inertia = "9.9587e-5 0.00012411 0.00015586 -1.833e-6 -1.2617e-5 -1.18e-7"
    _set_inertial(yaw, 0.244, "0.003964 0 0.018769", inertia)
    _set_inertial(roll, 0.047, "0 -0.000236 0.010111", "7.515e-6 6.398e-6 3.988e-6 0 0 9.9e-8")
    inertia = "0.123951 0.111952 0.032657 -8.9e-5 -0.00329 7.4e-5"
    _set_inertial(torso, 9.598, "0.00331658 0.000261533 0.179856", inertia)
    roll.set("pos", "-0.0039635 0 0.035")
    torso.set("pos", "0 0 0.019")
    _find(torso, "frame").set("pos", "0 0 0")
    _body(model, "left_shoulder_pitch_link").set("pos", "0.0039563 0.10022 0.23778")
    _body(model, "right_shoulder_pitch_link").set("pos", "0.0039563 -0.10021 0.23778")
    return replace(_robot("29dof", model, _joints(hip_roll_speed=32, ankle_speed=37)), other_gearings=())


def _joints(hip_roll_speed: float = 20, ankle_speed: float = 30) -> dict[str, Joint]:
    """All 29 joints. The waist's roll and pitch have the ankle's motors."""
    joints = {}
    for side, _ in _SIDES:
        # The three pitch angles sum to zero, which keeps the sole flat.
        joints[f"{side}_hip_pitch_joint"] = Joint(-0.2, velocity_limit=32, action_scale=1.0)
        joints[f"{side}_hip_roll_joint"] = Joint(0.0, velocity_limit=hip_roll_speed, action_scale=0.5)
        joints[f"{side}_hip_yaw_joint"] = Joint(0.0, velocity_limit=32, action_scale=0.5)
        joints[f"{side}_knee_joint"] = Joint(0.42, velocity_limit=20, action_scale=1.2)
        joints[f"{side}_ankle_pitch_joint"] = Joint(-0.22, velocity_limit=ankle_speed, action_scale=0.8)
        joints[f"{side}_ankle_roll_joint"] = Joint(0.0, velocity_limit=ankle_speed, action_scale=0.4)
    joints["waist_yaw_joint"] = Joint(0.0, velocity_limit=32, action_scale=0.0)
    joints |= dict.fromkeys(_WAIST_TILT, Joint(0.0, velocity_limit=ankle_speed, action_scale=0.0))
    for side, outwards in _SIDES:
        joints[f"{side}_shoulder_pitch_joint"] = Joint(0.2, velocity_limit=37, action_scale=0.0)
        joints[f"{side}_shoulder_roll_joint"] = Joint(0.25 * outwards, velocity_limit=37, action_scale=0.0)
        joints[f"{side}_shoulder_yaw_joint"] = Joint(0.0, velocity_limit=37, action_scale=0.0)
        joints[f"{side}_elbow_joint"] = Joint(0.9, velocity_limit=37, action_scale=0.0)
        joints[f"{side}_wrist_roll_joint"] = Joint(0.0, velocity_limit=37, action_scale=0.0)
        joints[f"{side}_wrist_pitch_joint"] = Joint(0.0, velocity_limit=22, action_scale=0.0)
        joints[f"{side}_wrist_yaw_joint"] = Joint(0.0, velocity_limit=22, action_scale=0.0)
    return joints


def _robot(variant: str, edited: Element | None, joints: dict[str, Joint] | None = None) -> Robot:
    joints, mjcf = joints or _joints(), _MJCF
    if edited is not None:
        present = {joint.get("name") for joint in edited.iter("joint")}
        joints = {name: joint for name, joint in joints.items() if name in present}
        mjcf = _save(edited, variant, joints)
    return Robot(
        name="g1",
        variant=variant,
        mjcf=mjcf,
        base="pelvis",
        joints=joints,
        feet=("left_foot", "right_foot"),
        foot_height_m=0.005,
        sides=(("left", "right"),),
        other_gearings=(_STRONG_HIPS,),
    )


def _save(model: Element, variant: str, joints: dict[str, Joint]) -> Path:
    """Fit the actuators and the keyframe to the joints, and cache the model, since `Robot.mjcf` is a file."""
    motors, home = _find(model, "actuator"), _find(model, "keyframe/key")
    motors[:] = [motor for motor in motors if motor.get("joint") in joints]
    pose = [str(joint.default_pos) for joint in joints.values()]
    home.attrib |= {"qpos": " ".join(home.attrib["qpos"].split()[:7] + pose), "ctrl": " ".join(pose)}
    text = ElementTree.tostring(model)
    path = cache_folder("robots") / f"g1_{variant}-{hashlib.sha256(text).hexdigest()[:12]}.xml"
    if not path.exists() or path.read_bytes() != text:
        write_bytes(path, text)
    return path


def _find(parent: Element, path: str) -> Element:
    return next(parent.iterfind(path))


def _body(model: Element, name: str) -> Element:
    return _find(model, f".//body[@name='{name}']")


def _remove(model: Element, *names: str) -> None:
    for body in list(model.iter("body")):
        body[:] = [child for child in body if child.get("name") not in names]


def _set_inertial(body: Element, mass_kg: float, com: str, full_inertia: str) -> None:
    _find(body, "inertial").attrib = {"mass": str(mass_kg), "pos": com, "fullinertia": full_inertia}
