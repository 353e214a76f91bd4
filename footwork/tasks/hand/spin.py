"""Turn an object in the hand about the vertical, by joint readings alone."""

import math

import torch
from torch import Tensor

from footwork.robots import Robot
from footwork.tasks import observations
from footwork.tasks.constant import Constant
from footwork.tasks.controller import Actions, Memory, Observation, Sensors
from footwork.tasks.hand import held, privileged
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
    weights, sign = settings.rewards, -1.0 if settings.clockwise else 1.0
    scene, fingers = held.object_scene(robot, settings.object), Fingers(robot)
    default = Constant(robot.default_joint_pos)

    def speed(world: World) -> Tensor:
        return sign * held.turning(world).rate_w[:, 2]

    def fast_enough(world: World) -> Tensor:
        return sign * held.turning(world).total_rad >= ENOUGH_RAD_S * world.control_dt * world.episode_steps

    def tips_away(world: World) -> Tensor:
        from_middle_m = (fingers.tips_w(world) - world.sim.body_pos_w[:, -1:]).norm(dim=2)
        gaps_m = from_middle_m - held.half_size_m(world)[:, None]
        return (gaps_m / FREE_M - 1).clamp(0, 2).mean(1)

    def from_default(world: World) -> Tensor:
        return (world.joint_pos - default.like(world.joint_pos)).square().sum(1)

    top = settings.top_speed
    rewards = {
        "turn": Reward(weights.turn, lambda world: speed(world).clamp(-2 * top, top)),
        "tumble": Reward(weights.tumble, _tumble, Ramp(0, settings.tumble_ramp_steps, 0.15)),
        "off_centre": Reward(weights.off_centre, _off_centre),
        "drop": Reward(weights.drop, lambda world: held.dropped(world).float()),
        # Fingers that start clear of the object might otherwise never find it.
        "tips_away": Reward(weights.tips_away, tips_away),
        "crowding": Reward(weights.crowding, fingers.crowding),
        "pose": Reward(weights.pose, from_default),
        # A target that runs ahead of a blocked finger only heats its motor.
        "pull": Reward(weights.pull, lambda w: (w.memory.target - w.joint_pos).square().sum(1)),
        "action_rate": Reward(weights.action_rate, _action_rate),
    }
    return Task(
        name=f"{robot.name}-spin",
        robot=robot,
        scene=scene,
        start=held.on_the_palm,
        actor={
            "joint_pos": observations.joint_pos(robot),
            "pull": Observation(lambda sensors, memory: memory.target - sensors.joint_pos),
            "last_action": observations.last_action(robot),
            "clock": Observation(_clock),
        },
        critic=privileged.of_object(settings.object),
        rewards=rewards,
        terminations={"dropped": held.dropped},
        success=fast_enough,
        metrics={"turn_rad_s": speed},
        randomizers=randomizers(settings.randomization) if settings.randomization.enabled else {},
        actions=Actions(max_speed=TARGET_RAD_S),
        decimation=DECIMATION,
        episode_s=settings.episode_s,
        history=settings.history,
        gait_hz=settings.stroke_hz,
        recipes=RECIPES,
        scenario="spin",
        balances=False,
        objects=Objects(bodies=(held.OBJECT,)),
    )


def _tumble(world: World) -> Tensor:
    return held.turning(world).rate_w[:, :2].norm(dim=1)


def _action_rate(world: World) -> Tensor:
    return (world.memory.action - world.previous.action).square().sum(1)


def _off_centre(world: World) -> Tensor:
    return (held.offset_w(world).norm(dim=1) / FREE_M - 1).clamp(min=0)


def _clock(_: Sensors, memory: Memory) -> Tensor:
    angle = 2 * math.pi * memory.phase
    return torch.cat([angle.sin(), angle.cos()], 1)
