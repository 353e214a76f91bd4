"""unitree_rl_gym: the configurations of `deploy_real` and `deploy_mujoco`, whose code fixes the terms."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import Field

from footwork.errors import UserError
from footwork.sim2real.foreign.layout import (
    Gain,
    Group,
    Hold,
    Index,
    Layout,
    Number,
    Seconds,
    Section,
    Term,
    check_lengths,
    joints_in_slots,
    validated,
)

GAIT_PERIOD_S = 0.8
_TRAINED_COMMAND = 1.0


class _Common(Section):
    kps: list[Gain]
    kds: list[Gain]
    default_angles: list[Number]
    ang_vel_scale: Number
    dof_pos_scale: Number
    dof_vel_scale: Number
    action_scale: Number
    cmd_scale: tuple[Number, Number, Number]
    num_actions: Index = Field(ge=1, le=1000)
    num_obs: Index
    policy_path: Any = None


class _Real(_Common):
    control_dt: Seconds
    imu_type: Literal["pelvis"]
    leg_joint2motor_idx: list[Index]
    arm_waist_joint2motor_idx: list[Index]
    arm_waist_kps: list[Gain]
    arm_waist_kds: list[Gain]
    arm_waist_target: list[Number]
    max_cmd: tuple[Gain, Gain, Gain]
    # These are the driver's business.
    msg_type: Any = None
    lowcmd_topic: Any = None
    lowstate_topic: Any = None
    weak_motor: Any = None


class _Mujoco(_Common):
    simulation_dt: Seconds
    control_decimation: Index = Field(ge=1, le=1000)
    xml_path: Any = None
    simulation_duration: Any = None
    cmd_init: Any = None


def from_config(
    values: Mapping[str, Any], where: str, motors: Sequence[str], joints: Sequence[str]
) -> Layout:
    """Read either kind of configuration. `joints` are all of the robot's."""
    if values.get("imu_type") == "torso":
        raise UserError(f"{where}: imu_type is torso, which is not supported; give a policy for a pelvis IMU")
    is_for_mujoco = {"simulation_dt", "control_decimation", "xml_path"} & set(values)
    config = validated(_Mujoco, values, where) if is_for_mujoco else validated(_Real, values, where)
    count, notes = config.num_actions, []
    check_lengths(where, count, kps=config.kps, kds=config.kds, default_angles=config.default_angles)
    if config.num_obs != 11 + 3 * count:
        raise UserError(
            f"{where}: num_obs is {config.num_obs}, and unitree_rl_gym's terms make {11 + 3 * count}; "
            "describe other terms in a deploy.yaml of unitree_rl_lab's kind"
        )
    if isinstance(config, _Real):
        upper = config.arm_waist_joint2motor_idx
        held = config.model_dump(include={"arm_waist_target", "arm_waist_kps", "arm_waist_kds"})
        check_lengths(where, count, leg_joint2motor_idx=config.leg_joint2motor_idx)
        check_lengths(where, len(upper), **held)
        names = joints_in_slots(f"{where}: joint2motor_idx", config.leg_joint2motor_idx + upper, motors)
        rows = zip(names[count:], config.arm_waist_target, config.arm_waist_kps, config.arm_waist_kds)
        # Their one file serves every G1, and commands the slots that a variant leaves empty too.
        holds = {name: Hold(*row) for name, *row in rows if name in joints}
        control_dt, fastest = config.control_dt, config.max_cmd
    else:
        names = joints_in_slots(f"{where}: num_actions", range(count), motors)
        holds = {name: Hold(0.0) for name in joints if name not in names}
        control_dt, fastest = config.simulation_dt * config.control_decimation, (_TRAINED_COMMAND,) * 3
        notes.append(
            "deploy_mujoco's configuration has only the legs. Other joints hold 0 with footwork's gains, and "
            f"commands go up to {_TRAINED_COMMAND:g}, as legged_gym trains them. deploy_real's states both."
        )
    terms = [
        Term("ang_vel", "gyro", scale=config.ang_vel_scale),
        Term("gravity", "gravity"),
        Term("cmd", "command", scale=config.cmd_scale),
        Term("dof_pos", "joint_offset", scale=config.dof_pos_scale),
        Term("dof_vel", "joint_vel", scale=config.dof_vel_scale),
        Term("action", "last_action"),
        Term("phase", "phase"),
    ]
    return Layout(
        stack="unitree_rl_gym",
        control_dt=round(control_dt, 9),
        joint_names=names[:count],
        kp=config.kps,
        kd=config.kds,
        default_joint_pos=config.default_angles,
        action_scale=[config.action_scale] * count,
        action_offset=config.default_angles,
        groups={"obs": Group(terms)},
        command_ranges=[(-x, x) for x in fastest],
        holds=holds,
        gait_period_s=GAIT_PERIOD_S,
        notes=notes,
    )
