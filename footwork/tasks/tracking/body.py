"""The robot as tracking needs it: with actions that correct a clip, and arms that can meet the legs."""

from dataclasses import fields, replace
from fnmatch import fnmatchcase

import mujoco
import numpy as np

from footwork.errors import unknown
from footwork.robots import Robot
from footwork.robots.g1 import g1
from footwork.tasks.tracking.settings import TrackSettings

_G1_ARM = {
    "shoulder_yaw_link": (0.044, [0, 0, -0.01, 0.0158, 0, -0.08]),
    "elbow_link": (0.038, [0.01, 0, -0.006, 0.13, 0, -0.01]),
}
"""The radius and the ends of a capsule around each part. They are stout, since the thigh's is slim."""


class _G1WithArms(Robot):
    """A walk keeps the arms clear of the thighs, so the built-in model does not pay for these contacts."""

    def spec(self) -> mujoco.MjSpec:
        spec, capsule = super().spec(), mujoco.mjtGeom.mjGEOM_CAPSULE
        for side in ("left", "right"):
            for link, (radius, ends) in _G1_ARM.items():
                name, unseen = f"{side}_{link}", {"contype": 0, "conaffinity": 0, "group": 3, "density": 0}
                spec.body(name).add_geom(name=name, type=capsule, size=[radius, 0, 0], fromto=ends, **unseen)
                spec.add_pair(geomname1=name, geomname2=f"{side}_thigh", condim=1)
        return spec


def for_tracking(robot: Robot, settings: TrackSettings) -> Robot:
    model = robot.model
    links = [model.body(i).name for i in range(1, model.nbody)]
    for name in settings.bodies:
        if name not in links:
            raise unknown(f"link of {robot.name} in env.bodies", name, links)
    for pattern in settings.joints:
        if not any(fnmatchcase(name, pattern) for name in robot.joints):
            raise unknown(f"joint of {robot.name} in env.joints", pattern, robot.joints)
    spans = np.ptp(robot.joint_limits, axis=1)
    ranges = np.minimum(
        settings.torque_share * robot.effort_limit / robot.kp, np.where(spans, 0.75 * spans, 1)
    )
    joints = {
        name: replace(joint, action_scale=float(size) * any(fnmatchcase(name, x) for x in settings.joints))
        for (name, joint), size in zip(robot.joints.items(), ranges)
    }
    built_in = robot.mjcf == g1().mjcf
    values = {field.name: getattr(robot, field.name) for field in fields(robot)}
    values["joints"] = joints
    return (_G1WithArms if built_in else Robot)(**values)
