"""For `footwork emulate t1 --protocol`: a T1 whose end of the wire is Booster's SDK, and none of our code."""

import ctypes
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from footwork.formats import settings
from footwork.sim2real.emulator.server import ProtocolServer
from footwork.sim2real.runtime.driver import MotorCommand
from tests.booster.sdk import connect


class Settings(settings.Settings):
    domain: int = 1
    library: Path = Path("sdk_robot.so")


def create(settings, plant):
    return SdkRobot(settings, plant)


class SdkRobot(ProtocolServer):
    period_s = 0.002
    buttons = ("b",)

    def __init__(self, settings, plant):
        self.deploy_flags = {"driver": "booster", "interface": "lo", "domain": str(settings.domain)}
        self._sdk, self._plant = connect(settings.domain), plant
        self._library = ctypes.CDLL(str(settings.library))
        self._library.take.restype = ctypes.c_bool
        self._library.start()
        self._remote = self._sdk.B1RemoteControllerStatePublisher()
        self._remote.InitChannel()
        self._modes = ["kPrepare"]
        plant.command(MotorCommand(plant.robot.default_joint_pos, plant.robot.kp, plant.robot.kd))

    def publish(self):
        state, mark = self._plant.sense(), np.frombuffer(b"footwork", np.uint32)
        rpy = Rotation.from_quat(state.imu_quat, scalar_first=True).as_euler("xyz")
        imu, joints = np.float32([rpy, state.imu_gyro, state.imu_accel]), np.float32(state[:3]).T.copy()
        self._message, self._published_s = (imu.ctypes, joints.ctypes, mark.ctypes), time.monotonic()
        self._library.publish(*self._message)

    def serve(self, timeout_s):
        rows = np.zeros((23, 5), np.float32)
        commanded = self._library.take(rows.ctypes, ctypes.c_double(timeout_s))
        if (mode := self._sdk.RobotMode(self._library.present_mode()).name) != self._modes[-1]:
            self._modes.append(mode)
        if commanded and mode != "kPrepare":
            q, _, tau, kp, kd = rows.T.astype(float)
            self._plant.command(MotorCommand(q, kp, kd), tau)
        elif time.monotonic() - self._published_s > 0.25:
            self._library.publish(*self._message)
        return commanded

    def press(self, button):
        message = self._sdk.RemoteControllerState()
        message.event, message.b = int(self._sdk.RemoteControllerEvent.BUTTON_DOWN), True
        self._remote.Write(message)

    def report(self):
        return {"modes": self._modes}
