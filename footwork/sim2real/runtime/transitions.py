"""Motor commands that change smoothly: a ramp between poses, and the blend between two policies."""

from collections.abc import Sequence

import numpy as np

from footwork.sim2real.runtime.driver import Description, MotorCommand

PEAK_SPEED = 1.5
"""Of a smoothstep, over its mean."""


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
        first_target: np.ndarray,
        time_s: float,
        gains_s: float,
        targets_s: np.ndarray,
    ) -> None:
        """From `time_s`, it takes `gains_s` for the gains and, by joint, `targets_s` for the targets."""
        self._before, self._jump, self._began_s = before, before.target - first_target, time_s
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
        return MotorCommand(
            target, before.kp + share * (command.kp - before.kp), before.kd + share * (command.kd - before.kd)
        )


def smoothstep(fraction: np.ndarray | float) -> np.ndarray:
    """From 0 at 0 to 1 at 1, with no slope at either end."""
    x = np.clip(fraction, 0.0, 1.0)
    return np.asarray(x**2 * (3 - 2 * x))
