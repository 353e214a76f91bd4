"""A small wobble on the policy's targets, which shows the motors' dynamics to `footwork identify`."""

import numpy as np

from footwork.formats.policy_file import PolicyInfo

MAX_AMPLITUDE = 0.3
BANDS_HZ = {"pd": (0.5, 6.0), "servo": (0.2, 2.0)}
_TONES = 5
_FADE_S = 1.0


class Excitation:
    """Sines whose frequencies and phases differ from joint to joint. Their sum stays within `amplitude`."""

    def __init__(self, info: PolicyInfo, amplitude: float, limits: np.ndarray) -> None:
        random, shape = np.random.default_rng(0), (len(info.joint_names), _TONES)
        low_hz, high_hz = BANDS_HZ[info.control_mode]
        self._hz = low_hz * (high_hz / low_hz) ** ((np.arange(_TONES) + random.random(shape)) / _TONES)
        self._phases = random.uniform(0, 2 * np.pi, shape)
        weights = self._hz**-0.5  # less of the fast tones, which cost the most torque
        self._amplitudes = amplitude * weights / weights.sum(1, keepdims=True)
        self._low, self._high = limits.T

    def added_to(self, target: np.ndarray, time_s: float) -> np.ndarray:
        """It takes no target past a limit, and hides none that the policy put there."""
        wave = (self._amplitudes * np.sin(2 * np.pi * self._hz * time_s + self._phases)).sum(1)
        excited = target + min(1.0, time_s / _FADE_S) * wave
        inside = (self._low <= target) & (target <= self._high)
        return np.where(inside, excited.clip(self._low, self._high), target).astype(np.float32)
