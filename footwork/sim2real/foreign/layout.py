"""What another stack's deploy code does around its network, in terms that are the same for every stack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from footwork.errors import UserError
from footwork.formats.settings.file import fault_of

Quantity = Literal[
    "gyro",
    "gravity",
    "command",
    "joint_pos",
    "joint_offset",
    "joint_vel",
    "last_action",
    "phase",
    "moving_phase",
    "foot_phases",
]
"""What a term observes. `joint_offset` is from the default pose. `phase` is the gait clock's sine and cosine,
and `moving_phase` is zero at rest. `foot_phases` has the sines of two feet, and then their cosines."""


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower end must come first")
    return bounds


def _not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


Number = Annotated[float, BeforeValidator(_not_a_boolean), Field(allow_inf_nan=False, ge=-1e9, le=1e9)]
Gain = Annotated[Number, Field(ge=0)]
Seconds = Annotated[Number, Field(ge=1e-4, le=100)]
Index = Annotated[int, BeforeValidator(_not_a_boolean), Field(ge=0)]
History = Annotated[Index, Field(ge=1, le=1000)]
Range = Annotated[tuple[Number, Number], AfterValidator(_ordered)]
Clip = Annotated[tuple[float, float], AfterValidator(_ordered)]
"""Either end may be infinite."""


@dataclass(frozen=True)
class Term:
    """An observation term."""

    name: str
    """As the configuration spells it."""
    quantity: Quantity
    columns: Sequence[int] | None = None
    """The elements of the quantity that it takes; by default, all."""
    scale: float | Sequence[float] = 1.0
    clip: tuple[float, float] | None = None
    scale_first: bool = False
    """It is scaled and then clipped, and not the other way round."""
    history: int = 1


@dataclass(frozen=True)
class Group:
    """The terms of one input of the network. Histories have the oldest frame first."""

    terms: Sequence[Term]
    by_frame: bool = False
    """Whole frames follow each other. Otherwise each term's history stays together."""
    starts_at_zero: bool = False
    """A history begins as zeros, and not as copies of the first frame."""


@dataclass(frozen=True)
class Hold:
    """A joint that the network does not move. Without gains, it has the robot's own."""

    target: float
    kp: float | None = None
    kd: float | None = None


@dataclass(frozen=True)
class Layout:
    """A policy's observations, actions and gains. Per-joint values are in the order of its actions."""

    stack: str
    control_dt: float
    joint_names: Sequence[str]
    kp: Sequence[float]
    kd: Sequence[float]
    default_joint_pos: Sequence[float]
    action_scale: Sequence[float]
    action_offset: Sequence[float]
    groups: Mapping[str, Group]
    """By the name of the network's input. The name of a single group does not matter."""
    command_ranges: Sequence[tuple[float, float]]
    """Forward, leftward and turning."""
    holds: Mapping[str, Hold]
    clips_commands: bool = False
    action_limit: float | None = None
    """The network's output is clipped to this size, also for the next observation."""
    target_clip: Sequence[tuple[float, float]] | None = None
    gait_period_s: float = 1.0
    clock_steps_at_reset: int = 0
    """The gait clock advances by this many steps before the first, when the history is filled."""
    notes: Sequence[str] = ()
    """What the configuration does not say, and had to be assumed."""


class Section(BaseModel):
    """A part of another stack's configuration. An unknown key is refused: it might change the result."""

    model_config = ConfigDict(frozen=True, extra="forbid")


S = TypeVar("S", bound=BaseModel)


def validated(kind: type[S], values: Any, where: str) -> S:
    """Validate a section. `where` names it in the error message."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        fault = fault_of(error, kind)
        remedy = "" if "unknown key" in fault else "; correct it"
        raise UserError(f"{where}: {fault}{remedy}") from error


def check_lengths(where: str, count: int, **lists: Sequence[Any] | None) -> None:
    """Refuse, by its key, a list that does not have one value for each of `count` joints."""
    for key, values in lists.items():
        if values is not None and len(values) != count:
            raise UserError(f"{where}: {key} has {len(values)} values for {count} joints; give one for each")


def joints_in_slots(where: str, slots: Sequence[int], motors: Sequence[str]) -> list[str]:
    """Name the joints of numbered motors."""
    if not motors:
        raise UserError(
            f"{where} numbers the motors, and footwork does not know this robot's order; "
            "give its joints in the order of its SDK, as --motors"
        )
    for i, slot in enumerate(slots):
        if slot >= len(motors):
            raise UserError(f"{where} has motor {slot}, and the robot has {len(motors)}; check --robot")
        if slot in slots[:i]:
            raise UserError(f"{where} has motor {slot} twice; give each motor once")
    return [motors[slot] for slot in slots]
