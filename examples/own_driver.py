"""A driver of your own: python examples/own_driver.py

Or name it: footwork deploy go2-walk --driver examples/own_driver.py --auto --seconds 2 --lockstep

`Sdk` stands for your robot's library. Its joints only drift to their targets, so this touches no hardware.
"""

import logging

import numpy as np

from footwork.sim2real.runtime.driver import (
    Description,
    Driver,
    Fault,
    Limits,
    MotorCommand,
    Response,
    State,
    Status,
    responses,
)
from footwork.sim2real.runtime.inputs import Script
from footwork.workflows.deploying import deploy

PERIOD_S = 0.005
JOINTS = tuple(f"{leg}_{part}_joint" for part in ("hip", "thigh", "calf") for leg in ("RL", "RR", "FL", "FR"))


class Sdk:
    def __init__(self) -> None:
        self.angles, self.speeds = np.repeat([0.0, 1.3, -2.6], 4), np.zeros(12)
        self.temperature_c = 40.0

    def send(self, targets: np.ndarray, kp: np.ndarray, kd: np.ndarray) -> None:
        self.speeds = np.where(kp > 0, 20 * (targets - self.angles), 0.0)
        self.angles = self.angles + PERIOD_S * self.speeds


class MyDriver(Driver):
    description = Description(
        robot="go2",
        joint_names=JOINTS,  # in the library's order, whatever the policy's
        period_s=PERIOD_S,
        responses=responses(Response.DAMP, overheat=Response.STOP),
        limits=Limits(kp=(5, 100), kd=(0.1, 8), joint_speed=40),  # whatever a policy file asks for
        allows_lockstep=True,  # leave this out for a real robot
    )

    def open(self) -> None:
        self.sdk = Sdk()  # here and not in __init__, since the driver moves to a process of its own

    def read(self, timeout_s: float) -> State:
        level = np.array([1.0, 0.0, 0.0, 0.0])
        return State(self.sdk.angles.copy(), self.sdk.speeds.copy(), imu_quat=level, imu_gyro=np.zeros(3))

    def write(self, command: MotorCommand) -> None:
        self.sdk.send(command.target, command.kp, command.kd)

    def faults(self) -> dict[Fault, str]:
        hot = self.sdk.temperature_c > 80
        return {Fault.OVERHEAT: f"a motor is at {self.sdk.temperature_c:.0f} C"} if hot else {}

    def status(self) -> Status:
        return Status(hottest_c=self.sdk.temperature_c)


if __name__ == "__main__":  # the control loop's process imports this file again
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    forward = Script([[0.5, 0.0, 0.0]])
    result = deploy("go2-walk", MyDriver(), commands=forward, auto=True, seconds=2, lockstep=True)
    print(f"{result.steps} steps, fault: {result.fault}, log: {result.log}")
