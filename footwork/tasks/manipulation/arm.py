"""Where an arm's fingers are, from its joint angles alone, so that a policy file can work it out too."""

from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.robots import Robot
from footwork.tasks.constant import Constant

GRASP_SITE = "grasp"


class Hand(NamedTuple):
    """In the base's frame."""

    pos: Tensor
    """(B, 3), of the point between the fingertips."""
    axes: Tensor
    """(B, 3, 3). The fingers point along -z, and open along x."""
    outward: Tensor
    """(B, 2): the level direction from the first joint to `pos`."""

    def offset_to(self, points: Tensor) -> Tensor:
        """From the fingers to (B, P, 3) points: outward, leftward and up."""
        x, y, z = (points - self.pos[:, None]).unbind(2)
        cos, sin = self.outward[:, :1], self.outward[:, 1:]
        return torch.stack([cos * x + sin * y, cos * y - sin * x, z], 2)


@dataclass(frozen=True)
class _Link:
    joint: int
    parts: list[Constant]
    """Its transform's, in the order of `_TURN`."""


class Arm:
    """The chain of hinges from a fixed base to the site `grasp`. The robot's last joint is its gripper."""

    def __init__(self, robot: Robot) -> None:
        model = robot.model
        if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, GRASP_SITE) < 0:
            raise UserError(f"{robot.name} is not an arm: it has no site {GRASP_SITE!r} between its fingers")
        site = model.site(GRASP_SITE)
        self._tip = Constant(_transform(site.pos, site.quat))
        self._links: list[_Link] = []
        body = model.body(site.bodyid[0])
        while body.name != robot.base:
            joint = model.joint(body.jntadr[0]) if body.jntnum[0] == 1 else None
            if (
                joint is None
                or joint.type[0] != mujoco.mjtJoint.mjJNT_HINGE
                or [*joint.pos, *joint.axis] != [0] * 5 + [1]
            ):
                raise UserError(f"each link of an arm needs one hinge about its own z; {body.name} has not")
            parts = [Constant(_transform(body.pos, body.quat) @ x) for x in _TURN]
            self._links.insert(0, _Link(robot.joint_names.index(joint.name), parts))
            body = model.body(body.parentid[0])
        self.joints = [link.joint for link in self._links]

    def hand(self, joint_pos: Tensor) -> Hand:
        frames = self._frames(joint_pos)
        tip = frames[-1] @ self._tip.like(joint_pos)
        level = tip[:, :2, 3] - frames[0][:, :2, 3]
        return Hand(
            tip[:, :3, 3], tip[:, :3, :3], level / (level.square().sum(1, keepdim=True) + 1e-8).sqrt()
        )

    def jacobian(self, joint_pos: Tensor) -> Tensor:
        """(B, 6, joints): the hand's velocity and then its angular velocity, for each of `joints`."""
        frames = torch.stack(self._frames(joint_pos), 1)
        axes, lever = frames[..., :3, 2], (frames[:, -1:] @ self._tip.like(joint_pos) - frames)[..., :3, 3]
        return torch.cat([torch.linalg.cross(axes, lever), axes], 2).mT

    def _frames(self, joint_pos: Tensor) -> list[Tensor]:
        cos, sin = joint_pos.cos()[..., None, None], joint_pos.sin()[..., None, None]
        frames: list[Tensor] = []
        for link in self._links:
            fixed, with_cos, with_sin = (part.like(joint_pos) for part in link.parts)
            local = fixed + cos[:, link.joint] * with_cos + sin[:, link.joint] * with_sin
            frames.append(frames[-1] @ local if frames else local)
        return frames


# A turn about z is the first of these, plus the second times its cosine, plus the third times its sine.
_TURN = (
    np.diag([0.0, 0, 1, 1]),
    np.diag([1.0, 1, 0, 0]),
    np.array([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]),
)


def _transform(pos: np.ndarray, quat: np.ndarray) -> np.ndarray:
    rotation, matrix = np.zeros(9), np.eye(4)
    mujoco.mju_quat2Mat(rotation, quat)
    matrix[:3, :3], matrix[:3, 3] = rotation.reshape(3, 3), pos
    return matrix
