"""A serial arm's kinematics, and the action space of end-effector deltas. Both can be exported."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError, unknown
from footwork.robots import Robot
from footwork.tasks.constant import Constant
from footwork.tasks.controller import ActionSpace, Memory

# A joint's transform is linear in (1, cos q, sin q) for a hinge about z, and in (1, q) for a slide along z.
_HINGE = (
    np.diag([0.0, 0, 1, 1]),
    np.diag([1.0, 1, 0, 0]),
    np.array([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]),
)
_SLIDE = (np.eye(4), np.outer([0.0, 0, 1, 0], [0, 0, 0, 1]))
_IDENTITY = Constant(np.eye(3))


class EndEffector(NamedTuple):
    """The pose of an end effector, in the base's frame."""

    pos: Tensor
    """(B, 3), in metres."""
    axes: Tensor
    """(B, 3, 3): the site's rotation matrix."""
    outward: Tensor
    """(B, 2): the horizontal direction from the first joint to `pos`."""

    def offset_to(self, points: Tensor) -> Tensor:
        """The vectors from the end effector to (B, P, 3) points: outward, leftward and up."""
        x, y, z = (points - self.pos[:, None]).unbind(2)
        cos, sin = self.outward[:, :1], self.outward[:, 1:]
        return torch.stack([cos * x + sin * y, cos * y - sin * x, z], 2)


class Kinematics:
    """The kinematic chain of hinges and slides from a robot's base to one of its sites."""

    def __init__(self, robot: Robot, site: str) -> None:
        model = robot.model
        if site not in (sites := [model.site(i).name for i in range(model.nsite)]):
            raise unknown(f"site of {robot.name}", site, sites)
        bodies = [model.body(model.site(site).bodyid[0])]
        while bodies[0].name != robot.base and bodies[0].id:
            bodies.insert(0, model.body(bodies[0].parentid[0]))
        joints = [model.joint(i) for body in bodies[1:] for i in np.flatnonzero(model.jnt_bodyid == body.id)]
        if bodies[0].name != robot.base or not joints:
            raise UserError(f"no joint lies between {robot.base} and the site {site!r}; name one on the arm")
        if passive := [joint.name for joint in joints if joint.name not in robot.joints]:
            raise UserError(f"the joint {passive[0]!r} has no motor; name a site before it, not {site!r}")
        self.joints = [robot.joint_names.index(joint.name) for joint in joints]
        """The indices of the chain's joints among the robot's, from the base outward."""
        self._links: list[list[Constant]] = []
        fixed = np.eye(4)
        for body in bodies[1:]:
            fixed = fixed @ _transform(body.pos, body.quat)
            for joint in (joint for joint in joints if joint.bodyid[0] == body.id):
                quat, zero = np.zeros(4), joint.qpos0[0]
                mujoco.mju_quatZ2Vec(quat, joint.axis)
                frame = _transform(joint.pos, quat)  # in which the joint's axis is z
                slides = joint.type[0] == mujoco.mjtJoint.mjJNT_SLIDE
                parts, factors = (
                    (_SLIDE, [1, -zero]) if slides else (_HINGE, [1, np.cos(zero), -np.sin(zero)])
                )
                at_zero = fixed @ frame @ np.tensordot(factors, parts, 1)
                self._links.append([Constant(at_zero @ part) for part in parts])
                fixed = np.linalg.inv(frame)
        self._tip = Constant(fixed @ _transform(model.site(site).pos, model.site(site).quat))
        self._slides = Constant([[len(parts) == len(_SLIDE)] for parts in self._links])

    def end_effector(self, joint_pos: Tensor) -> EndEffector:
        """The site's pose for (B, J) positions of all of the robot's joints."""
        frames = self._frames(joint_pos)
        tip = frames[-1] @ self._tip.like(joint_pos)
        level = tip[:, :2, 3] - frames[0][:, :2, 3]
        outward = level / (level.square().sum(1, keepdim=True) + 1e-8).sqrt()
        return EndEffector(tip[:, :3, 3], tip[:, :3, :3], outward)

    def jacobian(self, joint_pos: Tensor) -> Tensor:
        """The site's geometric Jacobian, (B, 6, len(joints)): linear rows first, then angular ones."""
        frames, slides = torch.stack(self._frames(joint_pos), 1), self._slides.like(joint_pos)
        axes, lever = frames[..., :3, 2], (frames[:, -1:] @ self._tip.like(joint_pos) - frames)[..., :3, 3]
        turns = axes * (1 - slides)
        return torch.cat([torch.linalg.cross(turns, lever) + axes * slides, turns], 2).transpose(1, 2)

    def _frames(self, joint_pos: Tensor) -> list[Tensor]:
        pos = joint_pos[..., None, None]
        cos, sin = pos.cos(), pos.sin()
        frames: list[Tensor] = []
        for joint, (fixed, *parts) in zip(self.joints, self._links):
            local = fixed.like(pos)
            for factor, part in zip((cos, sin) if len(parts) == 2 else (pos,), parts):
                local = local + factor[:, joint] * part.like(pos)
            frames.append(frames[-1] @ local if frames else local)
        return frames


def end_effector_deltas(
    robot: Robot, site: str, gripper: str | Sequence[str] = (), step_m: float = 0.02, damping_m: float = 0.05
) -> ActionSpace:
    """The action space of end-effector deltas, by damped least-squares differential inverse kinematics.

    The first three elements move the site's target by up to `step_m` along the base's axes; its orientation
    is left free. One more for each `gripper` joint moves that joint's target by up to its `action_scale`.
    Less damping follows more closely, but with `damping_m` under about twice `step_m` a stretched arm shakes.
    """
    arm, names = Kinematics(robot, site), [gripper] if isinstance(gripper, str) else list(gripper)
    spare = [name for i, name in enumerate(robot.joints) if i not in arm.joints and robot.action_scale[i]]
    if strays := [name for name in names if name not in spare]:
        raise unknown(f"movable joint of {robot.name} that does not move {site!r}", strays[0], spare)
    if not (step_m > 0 and damping_m > 0):
        raise UserError(f"step_m and damping_m must be above 0, not {step_m} and {damping_m}")
    scale, limits, rows = robot.action_scale, robot.joint_limits, np.eye(len(robot.joints))
    fingers = [robot.joint_names.index(name) for name in names]
    is_moved = np.isin(np.arange(len(scale)), [*arm.joints, *fingers]) & (scale != 0)
    default, moved = Constant(robot.default_joint_pos), Constant(is_moved, torch.bool)
    from_chain, from_fingers = Constant((rows * is_moved)[arm.joints]), Constant((rows * scale)[fingers])
    bounds = Constant(np.where(limits[:, :1] < limits[:, 1:], limits, [-np.inf, np.inf]).T)
    per_scale = Constant(is_moved / np.where(is_moved, scale, 1))

    def targets(action: Tensor, memory: Memory) -> Tensor:
        last = torch.where(moved.like(action), memory.target, default.like(action))
        jacobian, (low, high) = arm.jacobian(last)[:, :3] @ from_chain.like(action), bounds.like(action)
        wanted = _damped_least_squares(jacobian, step_m * action[:, :3], damping_m)
        change = torch.minimum(torch.maximum(wanted, low - last), high - last)
        # The other joints make up for those that stop at a limit.
        lost = (jacobian @ (wanted - change)[..., None])[..., 0]
        change = change + _damped_least_squares(jacobian * (change == wanted)[:, None], lost, damping_m)
        # Shortened as a whole, which keeps its direction, so that no joint moves by more than its scale.
        change = change / (change * per_scale.like(action)).abs().amax(1, keepdim=True).clamp(min=1)
        return last + change + action[:, 3:] @ from_fingers.like(action) if fingers else last + change

    def action_for(target: Tensor, memory: Memory) -> Tensor:
        move = arm.end_effector(target).pos - arm.end_effector(memory.target).pos
        return torch.cat([move / step_m, ((target - memory.target) * per_scale.like(target))[:, fingers]], 1)

    return ActionSpace(3 + len(fingers), targets, action_for)


def _damped_least_squares(jacobian: Tensor, move: Tensor, damping: float) -> Tensor:
    """Jᵀ (J Jᵀ + damping² I)⁻¹ move, with the 3 x 3 inverse in closed form, since ONNX has no solver."""
    gram = jacobian @ jacobian.transpose(1, 2) + damping**2 * _IDENTITY.like(move)
    a, b, c = gram.unbind(1)
    adjugate = torch.stack([torch.linalg.cross(*pair) for pair in ((b, c), (c, a), (a, b))], 1)
    determinant = (a * adjugate[:, 0]).sum(1, keepdim=True)
    return (move[:, None] @ adjugate @ jacobian)[:, 0] / determinant


def _transform(pos: np.ndarray, quat: np.ndarray) -> np.ndarray:
    rotation, matrix = np.zeros(9), np.eye(4)
    mujoco.mju_quat2Mat(rotation, quat)
    matrix[:3, :3], matrix[:3, 3] = rotation.reshape(3, 3), pos
    return matrix
