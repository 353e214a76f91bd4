"""A serial arm's kinematics, in torch operations that can be compiled and exported."""

from typing import NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError, unknown
from footwork.robots import Robot
from footwork.tasks.constant import Constant

# A joint's transform is linear in (1, cos q, sin q) for a hinge about z, and in (1, q) for a slide along z.
_HINGE = (
    np.diag([0.0, 0, 1, 1]),
    np.diag([1.0, 1, 0, 0]),
    np.array([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]),
)
_SLIDE = (np.eye(4), np.outer([0.0, 0, 1, 0], [0, 0, 0, 1]))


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
    """The kinematic chain of hinges and slides from a robot's base to one of its sites or bodies."""

    def __init__(self, robot: Robot, site: str) -> None:
        model = robot.model
        if site in (sites := [model.site(i).name for i in range(model.nsite)]):
            end = model.site(site)
            bodies, offset = [model.body(end.bodyid[0])], _transform(end.pos, end.quat)
        elif mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, site) > 0:
            bodies, offset = [model.body(site)], np.eye(4)
        else:
            raise unknown(f"site of {robot.name}", site, sites)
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
        tip = fixed @ offset
        self._tip = Constant(tip)
        self.z_sign = -1.0 if tip[:3, 3] @ tip[:3, 2] < -1e-6 else 1.0
        """1 if the site's z axis points away from the last joint, which is out of the hand, and else -1."""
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


def _transform(pos: np.ndarray, quat: np.ndarray) -> np.ndarray:
    rotation, matrix = np.zeros(9), np.eye(4)
    mujoco.mju_quat2Mat(rotation, quat)
    matrix[:3, :3], matrix[:3, 3] = rotation.reshape(3, 3), pos
    return matrix
