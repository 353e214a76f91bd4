"""Put the cube that is named, one of three, on the target."""

from collections.abc import Callable

import torch
from torch import Tensor

from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.tasks import observations
from footwork.tasks import randomization as terms
from footwork.tasks.controller import Actions
from footwork.tasks.manipulation import cubes, objects, table, wordings
from footwork.tasks.manipulation.arm import Arm
from footwork.tasks.manipulation.cubes import Progress
from footwork.tasks.manipulation.expert import pick_expert
from footwork.tasks.manipulation.settings import PickRandomization, PickSettings
from footwork.tasks.task import Privileged, Reward, Task, Term
from footwork.tasks.vision.cameras import Appearance


def pick(robot: Robot, settings: PickSettings, seed: int = 0) -> Task:
    arm = Arm(robot)

    def of(measure: Callable[[Progress], Tensor]) -> Term:
        return lambda world: measure(cubes.progress(world, arm)).float()

    rewards = {"solved": Reward(1.0, of(lambda now: now.solved))}
    if settings.reward == "shaped":
        # Each stage keeps the pay of those before it, so that moving on never costs.
        rewards |= {
            "approach": Reward(0.5, of(_approach)),
            "grasp": Reward(0.5, of(lambda now: now.held | now.placed)),
            "carry": Reward(1.0, of(_carry)),
            "place": Reward(0.5, of(lambda now: now.placed * (1 + ~now.held))),
            "motion": Reward(-0.02, lambda world: world.memory.action.square().sum(1)),
        }
    return Task(
        name=f"{robot.name}-pick",
        robot=robot,
        scene=cubes.scene(robot),
        start=cubes.scattered,
        actor={
            "joint_pos": observations.joint_pos(robot),
            "pull": table.pull(),
            "objects": objects.object_terms(arm, marked=True),
        },
        critic={"progress": Privileged(of(_truth)), "joint_vel": Privileged(lambda world: world.joint_vel)},
        rewards=rewards,
        success=lambda world: cubes.progress(world, arm).solved,
        commands=cubes.NamedCube(arm, wordings.fixed_cube(settings)),
        sensors=objects.TRACKER,
        cameras=cubes.CAMERAS,
        instructions=wordings.instructions(settings),
        expert=lambda world: pick_expert(world, arm),
        randomizers=_randomizers(robot, settings.randomization) if settings.randomization.enabled else {},
        actions=Actions(relative=True, scale=0.5),
        decimation=table.DECIMATION,
        episode_s=settings.episode_s,
    )


def _closeness(distance_m: Tensor) -> Tensor:
    return 1 - ((distance_m / 0.15).tanh() + (distance_m / 0.03).tanh()) / 2


def _approach(now: Progress) -> Tensor:
    upright = now.hand.axes[:, 2, 2].clamp(min=0)
    return torch.where(now.placed, 1.0, upright * _closeness((now.cube - now.hand.pos).norm(dim=1)))


def _carry(now: Progress) -> Tensor:
    return torch.where(now.placed, 1.0, now.held * _closeness((now.cube - now.target)[:, :2].norm(dim=1)))


def _truth(now: Progress) -> Tensor:
    offsets = now.hand.offset_to(torch.stack([now.cube, now.target], 1))
    offsets = torch.cat([offsets, offsets[:, 1:] - offsets[:, :1]], 1)
    facts = torch.stack([now.cube[:, 2], now.hand.axes[:, 2, 2], now.held, now.placed, now.solved], 1)
    turned = objects.twist(now.hand, now.yaw[:, None])[:, 0]
    return torch.cat([objects.near_and_far(offsets).flatten(1), turned, facts], 1)


def _randomizers(robot: Robot, r: PickRandomization) -> dict[str, terms.Randomizer]:
    return table.arm_randomizers(robot, r) | {
        "cube_mass": terms.Scale(Parameter.BODY_MASS, r.cube_mass, "*_cube"),
        "friction": terms.Scale(Parameter.FRICTION, r.friction, shared=True),
        "object_pos_error": terms.SensorError("object_pos", r.object_pos_noise, r.object_pos_bias),
        "object_yaw_error": terms.SensorError("object_yaw", r.object_yaw_noise),
        "object_dropout": objects.Dropout(r.object_dropout),
        "appearance": Appearance(len(cubes.CAMERAS), r.camera_m, r.camera_rad, r.light, r.colour),
    }
