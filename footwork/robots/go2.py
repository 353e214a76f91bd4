"""The Unitree Go2 quadruped."""

from itertools import product
from pathlib import Path

import mujoco

from footwork.robots.robot import Joint, Robot

_LEGS = ("FL", "FR", "RL", "RR")


def go2() -> Robot:
    """Return the Unitree Go2, whose default pose is standing."""
    joints = {}
    for leg in _LEGS:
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
        feet=tuple(f"{leg}_foot" for leg in _LEGS),
        foot_height_m=0.022,
        sides=(("FL", "FR"), ("RL", "RR")),
        lying_joint_pos=(0.0, 1.36, -2.65) * 4,
        lying_height_m=0.13,
        more_colliders=_more_colliders,
    )


def _more_colliders(spec: mujoco.MjSpec) -> None:
    """The trunk's box, the hip motors and whole legs. Legs meet their neighbours and the trunk."""
    kinds, collider = mujoco.mjtGeom, spec.find_default("go2_collider")

    def add(body: str, name: str, kind: mujoco.mjtGeom, **shape: object) -> None:
        spec.body(body).add_geom(collider, name=name, type=kind, **shape)

    for name in ("chest", "rump", *(f"{leg}_{part}" for leg in _LEGS for part in ("knee", "shin"))):
        spec.delete(spec.geom(name))
    add("base_link", "trunk", kinds.mjGEOM_BOX, size=[0.1881, 0.04675, 0.057])
    add(
        "base_link",
        "spine",
        kinds.mjGEOM_CAPSULE,
        size=[0.055, 0, 0],
        fromto=[-0.15, 0, 0, 0.28, 0, 0],
        contype=0,
    )
    spec.geom("head").size[0], spec.geom("head").pos = 0.047, [0.293, 0, -0.06]
    add("base_link", "brow", kinds.mjGEOM_SPHERE, size=[0.048, 0, 0], pos=[0.285, 0, 0.007])
    for leg in _LEGS:
        y = 1 if leg.endswith("L") else -1
        add(
            f"{leg}_hip",
            f"{leg}_motor",
            kinds.mjGEOM_CYLINDER,
            size=[0.046, 0, 0],
            fromto=[0, 0.06 * y, 0, 0, 0.1 * y, 0],
        )
        add(
            f"{leg}_thigh",
            f"{leg}_upper",
            kinds.mjGEOM_CAPSULE,
            size=[0.016, 0, 0],
            fromto=[0, 0, -0.02, 0, 0, -0.205],
        )
        add(
            f"{leg}_calf",
            f"{leg}_lower",
            kinds.mjGEOM_CAPSULE,
            size=[0.013, 0, 0],
            fromto=[0, 0, 0, 0.012, 0, -0.19],
        )
    neighbours = (("FL", "FR"), ("RL", "RR"), ("FL", "RL"), ("FR", "RR"))
    parts = ("upper", "lower")
    pairs = [(f"{a}_{x}", f"{b}_{y}") for (a, b), x, y in product(neighbours, parts, parts)]
    for first, second in pairs + [("spine", f"{leg}_lower") for leg in _LEGS]:
        spec.add_pair(geomname1=first, geomname2=second, condim=1)
