"""What the arm is told."""

import re

from torch import Tensor

from footwork.errors import UserError
from footwork.tasks.manipulation.cubes import COLOURS
from footwork.tasks.manipulation.settings import PickSettings
from footwork.tasks.task import Instructions
from footwork.tasks.world import World

PLACEHOLDER = "{colour}"
STOCK = (
    "put the {colour} cube on the target",
    "place the {colour} block on the target",
    "move the {colour} cube to the mat",
    "pick up the {colour} block and set it on the mat",
    "take the {colour} cube to the goal",
    "the {colour} one goes on the target",
)


def instructions(settings: PickSettings) -> Instructions:
    wordings = STOCK if settings.instruction is None else (settings.instruction,)

    def now(world: World, ids: Tensor) -> list[str]:
        chosen = (world.buffer("wording")[ids] * len(wordings)).long().tolist()
        named = [list(COLOURS)[i] for i in world.command[ids].argmax(1).tolist()]
        return [wordings[i].replace(PLACEHOLDER, colour) for i, colour in zip(chosen, named)]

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
