"""The arm's six servos, between the bus and the plant."""

import mujoco
import numpy as np
from pydantic import Field

from footwork.formats.settings import Settings
from footwork.sim2real.drivers.feetech import registers as reg
from footwork.sim2real.drivers.feetech.bus import Packet
from footwork.sim2real.drivers.feetech.calibration import JOINT_LIMITS, JOINTS, Calibration, ServoCalibration
from footwork.sim2real.drivers.feetech.registers import Alarm
from footwork.sim2real.drivers.feetech.servos import GRIPPER_SETUP
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.emulator.so101.servo import MODEL_P_GAIN, Chain, Servo
from footwork.sim2real.runtime.driver import MotorCommand

FAULTS = (
    "bad_crc",
    "overheat",
    "low_battery",
    "motor_fault",
    "rival_sender",
    "servo_reset",
    "servo_unplugged",
)
FOLDED = (1.6, -1.745, 1.69, 0.925, 0.0, -0.17)
"""The pose in which the arm rests without torque. It is turned aside, or it would lie among the cubes."""
# Horns are fitted anyhow, and nobody holds the middle pose exactly.
_RAW_AT_ZERO = (3100, 990, 2075, 310, 3890, 1180)
_HELD_RAD = (0.06, -0.09, 0.12, -0.05, 0.0, 0.3)


class ServoSettings(Settings):
    """The ways in which real arms differ."""

    volts: float = Field(default=reg.VOLTS_OF_MODEL, ge=4.5, le=12.6)
    """The supply, which sets the servos' torque and stiffness: 5 or 7.4, or 12 with the 12 V servos."""
    longest_read: int = Field(default=reg.TABLE_SIZE, ge=2, le=reg.TABLE_SIZE)
    """The most bytes that a servo serves in one read."""
    gripper_sweep_deg: float = Field(default=140, ge=95, le=165)
    """How far the gripper opens. A real one's 140 is further than the model's 110."""


class ServoArm:
    """The emulated servos. They have been calibrated, and still have the goals of an earlier run."""

    def __init__(self, plant: Plant, settings: ServoSettings | None = None) -> None:
        self._plant, settings = plant, settings or ServoSettings()
        self._strength = reg.stall_torque_nm(settings.volts) / reg.stall_torque_nm(reg.VOLTS_OF_MODEL)
        # The model's gripper has its torque limit built in.
        self._stall_torque = self._strength * plant.effort_limit.max()
        closed_rad = JOINT_LIMITS["gripper"][0]
        jaw = (closed_rad, closed_rad + np.radians(settings.gripper_sweep_deg))
        plant.model.joint("gripper").range[:] = jaw
        stops = JOINT_LIMITS | {"gripper": jaw}
        self.servos = [Servo(i + 1, raw) for i, raw in enumerate(_RAW_AT_ZERO)]
        for servo, joint, held, goal in zip(self.servos, JOINTS, _HELD_RAD, plant.robot.default_joint_pos):
            servo.volts, servo.longest_read = settings.volts, settings.longest_read
            servo.calibrate(held, None if joint == "wrist_roll" else stops[joint])
            servo[reg.GOAL_POSITION] = servo.ticks(goal)
        self.servos[-1][reg.TORQUE_LIMIT] = GRIPPER_SETUP[reg.MAX_TORQUE]
        self.chain = Chain(self.servos)
        plant.data.qpos[plant.qpos_ids] = FOLDED
        plant.command_built_in(plant.applied._replace(torque_on=False))  # these servos have no brakes
        mujoco.mj_forward(plant.model, plant.data)
        self.measure()

    @property
    def calibration(self) -> Calibration:
        """The calibration that is stored in the servos."""
        stored = {"id": reg.ID, "homing_offset": reg.HOMING_OFFSET}
        stored |= {"range_min": reg.MIN_POSITION, "range_max": reg.MAX_POSITION}
        return Calibration(
            {
                joint: ServoCalibration(drive_mode=0, **{key: servo[x] for key, x in stored.items()})
                for joint, servo in zip(JOINTS, self.servos)
            }
        )

    def measure(self) -> None:
        """Bring the registers up to date with the plant."""
        state = self._plant.sense()
        assert state.joint_torque is not None
        loads = state.joint_torque / self._stall_torque
        for servo, angle, speed, load in zip(self.servos, state.joint_pos, state.joint_vel, loads):
            servo.measure(np.nan_to_num(angle), speed, load)
            if np.isnan(angle):
                servo[reg.STATUS] = Alarm.ANGLE_SENSOR

    def answer(self, request: Packet) -> bytes:
        """Handle one request from the bus, and return the servos' replies."""
        plant, before = self._plant, self._settings()
        if plant.lost():
            return b""
        self._act_out_faults()
        replies = [reply.encode() for reply in self.chain.answer(request)]
        self._act_out_faults()
        if self._settings() != before:
            self._drive()
        if "bad_crc" in plant.faults:
            replies = [reply[:-1] + bytes([reply[-1] ^ 0x55]) for reply in replies]
        return b"" if "stale_state" in plant.faults or plant.lost() else b"".join(replies)

    def _settings(self) -> list[bytearray]:
        return [servo.table[: reg.POSITION.address] for servo in self.servos]

    def _drive(self) -> None:
        plant, servos = self._plant, self.servos
        on = np.array([servo[reg.TORQUE_ENABLE] == 1 and servo[reg.MODE] == 0 for servo in servos])
        gain = np.array([servo[reg.P_GAIN] / MODEL_P_GAIN for servo in servos])
        duty = np.array([min(servo[reg.TORQUE_LIMIT] / reg.FULL_DUTY, 1) for servo in servos])
        goals = [servo.goal_rad(angle) for servo, angle in zip(servos, plant.data.qpos[plant.qpos_ids])]
        plant.effort_limit[:] = self._stall_torque * duty
        kp, kd = on * gain * self._strength * plant.robot.kp, on * plant.robot.kd
        plant.command(MotorCommand(np.array(goals), kp, kd, torque_on=bool(on.any())))

    def _act_out_faults(self) -> None:
        faults, (pan, lift, elbow, *_, gripper) = self._plant.faults, self.servos
        if "overheat" in faults:
            lift[reg.TEMPERATURE] = 68
        if "low_battery" in faults:
            for servo in self.servos:
                servo[reg.VOLTAGE] = round(0.73 * servo.volts / reg.VOLTS_PER_UNIT)
        if "motor_fault" in faults:
            elbow[reg.STATUS] = Alarm.OVERLOAD
        if "rival_sender" in faults:
            pan[reg.GOAL_POSITION] = pan.ticks(0.2)
        if "servo_reset" in faults:
            gripper[reg.TORQUE_ENABLE] = 0
        if "servo_unplugged" in faults:
            self.chain.servos = self.servos[:-1]
