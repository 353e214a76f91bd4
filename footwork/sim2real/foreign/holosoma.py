"""Holosoma: the metadata of its ONNX files, and the `holosoma_config.yaml` of a training run."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import Field

from footwork.errors import UserError, unknown
from footwork.sim2real.foreign.layout import (
    Clip,
    Gain,
    Group,
    History,
    Layout,
    Number,
    Quantity,
    Range,
    Seconds,
    Section,
    Term,
    check_lengths,
    validated,
)

_TERMS: dict[str, tuple[Quantity, Sequence[int] | None]] = {
    "actions": ("last_action", None),
    "base_ang_vel": ("gyro", None),
    "command_ang_vel": ("command", [2]),
    "command_lin_vel": ("command", [0, 1]),
    "cos_phase": ("foot_phases", [2, 3]),
    "dof_pos": ("joint_offset", None),
    "dof_vel": ("joint_vel", None),
    "projected_gravity": ("gravity", None),
    "sin_phase": ("foot_phases", [0, 1]),
}
_FUNCTIONS = {f"holosoma.managers.observation.terms.locomotion:{name}": x for name, x in _TERMS.items()}
# What holosoma_inference has in its code, for a file that does not carry its experiment's configuration.
_G1_SCALES = {"base_ang_vel": 0.25, "dof_vel": 0.05}
_G1_POSE = {"hip_pitch": -0.312, "knee": 0.669, "ankle_pitch": -0.363, "shoulder_pitch": 0.2, "elbow": 0.6}
_G1_NOTE = (
    "The metadata has no experiment_config, so the terms, scales, default pose and rates of Holosoma's "
    "g1-29dof-loco preset are assumed. If you changed any, give holosoma_config.yaml as --config."
)


class _Part(Section, extra="ignore"):
    """A section that is mostly about training."""


class _Ranges(Section):
    lin_vel_x: Range
    lin_vel_y: Range
    ang_vel_yaw: Range
    heading: Any = None


class _Metadata(_Part):
    dof_names: list[str]
    kp: list[Gain]
    kd: list[Gain]
    command_ranges: _Ranges


class _Term(Section):
    func: str
    params: Section = Section()
    scale: Number | list[Number] = 1.0
    clip: Clip | None = None
    noise: Any = None


class _Group(Section):
    terms: dict[str, _Term] = Field(min_length=1)
    concatenate: Literal[True] = True
    history_length: History = 1
    enable_noise: Any = None


class _Groups(_Part):
    actor_obs: _Group


class _Observation(Section):
    groups: _Groups
    clip_observations: Any = None  # their deploy code leaves it out


class _Control(Section):
    control_type: Literal["P"]
    stiffness: dict[str, Gain]
    damping: dict[str, Gain]
    action_scale: Number
    action_clip_value: Gain
    clip_actions: bool
    clip_torques: Any = None
    action_scales_by_effort_limit_over_p_gain: Literal[False] = False


class _Start(_Part):
    default_joint_angles: dict[str, Number]


class _Robot(_Part):
    dof_names: list[str]
    control: _Control
    init_state: _Start


class _Rates(_Part):
    fps: Number = Field(ge=1)
    control_decimation: History


class _Gait(Section):
    gait_period: Seconds = 1.0
    stand_phase_value: Number = Field(default=math.pi, ge=3.1415, le=3.1416)
    gait_period_randomization_width: Any = None
    randomize_phase: Any = None


class _ActionTerm(Section):
    func: Literal["holosoma.managers.action.terms.joint_control:JointPositionActionTerm"]
    params: Section = Section()
    scale: Number = Field(default=1.0, ge=1, le=1)
    clip: None = None


def from_metadata(metadata: Mapping[str, str], where: str) -> Layout:
    """Read the JSON values that Holosoma's exporter attaches to an ONNX file."""
    values = {}
    for key in {*_Metadata.model_fields, "experiment_config"} & set(metadata):
        try:
            values[key] = json.loads(metadata[key])
        except (ValueError, RecursionError) as error:
            raise UserError(f"{where}: {key} is not JSON; export the network again") from error
    if "experiment_config" in values:
        return from_config(values["experiment_config"], f"{where}: experiment_config")
    if values.get("command_ranges") is None:
        raise UserError(
            f"{where} has no command_ranges, as a policy that tracks a motion_command has none; "
            "give a locomotion policy"
        )
    config = validated(_Metadata, values, where)
    names = config.dof_names
    check_lengths(where, len(names), kp=config.kp, kd=config.kd)
    pose = {f"{side}_{part}_joint": x for side in ("left", "right") for part, x in _G1_POSE.items()}
    pose |= {"left_shoulder_roll_joint": 0.2, "right_shoulder_roll_joint": -0.2}
    if len(names) != 29 or not pose.keys() <= set(names):
        raise UserError(
            f"{where} has no experiment_config, and is not for the G1 with 29 joints; "
            "give the run's holosoma_config.yaml as --config"
        )
    terms = [Term(name, *_TERMS[name], scale=_G1_SCALES.get(name, 1.0)) for name in sorted(_TERMS)]
    defaults = [pose.get(name, 0.0) for name in names]
    return _layout(config, terms, defaults, 0.25, control_dt=0.02, action_limit=100.0, notes=[_G1_NOTE])


def from_config(values: Any, where: str) -> Layout:
    """Read an experiment's configuration."""

    def at(*keys: str) -> Any:
        part = values
        for key in keys:
            part = part.get(key) if isinstance(part, dict) else None
        return {} if part is None else part

    def section(kind: type[Any], *keys: str) -> Any:
        return validated(kind, at(*keys), ": ".join([where, *keys]))

    group, terms = section(_Observation, "observation").groups.actor_obs, []
    for name, term in sorted(group.terms.items()):  # they join the terms in the order of their names
        if term.func not in _FUNCTIONS:
            raise UserError(f"{where}: {unknown('observation term', f'{name} ({term.func})', _TERMS)}")
        terms.append(Term(name, *_FUNCTIONS[term.func], term.scale, term.clip, True, group.history_length))
    if not isinstance(actions := at("action", "terms"), dict) or len(actions) > 1:
        raise UserError(f"{where}: action: terms must hold one term, for the joints' positions; correct it")
    for name in actions:
        section(_ActionTerm, "action", "terms", str(name))
    robot, rates = section(_Robot, "robot"), section(_Rates, "simulator", "config", "sim")
    gait = section(_Gait, "command", "setup_terms", "locomotion_gait", "params")
    ranges = section(_Ranges, "command", "setup_terms", "locomotion_command", "params", "command_ranges")
    names, control, pose = robot.dof_names, robot.control, robot.init_state.default_joint_angles
    if missing := [name for name in names if name not in pose]:
        raise UserError(f"{where}: default_joint_angles has no {missing[0]}; add it")
    kp = [_gain(control.stiffness, name, f"{where}: stiffness") for name in names]
    kd = [_gain(control.damping, name, f"{where}: damping") for name in names]
    return _layout(
        _Metadata(dof_names=names, kp=kp, kd=kd, command_ranges=ranges),
        terms,
        [pose[name] for name in names],
        control.action_scale,
        control_dt=round(rates.control_decimation / rates.fps, 9),
        action_limit=control.action_clip_value if control.clip_actions else None,
        gait_period_s=gait.gait_period,
    )


def _gain(by_part: Mapping[str, float], joint: str, where: str) -> float:
    matches = [gain for part, gain in by_part.items() if part in joint]
    if len(matches) != 1:
        raise UserError(f"{where} has {len(matches)} keys that match {joint}; give it exactly one")
    return matches[0]


def _layout(config: _Metadata, terms: list[Term], pose: list[float], scale: float, **others: Any) -> Layout:
    ranges = config.command_ranges
    return Layout(
        stack="Holosoma",
        joint_names=config.dof_names,
        kp=config.kp,
        kd=config.kd,
        default_joint_pos=pose,
        action_scale=[scale] * len(pose),
        action_offset=pose,
        groups={"actor_obs": Group(terms, starts_at_zero=True)},
        command_ranges=(ranges.lin_vel_x, ranges.lin_vel_y, ranges.ang_vel_yaw),
        holds={},
        **others,
    )
