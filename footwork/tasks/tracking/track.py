"""Follow motion clips with the whole body."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from fnmatch import fnmatchcase

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork import robots
from footwork.errors import UserError, unknown
from footwork.formats.motion.clip import ROOT
from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.robots.reference import posed
from footwork.tasks import legged, mirrors, observations
from footwork.tasks import rewards as shared_rewards
from footwork.tasks.controller import Filter, Observation, Sensors
from footwork.tasks.interface import Mirror
from footwork.tasks.randomization import Pushes
from footwork.tasks.task import Privileged, Task
from footwork.tasks.tracking import player, rewards
from footwork.tasks.tracking.balance import Balance
from footwork.tasks.tracking.clips import read_clips, size_of
from footwork.tasks.tracking.odometry import Odometry, as_in_base
from footwork.tasks.tracking.recipes import for_clips
from footwork.tasks.tracking.reference import Reference, Starts
from footwork.tasks.tracking.settings import TrackSettings
from footwork.tasks.tracking.tables import Tables, feet_travel_m, leg_joints, tabulate
from footwork.tasks.world import World

LEAST_TILT_LIMIT = 0.8
WIDEST_SCALE_RAD = 1.2
STAND_S = 1.5
"""An episode goes on for this long after its clip, so that the policy learns to stay standing."""
_G1_ARM = {
    "shoulder_yaw_link": (0.044, [0, 0, -0.01, 0.0158, 0, -0.08]),
    "elbow_link": (0.038, [0.01, 0, -0.006, 0.13, 0, -0.01]),
}
"""The radius and the ends of a capsule around each part. They are stout, since the thigh's is slim."""


def track(robot: Robot, settings: TrackSettings, seed: int = 0) -> Task:
    """The motion-tracking task."""
    dt = settings.control_dt(robot)
    if settings.clips and not math.isclose(settings.clips_dt, dt, rel_tol=1e-6):
        raise UserError(
            f"the stored clips have a row every {settings.clips_dt:g} s, but the control step is {dt:g} s; "
            "keep the control.decimation that they were read with, or train with --motion again"
        )
    clips = settings.clips or read_clips(robot, settings.motion, settings.fps, dt)
    if any(clip.rows.shape[1] != ROOT + len(robot.joints) for clip in clips):
        raise UserError(f"the clips are for another robot than {robot.name}; leave out --robot")
    robot = for_tracking(robot, settings)
    tables = tabulate(robot, clips, settings.bodies, dt, inertial=settings.inertial_feedforward)
    clock = player.Player(clips, tables, in_base := as_in_base(robot), settings.heading_slack_rad)
    pushed = shared_rewards.upset(settings.recovery_speed)
    upset = (lambda world: pushed(world).clamp(max=1)) if settings.recovery_speed else None
    reference = Reference(clock, settings.bodies, upset)
    odometry = Odometry(robot, dt) if settings.leg_odometry else None
    most_tilt = _most_tilt(robot, tables.qpos)
    tilt_limit = round(min(max(most_tilt + settings.tilt_margin, LEAST_TILT_LIMIT), math.pi), 3)
    lost = rewards.lost(robot, reference, settings.lost_m, tilt_limit, settings.lost_height_m)
    starts = Starts(reference, settings.sampling, lambda world: world.terminated, dt)

    randomizers = legged.legged_randomizers(robot, settings.randomization)
    curricula: dict[str, Callable[[World, Tensor], Tensor]] = {"failures": starts.count_failures}
    if isinstance(pushes := randomizers.get("pushes"), Pushes) and settings.least_push_fraction < 1:
        easing = legged.PushCurriculum(settings.least_push_fraction)
        randomizers["pushes"], curricula["push_level"] = replace(pushes, factor=easing.factor), easing

    def over(world: World) -> Tensor:
        stood = reference.standing_steps(world) >= STAND_S / dt
        if not world.training:
            return stood
        long_enough = world.episode_steps >= settings.sampling.episode_s / dt
        return stood | long_enough

    return Task(
        name=f"{robot.name}-track",
        robot=robot,
        scene=legged.flat_ground,
        start=starts,
        actor=_actor(robot, tables, odometry, in_base),
        critic=_privileged(robot, reference, settings),
        filter=_filter(odometry.filter, in_base) if odometry else None,
        rewards=rewards.tracking_rewards(robot, reference, settings),
        min_reward=0.0,
        terminations={"lost": lost},
        truncations={"over": over},
        commands=reference,
        randomizers=randomizers,
        curricula=curricula,
        metrics=rewards.metrics(reference, len(robot.feet)),
        decimation=round(dt / robot.model.opt.timestep),
        episode_s=max(clip.steps for clip in clips) * dt + STAND_S,
        history=settings.history,
        tilt_limit=float(tilt_limit),
        clock=clock,
        clips=clips,
        ghost=reference.ghost,
        recipes=for_clips(feet_travel_m(tables) / size_of(robot)),
        scenario="clip",
        balances=True,
    )


def _most_tilt(robot: Robot, qpos: np.ndarray) -> float:
    """Of the base, which ends an episode, and of the IMU's link, which the runtime watches."""
    links = [robot.model.body(name).id for name in (robot.base, robot.imu_body or robot.base)]
    upright = min(data.xmat[links, 8].min() for data in posed(robot.model, qpos))
    return math.acos(np.clip(upright, -1, 1))


def _filter(of_base: Filter, in_base: Callable[[Sensors], Sensors]) -> Filter:
    return replace(of_base, update=lambda sensors, state: of_base.update(in_base(sensors), state))


def _actor(
    robot: Robot, tables: Tables, odometry: Odometry | None, in_base: Callable[[Sensors], Sensors]
) -> dict[str, Observation]:
    def from_base(observation: Observation) -> Observation:
        return replace(observation, term=lambda sensors, memory: observation.term(in_base(sensors), memory))

    terms = {
        "errors": (player.pose_errors if odometry else player.errors)(robot, tables),
        "preview": player.outlook(robot, tables) if odometry else player.preview(tables),
        "last_action": observations.last_action(robot),
        **({"odometry": odometry.errors(tables), "sway": player.sway(robot, tables)} if odometry else {}),
    }
    return {name: from_base(x) for name, x in terms.items()}


def _privileged(robot: Robot, reference: Reference, settings: TrackSettings) -> dict[str, Privileged]:
    def off_the_clip(world: World) -> Tensor:
        off = reference.errors(world)
        return torch.cat(
            [reference.position_error(world), off.velocity[:, :3], off.rotation_b, off.feet.flatten(1)], 1
        )

    vector, scalar, level = mirrors.VECTOR, mirrors.SCALAR, Mirror.signs(1, -1)
    terms = {
        "errors": Privileged(
            off_the_clip, Mirror.join([vector, vector, mirrors.ROTATION, mirrors.feet(robot, vector)])
        ),
        "contact": Privileged(lambda world: world.foot_contact, mirrors.feet(robot)),
        "friction": Privileged(lambda world: world.sim.parameter(Parameter.FRICTION)[:, :1], scalar),
        "delay": Privileged(lambda world: world.sim.parameter(Parameter.DELAY)[:, None], scalar),
        "mass": Privileged(
            lambda world: world.sim.parameter(Parameter.BODY_MASS)[:, world.base, None], scalar
        ),
        "com": Privileged(lambda world: world.sim.parameter(Parameter.BODY_COM)[:, world.base, :2], level),
    }
    if settings.rewards.capture_point:
        terms["capture_point"] = Privileged(Balance(robot, reference).error, level)
    if settings.recovery_speed:
        terms["recovering"] = Privileged(shared_rewards.upset(settings.recovery_speed), scalar)
    return terms


class _G1WithArms(Robot):
    """The G1 with arm-thigh collisions, which the built-in model leaves out since a walk needs none."""

    def spec(self) -> mujoco.MjSpec:
        spec, capsule = super().spec(), mujoco.mjtGeom.mjGEOM_CAPSULE
        for side in ("left", "right"):
            for link, (radius, ends) in _G1_ARM.items():
                name, unseen = f"{side}_{link}", {"contype": 0, "conaffinity": 0, "group": 3, "density": 0}
                spec.body(name).add_geom(name=name, type=capsule, size=[radius, 0, 0], fromto=ends, **unseen)
                spec.add_pair(geomname1=name, geomname2=f"{side}_thigh", condim=1)
        return spec


def for_tracking(robot: Robot, settings: TrackSettings) -> Robot:
    """The robot with the gains and action scales that correct a clip. The G1 gets arm-thigh collisions."""
    model = robot.model
    links = [model.body(i).name for i in range(1, model.nbody)]
    for name in settings.bodies:
        if name not in links:
            raise unknown(f"link of {robot.name} in env.bodies", name, links)
    for pattern in settings.joints:
        if not any(fnmatchcase(name, pattern) for name in robot.joints):
            raise unknown(f"joint of {robot.name} in env.joints", pattern, robot.joints)
    robot = settings.control.on(_with_scales(robot, settings))
    if settings.control.kp:  # the scales follow from kp, and a lone kp is for the joints that have one
        robot = settings.control.on(_with_scales(robot, settings))
    values = {field.name: getattr(robot, field.name) for field in fields(robot)}
    key = robots.find("g1", robot.variant)
    return (_G1WithArms if key and robot.mjcf == robots.load(key).mjcf else Robot)(**values)


def _with_scales(robot: Robot, settings: TrackSettings) -> Robot:
    spans = np.ptp(robot.joint_limits, axis=1)
    scales = settings.torque_fraction * robot.effort_limit / robot.kp
    scales = np.minimum(scales, np.where(spans, 0.75 * spans, 1))
    if settings.stepping_scales:
        walking = robot.action_scale * np.isin(robot.joint_names, leg_joints(robot))
        scales = np.maximum(scales.clip(max=WIDEST_SCALE_RAD), walking)
    joints = {
        name: replace(joint, action_scale=float(size) * any(fnmatchcase(name, x) for x in settings.joints))
        for (name, joint), size in zip(robot.joints.items(), scales)
    }
    return replace(robot, joints=joints)
