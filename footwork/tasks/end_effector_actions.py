"""The action space of end-effector deltas: differential inverse kinematics inside the policy file."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError, unknown
from footwork.robots import Robot
from footwork.tasks.constant import Constant
from footwork.tasks.controller import ActionSpace, Memory
from footwork.tasks.end_effector import Kinematics

Orientation = Literal["free", "down", "full"]
Box = tuple[Sequence[float], Sequence[float]]
LEVER_M, MOST_TURN_DAMPING = 1 / 6, 0.3
"""The damping of rotations is `damping_m` over this lever, up to this many radians."""
_TURNED = {"free": (), "down": (2,), "full": (0, 1, 2)}
_IDENTITY, _DOWN = Constant(np.eye(3)), Constant([[0.0, 0.0, -1.0]])
_MOST_RIGHTING_RAD = 0.2


def end_effector_deltas(
    robot: Robot,
    site: str,
    gripper: str | Sequence[str] = (),
    step_m: float = 0.02,
    damping_m: float = 0.05,
    *,
    orientation: Orientation = "free",
    turn_rad: float = 0.2,
    workspace_m: Box | None = None,
) -> ActionSpace:
    """The action space of end-effector deltas, by damped least-squares differential inverse kinematics.

    Its first elements move the site's target by up to `step_m` along the base's axes, and never out of
    `workspace_m`, the lowest and highest corner of a box. An axis along which that is flat has no element.

    The next turn it by up to `turn_rad` about the base's axes. There are three for the `full` pose. With
    `down` the hand is held pointing down, and there is one, about z. With `free` there is none, and the
    orientation is left to itself. Where an arm cannot do both, the position comes first.

    One more for each `gripper` joint moves that joint's target by up to its `action_scale`.
    Less damping follows more closely, but with `damping_m` under about twice `step_m` a stretched arm shakes.
    """
    arm, names = Kinematics(robot, site), [gripper] if isinstance(gripper, str) else list(gripper)
    corners = np.array(workspace_m or [[-np.inf] * 3, [np.inf] * 3], float)
    _check(robot, arm, site, names, orientation, corners)
    if not (step_m > 0 and damping_m > 0 and turn_rad >= 0):
        raise UserError(f"step_m and damping_m must be above 0, not {step_m} and {damping_m}")
    scale, rows = robot.action_scale, np.eye(len(robot.joints))
    fingers = [robot.joint_names.index(name) for name in names]
    # From an action to a move, a turn, and the changes of the gripper's joints.
    units = np.diag([step_m] * 3 + [turn_rad] * 3 + list(scale[fingers]))
    kept = [*np.flatnonzero(corners[0] < corners[1]), *(3 + x for x in _TURNED[orientation] if turn_rad)]
    units = units[[*kept, *range(6, len(units))]]
    spread, gather, to_fingers = Constant(units), Constant(np.linalg.pinv(units)), Constant(rows[fingers])
    is_moved = np.isin(np.arange(len(scale)), [*arm.joints, *fingers]) & (scale != 0)
    default, moved = Constant(robot.default_joint_pos), Constant(is_moved, torch.bool)
    from_chain, per_scale = Constant((rows * is_moved)[arm.joints]), Constant(is_moved / scale.clip(min=1e-9))
    bounds, box = Constant(_target_bounds(robot)), Constant(corners)

    def targets(action: Tensor, memory: Memory) -> Tensor:
        last = torch.where(moved.like(action), memory.target, default.like(action))
        asked = action @ spread.like(action)
        jacobian, (low, high) = arm.jacobian(last) @ from_chain.like(action), bounds.like(action)
        tip, linear, move, turn = arm.end_effector(last), jacobian[:, :3], asked[:, :3], asked[:, 3:6]
        if workspace_m:
            move = (_within(tip.pos + move, *box.like(action)) - tip.pos).clamp(-step_m, step_m)
        if orientation == "down":
            righting = torch.linalg.cross(arm.z_sign * tip.axes[..., 2], _DOWN.like(action).expand_as(move))
            turn = turn + (0.5 * righting).clamp(-_MOST_RIGHTING_RAD, _MOST_RIGHTING_RAD)
        if orientation == "free":
            wanted = _damped_least_squares(linear, move, damping_m)
            move = _times(linear, wanted)
        else:
            wanted = _damped_pose(linear, jacobian[:, 3:], move, turn, damping_m)
        change = _within(wanted, low - last, high - last)
        # The other joints make up for the position that a limit or the orientation has cost.
        free = linear * (change == wanted)[:, None]
        change = change + _damped_least_squares(free, move - _times(linear, change), damping_m)
        # Shortened as a whole, which keeps its direction, so that no joint moves by more than its scale.
        change = change / (change * per_scale.like(action)).abs().amax(1, keepdim=True).clamp(min=1)
        return (
            _within(last + change + asked[:, 6:] @ to_fingers.like(action), low, high)
            if fingers
            else last + change
        )

    def action_for(target: Tensor, memory: Memory) -> Tensor:
        then, now = arm.end_effector(target), arm.end_effector(memory.target)
        turn = 0.5 * torch.linalg.cross(now.axes, then.axes, dim=1).sum(2)
        asked = torch.cat([then.pos - now.pos, turn, (target - memory.target)[:, fingers]], 1)
        return asked @ gather.like(target)

    return ActionSpace(len(units), targets, action_for)


def _check(
    robot: Robot, arm: Kinematics, site: str, fingers: list[str], orientation: str, corners: np.ndarray
) -> None:
    spare = [name for i, name in enumerate(robot.joints) if i not in arm.joints and robot.action_scale[i]]
    if strays := [name for name in fingers if name not in spare]:
        raise unknown(f"movable joint of {robot.name} that does not move {site!r}", strays[0], spare)
    if orientation not in _TURNED:
        raise unknown("orientation", orientation, _TURNED)
    if corners.shape != (2, 3) or not (corners[0] <= corners[1]).all():
        raise UserError("workspace_m must be two corners of x, y and z, the lowest first")


def _target_bounds(robot: Robot) -> np.ndarray:
    """The joints' limits, (2, J). A gripper goes no further than from closed to open."""
    limits = robot.joint_limits
    limits = np.where(limits[:, :1] < limits[:, 1:], limits, [-np.inf, np.inf])
    if gripper := robot.gripper:
        limits[robot.joint_names.index(gripper.joint)] = sorted((gripper.closed_pos, gripper.open_pos))
    return limits.T


def _within(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return torch.minimum(torch.maximum(values, low), high)


def _times(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix @ vector[..., None])[..., 0]


def _inverse(matrix: Tensor) -> Tensor:
    """The inverse of symmetric (B, 3, 3) matrices in closed form, since ONNX has no solver."""
    a, b, c = matrix.unbind(1)
    adjugate = torch.stack([torch.linalg.cross(*pair) for pair in ((b, c), (c, a), (a, b))], 1)
    return adjugate / (a * adjugate[:, 0]).sum(1)[:, None, None]


def _gram(jacobian: Tensor, damping: float) -> Tensor:
    return jacobian @ jacobian.transpose(1, 2) + damping**2 * _IDENTITY.like(jacobian)


def _damped_least_squares(jacobian: Tensor, move: Tensor, damping: float) -> Tensor:
    """Jᵀ (J Jᵀ + damping² I)⁻¹ move."""
    return _times(jacobian.transpose(1, 2), _times(_inverse(_gram(jacobian, damping)), move))


def _damped_pose(linear: Tensor, angular: Tensor, move: Tensor, turn: Tensor, damping_m: float) -> Tensor:
    """The same for all six rows, each three with a damping of their own, by the Schur complement."""
    inverse, coupling = _inverse(_gram(linear, damping_m)), angular @ linear.transpose(1, 2)
    carried = coupling @ inverse
    complement = _gram(angular, min(damping_m / LEVER_M, MOST_TURN_DAMPING)) - carried @ coupling.transpose(
        1, 2
    )
    torque = _times(_inverse(complement), turn - _times(carried, move))
    force = _times(inverse, move - _times(coupling.transpose(1, 2), torque))
    return _times(linear.transpose(1, 2), force) + _times(angular.transpose(1, 2), torque)
