"""Get up from any fall, and stand still."""

import copy
import math
from typing import Annotated

import mujoco
import numpy as np
import torch
from mujoco import rollout
from pydantic import Field, NonNegativeInt, PositiveFloat
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.settings import Formerly, Settings
from footwork.robots import Robot, linkages
from footwork.tasks import legged, mirrors, observations, rewards
from footwork.tasks.actuation import Control
from footwork.tasks.constant import Constant
from footwork.tasks.controller import Actions
from footwork.tasks.locomotion import recipes
from footwork.tasks.locomotion.walk import privileged_terms
from footwork.tasks.randomization import Ramp
from footwork.tasks.recipe import SCHEDULE
from footwork.tasks.task import Privileged, Reward, Task, Term
from footwork.tasks.world import World

FALLS, FALL_S = 384, 1.2
"""How many limp drops are simulated to start episodes from, and for how long."""


class GetupWeights(Settings):
    """Reward weights, per second. A term whose weight is 0 is left out."""

    upright: float = 4.0
    """1 when level, and 0 when upside down, in proportion to the angle."""
    height: float = 2.0
    """The base's height over its target, up to 1, once it is nearly level."""
    pose: float = 2.0
    """Nearness to the default pose, once the base is nearly level."""
    standing: float = 1.5
    """Stillness of the joints, once the robot stands on its feet alone."""
    action_rate: float = -0.05
    """Squared change of the action."""
    target_error: float = -0.3
    """Squared distance of the joints from their targets."""
    ang_vel_xy: float = -0.03
    """Squared roll and pitch rates of the base."""
    joint_vel_limits: float = -4.0
    """How far joint speeds pass 55% of their motors' limits."""
    torque_limits: float = -2.0
    """How far torques pass 80% of their motors' limits."""
    joint_pos_limits: float = -1.0
    """Radians by which joints come within 0.05 rad of their limits."""
    legs_too_close: Annotated[float, Formerly(0.0)] = -10.0
    """Metres by which feet come within half the standing height of the other legs' links."""


class GetupSettings(Settings):
    """Settings of getting up."""

    rewards: GetupWeights = GetupWeights()
    randomization: legged.LeggedRandomization = legged.LeggedRandomization(push_speed=0.5, spin_friction_m=0)
    control: Control = Control()
    target_speed: PositiveFloat = 8.0
    """The fastest that a joint's target moves, in rad/s."""
    standing_fraction: float = Field(default=0.1, ge=0, le=1)
    """The fraction of training episodes that start on the feet."""
    penalty_ramp_steps: Annotated[NonNegativeInt, SCHEDULE] = 2_400_000
    """The penalties grow from a fifth to their full weights over these steps, to allow exploring."""
    height_fraction: PositiveFloat = 0.92
    """The base's target height, as a fraction of that in the default pose."""
    episode_s: float = Field(default=4.0, gt=0, le=86_400)
    """The length of an episode. It succeeds if the robot stands at its end."""


def getup(robot: Robot, settings: GetupSettings, seed: int = 0) -> Task:
    """The task of getting up. Actions move the targets on from where the joints lie, so nothing jumps."""
    if not robot.feet:
        raise UserError(f"{robot.name} needs feet to get up on")
    robot = settings.control.on(robot).fully_colliding()
    if not (largest_rad := robot.action_scale[~robot.is_velocity].max(initial=0)):
        raise UserError(f"{robot.name} needs more than wheels to get up; give its legs an action scale")
    height_m = settings.height_fraction * float(robot.default_qpos[2])
    decimation = settings.control.decimation or 4
    step_rad = settings.target_speed * decimation * robot.model.opt.timestep
    pose_error = rewards.joint_pos_error(robot)

    def stands(world: World) -> Tensor:
        on_feet = (rewards.collisions(world) < 0.5) & (world.base_height > 0.85 * height_m)
        return on_feet & (world.gravity_b[:, 2] < -0.95)

    terms = {
        "upright": lambda world: 1 - _tilt(world) / math.pi,
        "height": lambda world: _level(world) * (world.base_height / height_m).clamp(max=1),
        "pose": lambda world: _level(world) * (-pose_error(world).sqrt() / 1.5).exp(),
        "standing": lambda world: world.shared(stands) * (-world.joint_vel.abs().mean(1) / 2).exp(),
        "action_rate": rewards.action_rate,
        "target_error": rewards.target_error,
        "ang_vel_xy": rewards.ang_vel_xy,
        "joint_vel_limits": rewards.joint_vel_limits(robot),
        "torque_limits": rewards.torque_limits(robot),
        "joint_pos_limits": rewards.joint_pos_limits(robot),
        "legs_too_close": legs_too_close(robot, 0.5 * height_m),
    }
    ramp = Ramp(0, settings.penalty_ramp_steps, 0.2)
    known = {k: x for k, x in privileged_terms(robot).items() if k not in ("action_change", "gravity")}
    return Task(
        name=f"{robot.name}-getup",
        robot=robot,
        scene=legged.flat_ground,
        start=lambda world, ids: _start(world, ids, settings.standing_fraction, seed),
        actor={
            "joint_pos": observations.joint_pos(robot),
            "joint_vel": observations.joint_vel(robot),
            "gravity": observations.gravity(),
            "gyro": observations.gyro(),
            "last_action": observations.last_action(robot),
            "target_lead": observations.target_lead(robot),
        },
        critic=known | {"scraping": Privileged(lambda w: rewards.collisions(w)[:, None], mirrors.SCALAR)},
        rewards={k: Reward(x, terms[k], ramp if x < 0 else None) for k, x in settings.rewards if x},
        randomizers=legged.legged_randomizers(robot, settings.randomization),
        metrics={"standing": lambda world: world.shared(stands).float()},
        success=stands,
        actions=Actions(relative=True, scale=step_rad / largest_rad),
        decimation=decimation,
        episode_s=settings.episode_s,
        recipes=recipes.GETUP,
        balances=True,
        starts_from="anywhere",
    )


def legs_too_close(robot: Robot, least_m: float) -> Term:
    """Metres by which feet are too near the other legs' links, in which they could hook."""
    model = robot.model
    feet = [model.body(name).id for name in robot.feet]
    legs = [linkages.chain_to(model, foot) for foot in feet]
    links = sorted(set.union(*legs) - set.intersection(*legs))
    is_other = Constant([[float(link not in leg) for link in links] for leg in legs])
    names = [model.body(link).name for link in links]

    def term(world: World) -> Tensor:
        links_w = torch.stack([world.sim.body_pos_w[:, world.sim.model.body(name).id] for name in names], 1)
        apart_m = (world.foot_pos_w[:, :, None] - links_w[:, None]).norm(dim=3)
        return ((least_m - apart_m).clamp(min=0) * is_other.like(apart_m)).sum((1, 2))

    return term


def _tilt(world: World) -> Tensor:
    return (-world.gravity_b[:, 2]).clamp(-1, 1).acos()


def _level(world: World) -> Tensor:
    """1 when level, and 0 from 60 degrees of tilt on."""
    return (-2 * world.gravity_b[:, 2] - 1).clamp(min=0)


def _start(world: World, ids: Tensor, standing_fraction: float, seed: int) -> tuple[Tensor, Tensor]:
    """Outside training every episode starts fallen, and from falls that training has not seen."""
    key = (seed, int(world.training))
    falls = world.constant(
        ("falls", key), lambda: world.tensor(fallen_poses(world.sim.model, world.robot, key))
    )
    standing, qvel = legged.standing_start(world, ids)
    fallen = falls[world.uniform(0, FALLS, len(ids)).long().clamp(max=FALLS - 1)]
    (cos, _, _, sin), (w, x, y, z) = standing[:, 3:7].unbind(1), fallen[:, 3:7].unbind(1)
    turned = [cos * w - sin * z, cos * x - sin * y, cos * y + sin * x, cos * z + sin * w]  # to a new heading
    fallen = torch.cat([fallen[:, :3], torch.stack(turned, 1), fallen[:, 7:]], 1)
    is_standing = world.uniform(0, 1, len(ids), 1) < standing_fraction * world.training
    return torch.where(is_standing, standing, fallen), qvel


def fallen_poses(model: mujoco.MjModel, robot: Robot, seed: int | tuple[int, ...]) -> np.ndarray:
    """The qpos after each of `FALLS` drops in a random attitude and pose, with the motors damping."""
    rng, model = np.random.default_rng(seed), copy.copy(model)
    joints = [model.joint(name).id for name in robot.joints]
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ACTUATION | mujoco.mjtDisableBit.mjDSBL_SENSOR)
    model.dof_damping[model.jnt_dofadr[joints]] += robot.kd
    qpos = np.tile(model.qpos0, (FALLS, 1))
    attitude, (low, high) = rng.normal(size=(FALLS, 4)), robot.joint_limits.T
    qpos[:, 2], qpos[:, 3:7] = (
        1.6 * robot.default_qpos[2],
        attitude / np.linalg.norm(attitude, axis=1)[:, None],
    )
    angles = robot.default_joint_pos + rng.uniform(-1, 1, (FALLS, len(joints)))
    qpos[:, model.jnt_qposadr[joints]] = np.where(low < high, angles.clip(low, high), angles)
    state = np.zeros((FALLS, mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)))
    state[:, 1 : 1 + model.nq] = qpos  # after the time
    states, _ = rollout.rollout(model, mujoco.MjData(model), state, nstep=round(FALL_S / model.opt.timestep))
    return np.array(states[:, -1, 1 : 1 + model.nq])
