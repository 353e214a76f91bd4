"""The checks on states and targets. They only find faults, and change nothing."""

import math

import numpy as np

from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.runtime.driver import Description, Fault, State
from footwork.sim2real.runtime.matching import limits

LIMIT_MARGIN = 0.01
"""In rad. Makers' figures for one limit differ in their last digits, and the graph rounds to float32."""
_QUAT_LENGTH_TOLERANCE = 0.04  # inside the policy file's own, so that this guard is the one to speak

Finding = tuple[Fault, str]


def readings_of(state: State) -> np.ndarray:
    """What a policy may read of a state, end to end."""
    imu = () if state.imu_quat is None or state.imu_gyro is None else (state.imu_quat, state.imu_gyro)
    return np.concatenate((state.joint_pos, state.joint_vel, *imu), dtype=np.float32)


class Guards:
    """Arrays are in the policy's order."""

    def __init__(self, info: PolicyInfo, robot: Description) -> None:
        self._names, self._tilt_limit = info.joint_names, info.tilt_limit
        self._low, self._high = (limits(info, robot) + np.array([-LIMIT_MARGIN, LIMIT_MARGIN])).T.astype(
            np.float32
        )

    def check_readings(self, readings: np.ndarray) -> Finding | None:
        joints = len(self._names)
        finite = np.isfinite(readings)
        if np.count_nonzero(finite) < len(finite):
            first = int(finite.argmin())
            source = self._names[first % joints] if first < 2 * joints else "the IMU"
            return Fault.NOT_FINITE, f"{source} reads {readings[first]}"
        if len(readings) == 2 * joints:
            return None
        w, x, y, z = readings[2 * joints : 2 * joints + 4].tolist()
        length = math.hypot(w, x, y, z)
        if abs(length - 1) > _QUAT_LENGTH_TOLERANCE:
            return Fault.NOT_FINITE, f"the IMU's quaternion has the length {length:.3g}"
        tilt = 2 * math.atan2(math.hypot(x, y), math.hypot(w, z))
        if self._tilt_limit is not None and tilt > self._tilt_limit:
            return Fault.TILT, f"the robot leans by {tilt:.2f} rad, and the limit is {self._tilt_limit:g}"
        return None

    def check_target(self, target: np.ndarray) -> Finding | None:
        inside = (self._low <= target) & (target <= self._high)
        if np.count_nonzero(inside) == len(inside):  # quicker than all()
            return None
        first = int(inside.argmin())
        fault = Fault.TARGET_LIMIT if np.isfinite(target).all() else Fault.NOT_FINITE
        return fault, f"the policy asked {self._names[first]} for {target[first]:.3f}"
