"""Three jobs in one scene, by instruction: put a named cube on the target, on another cube, or push it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.robots import Robot, so101
from footwork.tasks import objects
from footwork.tasks.controller import Memory, Observation, Sensors
from footwork.tasks.manipulation import cubes
from footwork.tasks.manipulation.cubes import COLOURS, Progress
from footwork.tasks.manipulation.expert import pick_expert, push_expert
from footwork.tasks.manipulation.sentences import sentence
from footwork.tasks.manipulation.settings import PickSettings, StackSettings
from footwork.tasks.recipe import Recipes
from footwork.tasks.tabletop import Arm, Stages, Tabletop, TabletopSettings, recipes
from footwork.tasks.tabletop.stages import closeness
from footwork.tasks.task import Commands, Instructions, Privileged, Reward, Task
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
PUSH_STOCK = (
    "push the {colour} cube onto the target",
    "slide the {colour} block to the mat",
    "nudge the {colour} cube to the goal",
)
STACK_STOCK = (
    "put the {colour} cube on the {onto} cube",
    "stack the {colour} block on the {onto} one",
    "place the {colour} cube on top of the {onto} cube",
    "{colour} on {onto}",
)


def pick(robot: Robot, settings: PickSettings, seed: int = 0) -> Task:
    """The pick-and-place task, for the SO-101."""
    return _task(
        "pick",
        robot,
        settings,
        lambda arm: cubes.NamedCube(arm, fixed_cube(settings)),
        instructions(settings),
    )


def stack_named(robot: Robot, settings: StackSettings, seed: int = 0) -> Task:
    """Put one named cube on another. The scene is that of `pick`, so only the words tell the two apart."""
    text, fixed = settings.instruction, {PLACEHOLDER: settings.cube, "{onto}": settings.onto}
    if settings.cube and settings.cube == settings.onto:
        raise UserError("a cube cannot go on itself; give --env.cube and --env.onto different colours")
    if text and not all(colour or placeholder in text for placeholder, colour in fixed.items()):
        raise UserError(
            f"cannot tell which cubes {text!r} asks for, and so whether it was obeyed; "
            f"add --env.cube and --env.onto, or write {' and '.join(fixed)} in it"
        )
    said = _instructions(STACK_STOCK, text, [(x, y) for x in COLOURS for y in COLOURS if x != y])
    return _task(
        "stack", robot, settings, lambda arm: cubes.NamedPair(arm, settings.cube, settings.onto), said
    )


def push_named(robot: Robot, settings: PickSettings, seed: int = 0) -> Task:
    """Push the named cube onto the target, in the scene of `pick`. Grasping it is a failure."""
    said = _instructions(PUSH_STOCK, settings.instruction, [(x, None) for x in COLOURS], pushing=True)
    task = _task("push", robot, settings, lambda arm: cubes.NamedCube(arm, fixed_cube(settings)), said)
    arm = Arm(task.robot)
    return replace(
        task,
        rewards={name: x for name, x in task.rewards.items() if name != "grasp"}
        | _pushing_rewards(task, arm),
        terminations={"grasped": lambda world: cubes.progress(world, arm).held},
        expert=lambda world: push_expert(world, arm),
        supervisor=lambda world: push_expert(world, arm, slips=0.0),
    )


def _pushing_rewards(task: Task, arm: Arm) -> dict[str, Reward]:
    def nearness(world: World) -> Tensor:
        now = cubes.progress(world, arm)
        return torch.where(now.placed, 1.0, closeness((now.cube - now.target)[:, :2].norm(dim=1)))

    return {"carry": Reward(2.0, nearness)} if "carry" in task.rewards else {}


def _task(
    job: str,
    robot: Robot,
    settings: TabletopSettings,
    commands: Callable[[Arm], Commands],
    said: Instructions,
) -> Task:
    if "gripper" in robot.joints and not robot.gripper:  # an SO-101 with our names need not declare it
        robot = replace(robot, end_effector=so101().end_effector, gripper=so101().gripper)
    table = Tabletop(robot, cubes.ITEMS, settings)
    arm = table.arm
    named, tracked = commands(arm), cubes.OBJECTS.observation(arm, commanded=True)

    def stages(world: World) -> Stages:
        now = cubes.progress(world, arm)
        to_cube, to_goal = now.cube - now.end_effector.pos, (now.cube - now.target)[:, :2].norm(dim=1)
        if now.seat_m:  # the way leads over the other cube, and comes down only above it
            wanted_m = cubes.HALF_SIDE_M + now.seat_m + (1.5 * (to_goal - 0.006)).clamp(0, 0.015)
            to_goal = to_goal + (now.cube[:, 2] - wanted_m).abs()
        down = arm.pointing_down(now.end_effector)
        return Stages(to_cube.norm(dim=1), down, now.held, to_goal, now.placed, now.solved)

    def seen(sensors: Sensors, memory: Memory) -> Tensor:
        first, *others = (
            tracked.term(replace(sensors, command=x), memory) for x in sensors.command.split(3, 1)
        )
        return torch.cat([first, *(x[:, -objects.BODY_SIZE :] for x in others)], 1)

    return table.task(
        f"{robot.name}-{job}",
        stages,
        observations={"objects": Observation(seen) if len(named.ranges) > 3 else tracked},
        critic={
            "progress": Privileged(lambda world: _privileged(cubes.progress(world, arm))),
            "joint_vel": Privileged(lambda world: world.joint_vel),
        },
        commands=named,
        sensors=cubes.OBJECTS.sensors,
        objects=cubes.OBJECTS,
        cameras=cubes.CAMERAS,
        instructions=said,
        expert=lambda world: pick_expert(world, arm),
        supervisor=lambda world: pick_expert(world, arm, slips=0.0),
        recipes=RECIPES,
    )


def instructions(settings: PickSettings) -> Instructions:
    """The language instructions of `pick`, each of which names the commanded cube."""
    return _instructions(STOCK, settings.instruction, [(colour, None) for colour in COLOURS])


def _instructions(
    stock: Sequence[str], own: str | None, jobs: Sequence[tuple[str, str | None]], pushing: bool = False
) -> Instructions:
    templates = stock if own is None else (own,)

    def job_of(command: Sequence[float]) -> tuple[str, str | None, list[str]]:
        moved = list(COLOURS)[np.argmax(command[:3])]
        bases = {x: weight for x, weight in zip(COLOURS, command[3:]) if x != moved}
        onto = max(bases, key=bases.__getitem__, default=None)
        return moved, onto, [x for x in COLOURS if x not in (moved, onto)]

    def filled(text: str, moved: str, onto: str | None, other: str = "") -> str:
        return text.replace(PLACEHOLDER, moved).replace("{onto}", onto or "").replace("{other}", other)

    def now(world: World, ids: Tensor) -> list[str]:
        texts = []
        for drawn, command in zip(world.buffer("wording")[ids].tolist(), world.command[ids].tolist()):
            (moved, onto, others), (number, rest) = job_of(command), divmod(drawn * len(templates), 1)
            texts.append(filled(templates[int(number)], moved, onto, others[int(rest * len(others))]))
        return texts

    return Instructions(
        now,
        tuple(filled(text, *job) for text in stock for job in jobs),
        lambda command, random: sentence(random, *job_of(command.tolist()), pushing),
    )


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
