"""The settings of the arm's tasks."""

from typing import Annotated, Literal

from pydantic import Field

from footwork.formats.settings import Formerly, Settings
from footwork.tasks.actuation import Control
from footwork.tasks.tabletop.settings import ActionKind, ArmRandomization, TabletopSettings

Colour = Literal["red", "green", "blue"]


class ReachSettings(Settings):
    """The settings of the reaching task."""

    randomization: ArmRandomization = ArmRandomization()
    """Domain randomization."""
    control: Control = Control()
    reward: Literal["shaped", "sparse"] = "shaped"
    """The sparse reward is given only while the end effector is within 2 cm of the goal."""
    episode_s: float = Field(default=6.0, gt=0, le=86_400)
    """The length of an episode, in seconds."""


class PickSettings(TabletopSettings):
    """The settings of the pick-and-place task."""

    actions: Annotated[ActionKind, Formerly("joint")] = "joint"
    """What the policy moves: the position and yaw of a hand that points down, its pose, or each joint."""
    instruction: str | None = Field(default=None, min_length=1, max_length=1000)
    """An instruction in place of the stock ones. It names one colour, or has {colour} for a random one.
    {other} stands for a cube that is not asked for."""
    cube: Colour | None = None
    """Always ask for this cube. It is needed for an instruction that does not say its colour by name."""


class StackSettings(TabletopSettings):
    """The settings of stacking one named cube on another."""

    episode_s: float = Field(default=8.0, gt=0, le=86_400)
    """The length of an episode, in seconds."""
    instruction: str | None = Field(default=None, min_length=1, max_length=1000)
    """An instruction in place of the stock ones, with {colour} for the cube to move, {onto} for the one to
    put it on, and {other} for the third. For one that names them itself, give cube and onto too."""
    cube: Colour | None = None
    """Always move this cube."""
    onto: Colour | None = None
    """Always put it on this one."""
