"""Booster's DDS types, with the fields of its SDK's headers. Import this inside `optional("booster")`."""

from typing import Any

from cyclonedds.idl import types

from footwork.sim2real.drivers import dds
from footwork.sim2real.drivers.booster.codec import BUTTONS


def _message(name: str, package: str = "booster_interface", /, **fields: Any) -> Any:
    return dds.struct(package, f"{name}_", fields)


def _floats(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, types.float32)


_sequence: Any = types.sequence
_array: Any = types.array
_Imu = _message("ImuState", **dict.fromkeys(("rpy", "gyro", "acc"), _array[types.float32, 3]))
_MotorState = _message(
    "MotorState",
    mode=types.byte,
    **_floats("q", "dq", "ddq", "tau_est"),
    temperature=types.byte,
    lost=types.uint32,
    reserve=_array[types.uint32, 2],
)
_MotorCmd = _message("MotorCmd", mode=types.byte, **_floats("q", "dq", "tau", "kp", "kd", "weight"))
_MOTOR_STATES = dict.fromkeys(("motor_state_parallel", "motor_state_serial"), _sequence[_MotorState])
LowState = dds.as_packets(_message("LowState", imu_state=_Imu, **_MOTOR_STATES))
LowCmd = dds.as_packets(_message("LowCmd", cmd_type=types.uint32, motor_cmd=_sequence[_MotorCmd]))
Battery = _message("BatteryState", **_floats("voltage", "current", "soc", "average_voltage"))
RemoteState = _message(
    "RemoteControllerState",
    event=types.uint32,
    **_floats("lx", "ly", "rx", "ry"),
    **dict.fromkeys(BUTTONS, bool),
    reserved=types.byte,
)
Request = _message("RpcReqMsg", "booster_msgs", uuid=str, header=str, body=str)
Response = _message("RpcRespMsg", "booster_msgs", uuid=str, header=str, body=str)
