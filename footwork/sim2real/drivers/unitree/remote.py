"""The 40 bytes of a state that tell of the hand-held remote."""

import math
import struct
from collections.abc import Iterable

from footwork.sim2real.runtime.driver import Orders, Signal

BUTTONS = (
    *("R1", "L1", "start", "select", "R2", "L2", "F1", "F2"),
    *("A", "B", "X", "Y", "up", "right", "down", "left"),
)
"""From bit 0 up."""
SIGNALS = {
    "start": Signal.STAND,
    "A": Signal.RUN,
    "X": Signal.STOP,
    # Unitree's own programs damp on select or on L2 + B, so either habit works.
    "B": Signal.EMERGENCY,
    "select": Signal.EMERGENCY,
}
_DEAD_ZONE = 0.05
_FIELDS = struct.Struct("<2xH5f16x")  # buttons, left x, right x, right y, L2, left y
_MASKS = {1 << BUTTONS.index(button): signal for button, signal in SIGNALS.items()}


class Remote:
    def __init__(self) -> None:
        self._held = 0xFFFF  # a button that is down from the start was not pressed for us

    def read(self, data: bytes) -> Orders:
        buttons, left_x, right_x, _, _, left_y = _FIELDS.unpack(data)
        pressed, self._held = buttons & ~self._held, buttons
        signals = tuple(
            signal
            for mask, signal in _MASKS.items()
            if mask & (buttons if signal is Signal.EMERGENCY else pressed)
        )
        sticks = {"vx": left_y, "vy": -left_x, "yaw_rate": -right_x}
        if not all(math.isfinite(x) and abs(x) <= 1.1 for x in sticks.values()):
            return Orders(signals)
        return Orders(signals, {k: x if abs(x) > _DEAD_ZONE else 0.0 for k, x in sticks.items()}, sticks=True)


def pack(buttons: Iterable[str], forward: float = 0.0, left: float = 0.0, turn_left: float = 0.0) -> bytes:
    mask = sum(1 << BUTTONS.index(button) for button in buttons)
    return _FIELDS.pack(mask, -left, -turn_left, 0.0, 0.0, forward)
