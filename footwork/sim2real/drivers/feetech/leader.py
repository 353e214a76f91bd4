"""An SO-101 leader arm, which a person moves by hand. Nothing is ever written to it."""

import time
from pathlib import Path
from typing import Self

import numpy as np

from footwork.errors import UserError
from footwork.sim2real.drivers.feetech.driver import ArmSettings, FeetechDriver

SILENCE_S = 1.0
_READ_S = 0.05
_FOLDER = "~/.cache/huggingface/lerobot/calibration/teleoperators"


class Leader:
    """The angles of a leader arm, as those of the follower's model. Its trigger spans the gripper's range."""

    def __init__(self, port: str | None, calibration: Path | None) -> None:
        if not (calibration and calibration.expanduser().is_file()):
            raise UserError(
                f"a leader arm needs --calibration, the file that lerobot-calibrate wrote under {_FOLDER}"
            )
        self._arm = FeetechDriver(ArmSettings(port=port, calibration=calibration, stretch_gripper=True))
        self._silent_s = 0.0
        try:
            self._arm.open()
            if self._arm.found_powered:
                raise UserError(
                    f"the arm on {port} has its torque on, so it may be the follower; check the port, "
                    "or hold the arm and switch its power off and on"
                )
        except BaseException:
            self._arm.close()
            raise

    def read(self) -> np.ndarray | None:
        """The joints' angles, or None if this one reading was lost."""
        asked_s = time.monotonic()
        try:
            state = self._arm.read(_READ_S)
        except OSError as error:
            raise UserError("the leader arm's port has gone; check its USB cable") from error
        # Only time that was spent listening counts, since the caller may have been busy.
        self._silent_s = 0.0 if state else self._silent_s + max(time.monotonic() - asked_s, _READ_S)
        if self._silent_s > SILENCE_S:
            raise UserError("the leader arm gives no sound reading; check its power and its cables")
        return state.joint_pos if state else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._arm.close()
