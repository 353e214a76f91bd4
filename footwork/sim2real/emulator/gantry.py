"""Plays the person who holds a robot up until its policy runs."""

import mujoco
import numpy as np

from footwork.sim2real.emulator.scene import GANTRY

_STILL_S = 0.3


class Gantry:
    """No protocol says when a policy starts. Here, it is when targets that have stood still move again."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, root: np.ndarray, lets_go: bool) -> None:
        self._data, self._root, self._lets_go = data, root, lets_go
        self._weld, self._hook = model.equality(GANTRY).id, model.body(GANTRY).mocapid[0]
        self._target: np.ndarray | None = None
        self._changed_s = 0.0
        self._removed = False
        self._hold()

    @property
    def holding(self) -> bool:
        return bool(self._data.eq_active[self._weld])

    def follow(self, time_s: float, target: np.ndarray | None) -> None:
        """`target` is None while the motors have no stiffness."""
        if target is None:
            self._hold()
        elif self._target is None or not np.array_equal(target, self._target):
            if self._lets_go and self._target is not None and time_s - self._changed_s >= _STILL_S:
                self._data.eq_active[self._weld] = False
            self._changed_s = time_s
        self._target = target

    def remove(self) -> None:
        self._removed, self._data.eq_active[self._weld] = True, False

    def _hold(self) -> None:
        if not (self.holding or self._removed):
            self._data.mocap_pos[self._hook], self._data.mocap_quat[self._hook] = np.split(self._root, [3])
            self._data.eq_active[self._weld] = True
