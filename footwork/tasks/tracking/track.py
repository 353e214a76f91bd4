"""Follow motion clips with the whole body."""

import math

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.clip import ROOT
from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.tasks import legged, observations
from footwork.tasks.task import Privileged, Task
from footwork.tasks.tracking import player, rewards
from footwork.tasks.tracking.body import for_tracking
from footwork.tasks.tracking.clips import CONTROL_DT, read_clips
from footwork.tasks.tracking.recipes import RECIPES
from footwork.tasks.tracking.reference import Reference
from footwork.tasks.tracking.settings import TrackSettings
from footwork.tasks.tracking.starts import Starts
from footwork.tasks.tracking.tables import tabulate
from footwork.tasks.world import World

LEAST_TILT_LIMIT = 0.8
STAND_S = 1.5
"""An episode goes on for this long after its clip, so that the policy learns to stay standing."""


def track(robot: Robot, settings: TrackSettings, seed: int = 0) -> Task:
    clips = settings.clips or read_clips(robot, settings.motion, settings.fps)
    if any(clip.rows.shape[1] != ROOT + len(robot.joints) for clip in clips):
        raise UserError(f"the clips are for another robot than {robot.name}; leave out --robot")
    robot = for_tracking(robot, settings)
    tables = tabulate(robot, clips, settings.bodies, CONTROL_DT)
    clock = player.Player(clips, tables)
    reference = Reference(clock, settings.bodies)
    most_tilt = 2 * np.arcsin(np.linalg.norm(tables.qpos[:, 4:6], axis=1).max().clip(max=1))
    tilt_limit = round(min(max(most_tilt + settings.tilt_margin, LEAST_TILT_LIMIT), math.pi), 3)
    lost = rewards.lost(robot, reference, settings.lost_m, tilt_limit)
    starts = Starts(reference, settings.sampling, lost, CONTROL_DT)

    def over(world: World) -> Tensor:
        stood = reference.standing_steps(world) >= STAND_S / CONTROL_DT
        if not world.training:
            return stood
        # Resets cost less when they come together.
        return (stood | (world.episode_steps >= settings.sampling.episode_s / CONTROL_DT)) & (
            world.ticks % 8 == 0
        )

    return Task(
        name=f"{robot.name}-track",
        robot=robot,
        scene=legged.flat_ground,
        start=starts,
        actor={
            "errors": player.errors(robot, tables),
            "preview": player.preview(tables),
            "last_action": observations.last_action(robot),
        },
        critic=_privileged(reference),
        rewards=rewards.tracking_rewards(robot, reference, settings),
        min_reward=0.0,
        terminations={"lost": lost},
        truncations={"over": over},
        commands=reference,
        randomizers=legged.legged_randomizers(robot, settings.randomization),
        curricula={"failures": starts.count_failures},
        metrics=rewards.metrics(reference, len(robot.feet)),
        decimation=round(CONTROL_DT / robot.model.opt.timestep),
        episode_s=max(clip.steps for clip in clips) * CONTROL_DT + STAND_S,
        history=settings.history,
        tilt_limit=float(tilt_limit),
        clock=clock,
        clips=clips,
        ghost=reference.ghost,
        backend="cpu",
        recipes=RECIPES,
        scenario="clip",
        balances=True,
    )


def _privileged(reference: Reference) -> dict[str, Privileged]:
    def off_the_clip(world: World) -> Tensor:
        off = reference.errors(world)
        return torch.cat(
            [reference.position_error(world), off.velocity[:, :3], off.rotation_b, off.feet.flatten(1)], 1
        )

    return {
        "errors": Privileged(off_the_clip),
        "contact": Privileged(lambda world: world.foot_contact),
        "friction": Privileged(lambda world: world.sim.parameter(Parameter.FRICTION)[:, :1]),
        "delay": Privileged(lambda world: world.sim.parameter(Parameter.DELAY)[:, None]),
        "mass": Privileged(lambda world: world.sim.parameter(Parameter.BODY_MASS)[:, world.base, None]),
        "com": Privileged(lambda world: world.sim.parameter(Parameter.BODY_COM)[:, world.base, :2]),
    }
