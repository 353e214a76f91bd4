"""Pick and place: put the one of three cubes that the instruction names on the target."""

import re
from collections.abc import Callable

import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.tasks import objects, observations
from footwork.tasks import randomization as terms
from footwork.tasks.controller import Actions
from footwork.tasks.manipulation import cubes, recipes, table
from footwork.tasks.manipulation.cubes import COLOURS, Progress
from footwork.tasks.manipulation.expert import pick_expert
from footwork.tasks.manipulation.settings import PickRandomization, PickSettings
from footwork.tasks.residual import target_error
from footwork.tasks.task import Instructions, Privileged, Reward, Task, Term
from footwork.tasks.vision.cameras import Appearance
from footwork.tasks.world import World

ACTIONS = Actions(relative=True, scale=0.5)
PLACEHOLDER = "{colour}"
STOCK = (
    "put the {colour} cube on the target",
    "place the {colour} block on the target",
    "move the {colour} cube to the mat",
    "pick up the {colour} block and set it on the mat",
    "take the {colour} cube to the goal",
    "the {colour} one goes on the target",
)


def pick(robot: Robot, settings: PickSettings, seed: int = 0) -> Task:
    """The pick-and-place task, for an arm with a gripper."""
    robot = settings.control.on(robot, ACTIONS.scale)
    arm = table.Arm(robot)

    def of(measure: Callable[[Progress], Tensor]) -> Term:
        return lambda world: measure(cubes.progress(world, arm)).float()

    rewards = {"solved": Reward(1.0, of(lambda now: now.solved))}
    if settings.reward == "shaped":
        # Each stage keeps the rewards of those before it, so that moving on never costs.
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
        scene=cubes.add_scene,
        start=cubes.scattered,
        actor={
            "joint_pos": observations.joint_pos(robot),
            "pull": target_error(),
            "objects": cubes.OBJECTS.observation(arm, commanded=True),
        },
        critic={
            "progress": Privileged(of(_privileged)),
            "joint_vel": Privileged(lambda world: world.joint_vel),
        },
        rewards=rewards,
        success=lambda world: cubes.progress(world, arm).solved,
        commands=cubes.NamedCube(arm, fixed_cube(settings)),
        sensors=cubes.OBJECTS.sensors,
        objects=cubes.OBJECTS,
        end_effector=table.GRASP_SITE,
        cameras=cubes.CAMERAS,
        instructions=instructions(settings),
        expert=lambda world: pick_expert(world, arm),
        randomizers=_randomizers(robot, settings.randomization) if settings.randomization.enabled else {},
        actions=ACTIONS,
        decimation=settings.control.decimation or table.DECIMATION,
        episode_s=settings.episode_s,
        recipes=recipes.PICK,
    )


def instructions(settings: PickSettings) -> Instructions:
    """The language instructions, each of which names the commanded cube."""
    templates = STOCK if settings.instruction is None else (settings.instruction,)

    def now(world: World, ids: Tensor) -> list[str]:
        chosen = (world.buffer("wording")[ids] * len(templates)).long().tolist()
        named = [list(COLOURS)[i] for i in world.command[ids].argmax(1).tolist()]
        return [templates[i].replace(PLACEHOLDER, colour) for i, colour in zip(chosen, named)]

    return Instructions(now, tuple(text.replace(PLACEHOLDER, colour) for text in STOCK for colour in COLOURS))


def fixed_cube(settings: PickSettings) -> str | None:
    """The cube that every episode asks for, if there is one."""
    text = settings.instruction
    if settings.cube or text is None or PLACEHOLDER in text:
        return settings.cube
    named = set(re.findall(r"\w+", text.lower())) & COLOURS.keys()
    if len(named) != 1:
        raise UserError(
            f"cannot tell which cube {text!r} asks for, and so whether it was obeyed; "
            f"add --env.cube with one of {', '.join(COLOURS)}, or write {PLACEHOLDER} in it"
        )
    return named.pop()


def _closeness(distance_m: Tensor) -> Tensor:
    return 1 - ((distance_m / 0.15).tanh() + (distance_m / 0.03).tanh()) / 2


def _approach(now: Progress) -> Tensor:
    upright = now.end_effector.axes[:, 2, 2].clamp(min=0)
    return torch.where(now.placed, 1.0, upright * _closeness((now.cube - now.end_effector.pos).norm(dim=1)))


def _carry(now: Progress) -> Tensor:
    return torch.where(now.placed, 1.0, now.held * _closeness((now.cube - now.target)[:, :2].norm(dim=1)))


def _privileged(now: Progress) -> Tensor:
    offsets = now.end_effector.offset_to(torch.stack([now.cube, now.target], 1))
    offsets = torch.cat([offsets, offsets[:, 1:] - offsets[:, :1]], 1)
    facts = torch.stack([now.cube[:, 2], now.end_effector.axes[:, 2, 2], now.held, now.placed, now.solved], 1)
    turned = objects.relative_yaw(now.end_effector, now.yaw[:, None])[:, 0]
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
