"""The gantry from which an emulated robot can hang."""

import mujoco
import numpy as np

GANTRY = "footwork_gantry"
_STILL_S, _STILL_RAD = 0.3, 1e-4


class Gantry:
    """Holds a robot up until its policy runs, as a person or a hoist would.

    No protocol says when a policy starts. Here, it is when targets that have stood still move again.
    """

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, root: np.ndarray, lets_go: bool) -> None:
        self._data, self._root, self._lets_go = data, root, lets_go
        self._weld, self._hook = model.equality(GANTRY).id, model.body(GANTRY).mocapid[0]
        self._target: np.ndarray | None = None
        self._changed_s = 0.0
        self._removed = False
        self._hold()

    @property
    def holding(self) -> bool:
        """Whether the robot hangs from it now."""
        return bool(self._data.eq_active[self._weld])

    def follow(self, time_s: float, target: np.ndarray | None) -> None:
        """Let go or catch the robot, by its joint targets. They are None while it has no stiffness."""
        if target is None:
            self._hold()
            self._target = None
        elif self._target is None or np.abs(target - self._target).max() > _STILL_RAD:
            if self._lets_go and self._target is not None and time_s - self._changed_s >= _STILL_S:
                self._data.eq_active[self._weld] = False
            self._changed_s, self._target = time_s, target

    def remove(self) -> None:
        """Let go for good."""
        self._removed, self._data.eq_active[self._weld] = True, False

    def _hold(self) -> None:
        if not (self.holding or self._removed):
            self._data.mocap_pos[self._hook], self._data.mocap_quat[self._hook] = np.split(self._root, [3])
            self._data.eq_active[self._weld] = True


def add_gantry(spec: mujoco.MjSpec, base: str) -> None:
    """Give a model the weld by which a `Gantry` holds its base."""
    spec.worldbody.add_body(name=GANTRY, mocap=True)
    weld = spec.add_equality(
        name=GANTRY,
        type=mujoco.mjtEq.mjEQ_WELD,
        objtype=mujoco.mjtObj.mjOBJ_BODY,
        name1=GANTRY,
        name2=base,
        solref=(0.005, 1),
        active=False,
    )
    weld.data[:11] = (0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1)  # the base sits exactly on the gantry's frame
