"""The settings of the arm's tasks."""

from typing import Annotated, Literal

from pydantic import Field

from footwork.formats.settings import Formerly, Settings
from footwork.tasks.actuation import Control
from footwork.tasks.tabletop.settings import ActionKind, ArmRandomization, TabletopSettings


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
    """An instruction in place of the stock ones. It names one colour, or has {colour} for a random one."""
    cube: Literal["red", "green", "blue"] | None = None
    """Always ask for this cube. It is needed for an instruction that does not say its colour by name."""
