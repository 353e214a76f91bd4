"""Motor commands: a policy's, those that hold and damp, a ramp between poses, and the blend at a switch."""

from collections.abc import Mapping, Sequence

import numpy as np

from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.runtime.driver import Description, MotorCommand, Response, by_joint

PEAK_SPEED = 1.5
"""Of a smoothstep, over its mean."""


class Commands:
    """Makes one policy's motor commands. Only `following` turns a wheel, and none gives it stiffness."""

    def __init__(self, info: PolicyInfo, robot: Description) -> None:
        self._wheels = info.is_velocity if robot.wheels else None
        self._gains = np.array(info.kp), np.array(info.kd)
        stated = robot.ramp_gains or {}
        stated = stated if isinstance(stated, Mapping) else dict.fromkeys(info.joint_names, stated)
        self._holding_gains: tuple[np.ndarray, np.ndarray] = np.array(info.kp), np.array(info.kd)
        for i, name in enumerate(info.joint_names):
            if name in stated and name not in robot.wheels:
                self._holding_gains[0][i], self._holding_gains[1][i] = stated[name]
        self._zeros, self._damping = np.zeros(len(info.kp)), by_joint(robot.damping_kd, info.joint_names)

    def pose_of(self, joint_pos: np.ndarray) -> np.ndarray:
        """Joint positions without those of the wheels, which mean nothing."""
        return joint_pos if self._wheels is None else np.where(self._wheels, 0, joint_pos)

    def following(self, target: np.ndarray) -> MotorCommand:
        """The command for a policy's targets, of which a wheel's is a speed."""
        command = MotorCommand(self.pose_of(target), *self._gains)
        return command if self._wheels is None else command.at_speeds(np.where(self._wheels, target, 0))

    def holding(self, pose: np.ndarray) -> MotorCommand:
        """The command that holds a pose with the gains of a ramp, and brakes the wheels."""
        return MotorCommand(pose, *self._holding_gains)

    def passive(self, pose: np.ndarray, response: Response) -> MotorCommand:
        """The command that damps, or that turns the torque off."""
        damped = response is Response.DAMP
        return MotorCommand(pose, self._zeros, self._damping if damped else self._zeros, damped)


class Ramp:
    """A smooth joint trajectory through poses, which comes to rest at each."""

    def __init__(self, poses: Sequence[np.ndarray], robot: Description) -> None:
        self._poses = np.array(poses)
        distances = np.abs(np.diff(self._poses, axis=0)).max(1, initial=0)
        spans_s = np.maximum(robot.ramp_s, PEAK_SPEED * distances / robot.ramp_speed)
        self._ends_s = np.concatenate([[0.0], np.cumsum(spans_s)])
        self.duration_s = float(self._ends_s[-1])

    def at(self, time_s: float) -> np.ndarray:
        """The joint targets at a time since the ramp began."""
        if time_s >= self.duration_s:
            return np.asarray(self._poses[-1])
        i = int(np.searchsorted(self._ends_s, time_s, "right")) - 1
        share = (time_s - self._ends_s[i]) / (self._ends_s[i + 1] - self._ends_s[i])
        return np.asarray(self._poses[i] + smoothstep(share) * (self._poses[i + 1] - self._poses[i]))


class Blend:
    """Leads from the last motor command before a switch to those of the incoming policy, with no jump.

    The gains are cross-faded. Of the targets, only the jump at the switch is faded out, so the incoming
    policy's corrections act in full from its first step. A target always lies between the two.
    """

    def __init__(
        self,
        before: MotorCommand,
        first: MotorCommand,
        time_s: float,
        gains_s: float,
        targets_s: np.ndarray,
    ) -> None:
        """From `time_s`, it takes `gains_s` for gains and speeds and, by joint, `targets_s` for angles."""
        self._before, self._began_s = before, time_s
        self._jump, self._speed_jump = before.target - first.target, before.speeds - first.speeds
        self._gains_s, self._targets_s = gains_s, targets_s
        self.ends_s = time_s + max(gains_s, float(targets_s.max()))

    def at(self, time_s: float, command: MotorCommand) -> MotorCommand:
        """What to send in place of the incoming policy's command."""
        before, elapsed_s = self._before, time_s - self._began_s
        target = command.target + (1 - smoothstep(elapsed_s / self._targets_s)) * self._jump
        target = target.clip(
            np.minimum(before.target, command.target), np.maximum(before.target, command.target)
        )
        share = smoothstep(elapsed_s / self._gains_s)
        blended = MotorCommand(
            target, before.kp + share * (command.kp - before.kp), before.kd + share * (command.kd - before.kd)
        )
        if command.velocity is None:
            return blended
        speeds = command.velocity + (1 - share) * self._speed_jump
        return blended.at_speeds(speeds.clip(*np.sort([before.speeds, command.velocity], axis=0)))


def smoothstep(fraction: np.ndarray | float) -> np.ndarray:
    """From 0 at 0 to 1 at 1, with no slope at either end."""
    x = np.clip(fraction, 0.0, 1.0)
    return np.asarray(x**2 * (3 - 2 * x))
