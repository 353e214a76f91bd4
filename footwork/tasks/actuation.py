"""Settings that change how a policy drives a robot: PD gains, action scale and decimation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from footwork.errors import UserError
from footwork.formats.settings import Formerly, Settings
from footwork.robots import Robot


def _as_words(given: Any) -> Any:
    return tuple(map(str, given if isinstance(given, list | tuple) else [given]))


def _rules(words: Sequence[str]) -> Iterator[tuple[str, float]]:
    for word in words:
        pattern, _, number = word.rpartition("=")
        try:
            value = float(number)
        except ValueError:
            raise ValueError("give a number, or PATTERN=NUMBER such as '*knee*=150'") from None
        if not 0 <= value < math.inf:
            raise ValueError("each number should be finite and at least 0")
        yield pattern, value


def _checked(words: tuple[str, ...]) -> tuple[str, ...]:
    list(_rules(words))
    return words


PerJoint = Annotated[tuple[str, ...], BeforeValidator(_as_words), AfterValidator(_checked), Formerly(())]
"""A number for the joints that actions move, or PATTERN=NUMBER for those whose names fit. Later ones win."""


class Control(Settings):
    """The PD gains, action scale and control rate. By default they are the robot's and the task's own.

    A servo, such as the SO-101's, keeps its own gains on the real robot, so there they only describe it.
    """

    kp: PerJoint = ()
    """Stiffness in N m/rad: a number for all joints that actions move, or as '*knee*=150' '*ankle*=40'."""
    kd: PerJoint = ()
    """Damping in N m s/rad, given as kp is."""
    action_scale: PerJoint = ()
    """How far a full action moves a joint's target, in rad, given as kp is. At 0 the joint holds its pose."""
    decimation: Annotated[int | None, Formerly(None)] = Field(default=None, ge=1, le=1000)
    """Physics steps in one control step."""

    def on(self, robot: Robot, factor: float = 1.0) -> Robot:
        """Return the robot with these gains and action scales. `factor` is the task's `Actions.scale`."""
        joints = dict(robot.joints)
        for key in ("action_scale", "kp", "kd"):
            for pattern, value in _rules(getattr(self, key)):
                # A wheel's numbers are in other units, and it has no kp, so only a pattern reaches it.
                names = [k for k, x in joints.items() if x.action_scale and x.mode == "position"]
                if pattern:
                    names = [k for k in joints if fnmatchcase(k, pattern)]
                    names = [k for k in names if key != "kp" or joints[k].mode == "position"]
                if pattern and not names:
                    raise UserError(
                        f"no joint fits {pattern!r} in control.{key}; there are: {', '.join(joints)}"
                    )
                if key == "kp" and not value:
                    raise UserError("control.kp must be above 0, since a policy gives position targets")
                value /= factor if key == "action_scale" else 1
                change: dict[str, Any] = {key: value}
                joints |= {name: replace(joints[name], **change) for name in names}
        if joints == robot.joints:
            return robot
        if not any(x.action_scale for x in joints.values()):
            raise UserError("control.action_scale leaves no joint for actions to move; give one above 0")
        # A mirrored policy would be wrong on a robot whose two sides are driven differently.
        drives = {name: (x.kp, x.kd, x.action_scale) for name, x in joints.items()}
        is_symmetric = all(drive == drives[robot.opposite(name)] for name, drive in drives.items())
        return replace(robot, joints=joints, sides=robot.sides if is_symmetric else ())
