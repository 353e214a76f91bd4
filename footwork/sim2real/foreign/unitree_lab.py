"""unitree_rl_lab and unitree_rl_mjlab: `params/deploy.yaml`, as their C++ deploy code reads it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import Field

from footwork.errors import UserError, unknown
from footwork.sim2real.foreign.layout import (
    Clip,
    Gain,
    Group,
    History,
    Index,
    Layout,
    Number,
    Quantity,
    Range,
    Seconds,
    Section,
    Term,
    check_lengths,
    joints_in_slots,
    validated,
)

STACK = "unitree_rl_lab or unitree_rl_mjlab"


class _Ranges(Section):
    lin_vel_x: Range
    lin_vel_y: Range
    ang_vel_z: Range
    heading: Any = None  # in training it only chooses the yaw rate


class _Velocity(Section):
    ranges: _Ranges


class _Commands(Section):
    base_velocity: _Velocity


class _Action(Section):
    scale: list[Number] | None
    offset: list[Number] | None
    clip: list[Clip] | None = None
    joint_ids: list[Index] | None = None
    joint_names: Any = None  # the exporter has resolved them into joint_ids


class _Actions(Section):
    JointPositionAction: _Action


class _Deploy(Section):
    joint_ids_map: list[Index] = Field(min_length=1)
    step_dt: Seconds
    stiffness: list[Gain]
    damping: list[Gain]
    default_joint_pos: list[Number]
    commands: _Commands
    actions: _Actions
    observations: dict[str, Any] = Field(min_length=1)


class _Term(Section):
    params: dict[str, Any] | None = None
    scale: list[Number] | None
    clip: Clip | None = None
    history_length: History = 1


class _GroupOptions(Section):
    scale_first: bool = False
    use_gym_history: bool = False


class _Asset(Section, extra="ignore"):  # of Isaac Lab's SceneEntityCfg, only this bears on the result
    joint_ids: list[Index] | None = None


class _JointParams(Section):
    asset_cfg: _Asset = _Asset()


class _CommandParams(Section):
    command_name: Literal["base_velocity"] = "base_velocity"


class _ClockParams(_CommandParams):
    period: Seconds


_TERMS: dict[str, tuple[Quantity, type[Section]]] = {
    "base_ang_vel": ("gyro", Section),
    "projected_gravity": ("gravity", Section),
    "velocity_commands": ("command", _CommandParams),
    "keyboard_velocity_commands": ("command", _CommandParams),
    "joint_pos": ("joint_pos", _JointParams),
    "joint_pos_rel": ("joint_offset", _JointParams),
    "joint_vel_rel": ("joint_vel", _JointParams),
    "last_action": ("last_action", Section),
    "gait_phase": ("phase", _ClockParams),
    "gait_phase_my": ("moving_phase", _ClockParams),
}
_CLOCK_NOTE = (
    "gait_phase runs at rest too, as in Unitree's code. If yours is zero at rest, rename it to gait_phase_my."
)


def from_config(values: Mapping[str, Any], where: str, motors: Sequence[str]) -> Layout:
    """Read a `deploy.yaml`."""
    # First, so that a policy of another kind is refused for its terms, and not for its lack of commands.
    groups, periods = _groups(values.get("observations"), f"{where}: observations")
    config = validated(_Deploy, values, where)
    slots, action = config.joint_ids_map, config.actions.JointPositionAction
    count, ranges = len(slots), config.commands.base_velocity.ranges
    check_lengths(where, count, default_joint_pos=config.default_joint_pos)
    check_lengths(f"{where}: actions", count, scale=action.scale, offset=action.offset, clip=action.clip)
    if action.joint_ids not in (None, list(range(count))):
        raise UserError(
            f"{where}: actions: joint_ids leaves out or reorders joints, which their deploy code ignores; "
            "give a policy that moves every joint of joint_ids_map, in order"
        )
    names = {term.name for group in groups.values() for term in group.terms}
    return Layout(
        stack=STACK,
        control_dt=config.step_dt,
        joint_names=joints_in_slots(f"{where}: joint_ids_map", slots, motors),
        kp=_by_joint(config.stiffness, slots, f"{where}: stiffness"),
        kd=_by_joint(config.damping, slots, f"{where}: damping"),
        default_joint_pos=config.default_joint_pos,
        action_scale=action.scale or [1.0] * count,
        action_offset=action.offset or [0.0] * count,
        target_clip=action.clip,
        groups=groups,
        command_ranges=(ranges.lin_vel_x, ranges.lin_vel_y, ranges.ang_vel_z),
        clips_commands="keyboard_velocity_commands" not in names,
        holds={},
        gait_period_s=periods[0] if periods else 1.0,
        clock_steps_at_reset=1,
        notes=[_CLOCK_NOTE] if "gait_phase" in names else [],
    )


def _by_joint(gains: Sequence[float], slots: list[int], where: str) -> list[float]:
    """Gains are listed by motor, unlike everything else. A 23-joint G1's may leave out its empty slots."""
    if len(gains) > max(slots):
        return [gains[slot] for slot in slots]
    if len(gains) == len(slots) and slots == sorted(slots):
        return list(gains)
    raise UserError(f"{where} has {len(gains)} values; give one for each motor from 0 to {max(slots)}")


def _groups(given: Any, where: str) -> tuple[dict[str, Group], list[float]]:
    """The network's inputs, and the period of any gait clock."""
    if not (isinstance(given, dict) and given):
        raise UserError(f"{where} must hold the observation terms by name; correct it")
    is_term = [isinstance(x, dict) and {"params", "scale"} & set(x) for x in given.values()]
    named = {"obs": given} if any(is_term) else given
    groups, periods = {}, []
    for name, entries in named.items():
        place = where if any(is_term) else f"{where}: {name}"
        if not isinstance(entries, dict):
            raise UserError(f"{place} must hold observation terms by name; correct it")
        options: dict[str, Any] = {}
        terms = []
        for key, entry in entries.items():
            if key in _GroupOptions.model_fields:  # scale_first holds for the terms that follow it
                options |= validated(_GroupOptions, {key: entry}, place).model_dump(exclude_unset=True)
                continue
            if key not in _TERMS:
                raise UserError(f"{place}: {unknown('observation term', str(key), _TERMS)}")
            term, (quantity, kind) = validated(_Term, entry, f"{place}: {key}"), _TERMS[key]
            params = validated(kind, term.params or {}, f"{place}: {key}: params")
            periods += [params.period] if isinstance(params, _ClockParams) else []
            columns = params.asset_cfg.joint_ids or None if isinstance(params, _JointParams) else None
            first = options.get("scale_first", False)
            terms.append(
                Term(key, quantity, columns, term.scale or 1.0, term.clip, first, term.history_length)
            )
        groups[name] = terms, options.get("use_gym_history", False)
    if len(periods) > 1:
        raise UserError(f"{where} has {len(periods)} gait_phase terms, which share one clock; keep one")
    by_frame = any(x for _, x in groups.values())  # their code has one such switch, for all groups
    for terms, _ in groups.values():
        if not terms:
            raise UserError(f"{where} has a group with no terms; remove it")
        if by_frame and len({term.history for term in terms}) > 1:
            raise UserError(f"{where}: use_gym_history needs one history_length for all terms; correct them")
    return {name: Group(terms, by_frame) for name, (terms, _) in groups.items()}, periods


class _Metadata(Section, extra="ignore"):
    joint_names: list[str]
    joint_stiffness: list[Gain]
    joint_damping: list[Gain]
    default_joint_pos: list[Number]
    observation_names: list[str]
    action_scale: list[Number]


_TRAINING_TERMS: dict[str, Quantity] = {
    "base_ang_vel": "gyro",
    "projected_gravity": "gravity",
    "command": "command",
    "joint_pos": "joint_offset",
    "joint_vel": "joint_vel",
    "actions": "last_action",
}
_METADATA_NOTE = (
    "The metadata gives no control period, observation scales or command ranges, so those of "
    "unitree_rl_mjlab's velocity task are assumed. If you changed any, give deploy.yaml as --config."
)


def from_metadata(metadata: Mapping[str, str], where: str) -> Layout:
    """Read the comma-separated lists that mjlab's exporter attaches to an ONNX file."""
    for key in metadata:
        if key.startswith(("observation_", "action_", "clip_")) and key not in _Metadata.model_fields:
            raise UserError(f"{where}: {key} is not supported; give deploy.yaml as --config")
    config = validated(_Metadata, {key: text.split(",") for key, text in metadata.items()}, where)
    for name in config.observation_names:
        if name not in _TRAINING_TERMS:
            raise UserError(f"{where}: {unknown('observation term', name, _TRAINING_TERMS)}")
    count = len(config.joint_names)
    scale = config.action_scale * count if len(config.action_scale) == 1 else config.action_scale
    lists = config.model_dump(include={"joint_stiffness", "joint_damping", "default_joint_pos"})
    check_lengths(where, count, action_scale=scale, **lists)
    return Layout(
        stack="unitree_rl_mjlab",
        control_dt=0.02,
        joint_names=config.joint_names,
        kp=config.joint_stiffness,
        kd=config.joint_damping,
        default_joint_pos=config.default_joint_pos,
        action_scale=scale,
        action_offset=config.default_joint_pos,
        groups={"obs": Group([Term(name, _TRAINING_TERMS[name]) for name in config.observation_names])},
        command_ranges=((-0.5, 1.0), (-0.5, 0.5), (-1.0, 1.0)),
        clips_commands=True,
        holds={},
        notes=[_METADATA_NOTE],
    )
