"""An arm's six servos: checking them against their calibration, and setting them up."""

from collections.abc import Sequence

from footwork.errors import UserError
from footwork.sim2real.drivers.feetech import registers as reg
from footwork.sim2real.drivers.feetech.bus import Bus
from footwork.sim2real.drivers.feetech.calibration import JOINTS, Calibration
from footwork.sim2real.drivers.feetech.registers import Register

_TRIES = 10
_TRY_S = 0.2
# LeRobot's values, so that the arm moves as it did when demonstrations were recorded on it.
_SETUP = {
    reg.RETURN_DELAY: 0,
    reg.P_GAIN: 16,
    reg.D_GAIN: 32,
    reg.I_GAIN: 0,
    reg.ACCELERATION: 254,
    reg.MAX_ACCELERATION: 254,
    reg.GOAL_TIME: 0,
    reg.GOAL_SPEED: 0,
}
GRIPPER_SETUP = {reg.MAX_TORQUE: 500, reg.PROTECTION_CURRENT: 250, reg.OVERLOAD_TORQUE: 25}
"""Or it burns out while it squeezes."""


def read_blocks(bus: Bus, ids: Sequence[int], span: range) -> dict[int, bytes]:
    """Asks again for what is lost. A servo that never answers is left out."""
    blocks: dict[int, bytes] = {}
    for attempt in range(_TRIES):
        missing = [servo_id for servo_id in ids if servo_id not in blocks]
        # Each servo waits for the reply before its own, so a dead one would silence the rest.
        for group in [[servo_id] for servo_id in missing] if attempt == 1 else [missing] if missing else []:
            replies = bus.read(span.start, len(span), group, _TRY_S)
            blocks |= {servo_id: reply.params for servo_id, reply in replies.items()}
    return blocks


def write_checked(bus: Bus, register: Register, values: dict[int, int]) -> None:
    """Writes until the servos read back these values, since a write draws no reply."""
    for _ in range(_TRIES):
        bus.write(register, values)
        replies = bus.read(register.address, register.size, list(values), _TRY_S)
        held = {servo_id: register.decode(x.params, register.address) for servo_id, x in replies.items()}
        values = {servo_id: value for servo_id, value in values.items() if held.get(servo_id) != value}
        if not values:
            return
    raise UserError(
        f"the servo with id {min(values)} does not take a value for its register {register.address}; "
        "check its cable, and that no other program uses the port"
    )


def identify(bus: Bus, calibration: Calibration) -> list[bytes]:
    """Each servo's registers, once it is known to be the one that was calibrated. Nothing is written."""
    tables = read_blocks(bus, calibration.ids, range(reg.TABLE_SIZE))
    if not tables:
        raise UserError("no servo answers; check the arm's power supply, and that this is the arm's port")
    for joint, servo in calibration.servos.items():
        if servo.id not in tables:
            raise UserError(f"{joint} (id {servo.id}) does not answer; check the cable that leads to it")
        table = tables[servo.id]
        if (model := reg.MODEL_NUMBER.decode(table)) != reg.MODEL:
            raise UserError(f"{joint} has the model number {model}, not {reg.MODEL}; fit an STS3215")
        stored = {
            "homing_offset": reg.HOMING_OFFSET,
            "range_min": reg.MIN_POSITION,
            "range_max": reg.MAX_POSITION,
        }
        for key, register in stored.items():
            if register.decode(table) != getattr(servo, key):
                raise UserError(
                    f"{joint} has the {key} {register.decode(table)}, but {getattr(servo, key)} in the "
                    "calibration file; give this arm's newest file, or run lerobot-calibrate again"
                )
        if reg.MODE.decode(table) or reg.PHASE.decode(table) & reg.PHASE_MULTI_TURN:
            raise UserError(
                f"{joint} is not in single-turn position mode; run lerobot-calibrate, which sets it"
            )
    return [tables[servo_id] for servo_id in calibration.ids]


def set_up(bus: Bus, ids: Sequence[int], tables: Sequence[bytes], torque_share: float) -> None:
    """Writes only what differs. The torque stays as it is, since the arm may be hanging on it."""
    for joint, servo_id, table in zip(JOINTS, ids, tables):
        wanted = _SETUP | (GRIPPER_SETUP if joint == "gripper" else {})
        wanted[reg.TORQUE_LIMIT] = round(torque_share * wanted.get(reg.MAX_TORQUE, reg.FULL_DUTY))
        for register, value in wanted.items():
            if register.decode(table) != value:
                write_checked(bus, register, {servo_id: value})
