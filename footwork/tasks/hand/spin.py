"""Turn an object in the hand about the vertical, by joint readings alone."""

import math

import torch
from torch import Tensor

from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.tasks import observations
from footwork.tasks import randomization as terms
from footwork.tasks.constant import Constant
from footwork.tasks.controller import Actions, Memory, Observation, Sensors
from footwork.tasks.hand import held
from footwork.tasks.hand.settings import SpinRandomization, SpinSettings
from footwork.tasks.task import Privileged, Reward, Task
from footwork.tasks.world import World

ENOUGH_RAD_S = 0.5
"""An episode succeeds if the object stays in the hand, and turns this fast on average."""
SUBSTEPS = 5
OFF_CENTRE_M = 0.03


def spin(robot: Robot, settings: SpinSettings, seed: int = 0) -> Task:
    weights, sign = settings.rewards, -1.0 if settings.clockwise else 1.0
    default = Constant(robot.default_joint_pos)

    def speed(world: World) -> Tensor:
        return sign * held.turning(world).rate_w[:, 2]

    def fast_enough(world: World) -> Tensor:
        return sign * held.turning(world).total_rad >= ENOUGH_RAD_S * world.control_dt * world.episode_steps

    def from_default(world: World) -> Tensor:
        return (world.joint_pos - default.like(world.joint_pos)).square().sum(1)

    top = settings.top_speed
    rewards = {
        "turn": Reward(weights.turn, lambda world: speed(world).clamp(-2 * top, top)),
        "tumble": Reward(weights.tumble, lambda w: held.turning(w).rate_w[:, :2].norm(dim=1).clamp(max=4.0)),
        "off_centre": Reward(weights.off_centre, lambda w: (held.offset_w(w) / OFF_CENTRE_M).square().sum(1)),
        "drop": Reward(weights.drop, lambda world: held.dropped(world).float()),
        "pose": Reward(weights.pose, from_default),
        # A target that runs ahead of a blocked finger only heats its motor.
        "pull": Reward(weights.pull, lambda w: (w.memory.target - w.joint_pos).square().sum(1)),
        "action_rate": Reward(
            weights.action_rate, lambda w: (w.memory.action - w.previous.action).square().sum(1)
        ),
    }
    return Task(
        name=f"{robot.name}-spin",
        robot=robot,
        model=held.scene(robot, settings.object),
        start=held.on_the_palm,
        actor={
            "joint_pos": observations.joint_pos(robot),
            "pull": Observation(lambda sensors, memory: memory.target - sensors.joint_pos),
            "last_action": observations.last_action(robot),
            "clock": Observation(_clock),
        },
        critic={"object": Privileged(_truth)},
        rewards=rewards,
        endings={"dropped": held.dropped},
        success=fast_enough,
        metrics={"turn_rad_s": speed},
        randomizers=_randomizers(settings.randomization) if settings.randomization.enabled else {},
        actions=Actions(relative=True, scale=0.1),
        substeps=SUBSTEPS,
        episode_s=settings.episode_s,
        history=settings.history,
        gait_hz=settings.stroke_hz,
        backend="mujoco",
    )


def _clock(_: Sensors, memory: Memory) -> Tensor:
    angle = 2 * math.pi * memory.phase
    return torch.cat([angle.sin(), angle.cos()], 1)


def _truth(world: World) -> Tensor:
    sim = world.sim
    motion = [sim.body_lin_vel_w[:, -1].clamp(-0.2, 0.2), sim.body_ang_vel_w[:, -1].clamp(-4, 4)]
    return torch.cat([held.offset_w(world), *motion], 1)


def _randomizers(r: SpinRandomization) -> dict[str, terms.Randomizer]:
    return {
        "link_mass": terms.Scale(Parameter.BODY_MASS, r.link_mass, "*_*"),
        "object_mass": terms.Scale(Parameter.BODY_MASS, r.object_mass, held.OBJECT),
        "object_com": terms.Shift(Parameter.BODY_COM, (-r.object_com_m, r.object_com_m), held.OBJECT),
        "friction": terms.Scale(Parameter.FRICTION, r.friction, held.OBJECT),
        "tip_friction": terms.Scale(Parameter.FRICTION, r.tip_friction, "*_tip"),
        "kp": terms.Scale(Parameter.KP, r.kp),
        "strength": terms.Scale(Parameter.STRENGTH, r.strength, shared=True),
        "damping": terms.Scale(Parameter.DAMPING, r.damping),
        "joint_friction": terms.Scale(Parameter.JOINT_FRICTION, r.joint_friction),
        "action_delay": terms.ActionDelay(r.action_delay_s),
        "encoder_offset": terms.EncoderOffset(r.encoder_offset_rad),
        "joint_pos_error": terms.SensorError("joint_pos", r.joint_pos_noise),
    }
