"""Turn an object in the hand about the vertical, by joint readings alone."""

import math

import torch
from torch import Tensor

from footwork.robots import Robot
from footwork.tasks import observations, rewards
from footwork.tasks.controller import Actions, Memory, Observation, Sensors
from footwork.tasks.hand import held
from footwork.tasks.hand.fingers import Fingers
from footwork.tasks.hand.randomizers import randomizers
from footwork.tasks.hand.recipes import RECIPES
from footwork.tasks.hand.settings import SpinSettings
from footwork.tasks.objects import Objects
from footwork.tasks.randomization import Ramp
from footwork.tasks.task import Reward, Task
from footwork.tasks.world import World

ENOUGH_RAD_S = 0.5
"""An episode succeeds if the object stays in the hand, and turns this fast on average."""
DECIMATION = 10
TARGET_RAD_S = 1.5
"""How fast targets may move: a little faster than the joints can."""
FREE_M = 0.025
"""The object may stray this far from the cradle, and a fingertip from the object, at no cost."""


def spin(robot: Robot, settings: SpinSettings, seed: int = 0) -> Task:
    """The in-hand rotation task."""
    robot = settings.control.on(robot)
    weights, sign = dict(settings.rewards), -1.0 if settings.clockwise else 1.0
    scene, fingers = held.object_scene(robot, settings.object), Fingers(robot)

    def speed(world: World) -> Tensor:
        return sign * held.turning(world).rate_w[:, 2]

    def fast_enough(world: World) -> Tensor:
        return sign * held.turning(world).total_rad >= ENOUGH_RAD_S * world.control_dt * world.episode_steps

    def fingertip_distance(world: World) -> Tensor:
        from_middle_m = (fingers.tips_w(world) - world.sim.body_pos_w[:, -1:]).norm(dim=2)
        gaps_m = from_middle_m - held.half_size_m(world)[:, None]
        return (gaps_m / FREE_M - 1).clamp(0, 2).mean(1)

    terms = {
        "object_ang_vel_z": lambda world: speed(world).clamp(-2 * settings.top_speed, settings.top_speed),
        "object_ang_vel_xy": lambda world: held.turning(world).rate_w[:, :2].norm(dim=1),
        "object_offset": lambda world: (held.offset_w(world).norm(dim=1) / FREE_M - 1).clamp(min=0),
        "drop": lambda world: held.dropped(world).float(),
        "fingertip_distance": fingertip_distance,  # or the fingers might never find the object
        "finger_collisions": fingers.crowding,
        "pose": rewards.joint_pos_error(robot),
        "target_error": rewards.target_error,
        "action_rate": rewards.action_rate,
    }
    ramps = {"object_ang_vel_xy": Ramp(0, settings.tumble_ramp_steps, 0.15)}
    return Task(
        name=f"{robot.name}-spin",
        robot=robot,
        scene=scene,
        start=held.on_the_palm,
        actor={
            "joint_pos": observations.joint_pos(robot),
            "pull": observations.target_lead(robot),
            "last_action": observations.last_action(robot),
            "clock": Observation(_clock),
        },
        critic=held.privileged_terms(settings.object),
        rewards={name: Reward(weights[name], term, ramps.get(name)) for name, term in terms.items()},
        terminations={"dropped": held.dropped},
        success=fast_enough,
        metrics={"turn_rad_s": speed},
        randomizers=randomizers(settings.randomization) if settings.randomization.enabled else {},
        actions=Actions(max_speed=TARGET_RAD_S),
        decimation=settings.control.decimation or DECIMATION,
        episode_s=settings.episode_s,
        history=settings.history,
        gait_hz=settings.stroke_hz,
        recipes=RECIPES,
        scenario="spin",
        balances=False,
        objects=Objects(bodies=(held.OBJECT,)),
    )


def _clock(_: Sensors, memory: Memory) -> Tensor:
    angle = 2 * math.pi * memory.phase
    return torch.cat([angle.sin(), angle.cos()], 1)
