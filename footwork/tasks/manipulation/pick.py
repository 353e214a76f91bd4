"""Pick and place: put the one of three cubes that the instruction names on the target."""

import re
from dataclasses import replace

import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.robots import Robot, so101
from footwork.tasks import objects
from footwork.tasks.manipulation import cubes
from footwork.tasks.manipulation.cubes import COLOURS, Progress
from footwork.tasks.manipulation.expert import pick_expert
from footwork.tasks.manipulation.settings import PickSettings
from footwork.tasks.recipe import Recipes
from footwork.tasks.tabletop import Stages, Tabletop, recipes
from footwork.tasks.task import Instructions, Privileged, Task
from footwork.tasks.world import World

_USUAL = recipes.for_steps(3_000_000).train
# The task's own default is joint deltas, from which no learner has found the grasp in this time.
RECIPES = Recipes({k: replace(x, env={"actions": "end_effector"}) for k, x in _USUAL.items()}, algo="td3")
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
    """The pick-and-place task, for the SO-101."""
    if "gripper" in robot.joints and not robot.gripper:  # an SO-101 with our names need not declare it
        robot = replace(robot, end_effector=so101().end_effector, gripper=so101().gripper)
    table = Tabletop(robot, cubes.ITEMS, settings)
    arm = table.arm

    def stages(world: World) -> Stages:
        now = cubes.progress(world, arm)
        to_cube, to_target = now.cube - now.end_effector.pos, (now.cube - now.target)[:, :2]
        down = arm.pointing_down(now.end_effector)
        return Stages(to_cube.norm(dim=1), down, now.held, to_target.norm(dim=1), now.placed, now.solved)

    return table.task(
        f"{robot.name}-pick",
        stages,
        observations={"objects": cubes.OBJECTS.observation(arm, commanded=True)},
        critic={
            "progress": Privileged(lambda world: _privileged(cubes.progress(world, arm))),
            "joint_vel": Privileged(lambda world: world.joint_vel),
        },
        commands=cubes.NamedCube(arm, fixed_cube(settings)),
        sensors=cubes.OBJECTS.sensors,
        objects=cubes.OBJECTS,
        cameras=cubes.CAMERAS,
        instructions=instructions(settings),
        expert=lambda world: pick_expert(world, arm),
        recipes=RECIPES,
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


def _privileged(now: Progress) -> Tensor:
    offsets = now.end_effector.offset_to(torch.stack([now.cube, now.target], 1))
    offsets = torch.cat([offsets, offsets[:, 1:] - offsets[:, :1]], 1)
    facts = torch.stack([now.cube[:, 2], now.end_effector.axes[:, 2, 2], now.held, now.placed, now.solved], 1)
    turned = objects.relative_yaw(now.end_effector, now.yaw[:, None])[:, 0]
    return torch.cat([objects.near_and_far(offsets).flatten(1), turned, facts], 1)
