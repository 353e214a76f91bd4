"""An arm as the kit measures it: how far it reaches, and where its fingers are at each opening."""

from dataclasses import replace
from functools import cached_property

import mujoco
import numpy as np
import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.robots import Gripper, Robot
from footwork.tasks.constant import Constant
from footwork.tasks.controller import Memory
from footwork.tasks.end_effector import EndEffector, Kinematics
from footwork.tasks.end_effector_actions import end_effector_deltas
from footwork.tasks.world import World

SMALL_REACH_M = 0.215
"""How far out a small arm works, whose `size` is 1."""
_OPENINGS = 12
_CORNERS = np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T


class Arm(Kinematics):
    """An arm with a fixed base at the origin, which stands on the table."""

    def __init__(self, robot: Robot, site: str | None = None) -> None:
        if not (site := site or robot.end_effector) or robot.model.body(robot.base).dofnum[0]:
            raise UserError(f"{robot.name} is not an arm: it needs a fixed base, and an end_effector site")
        super().__init__(robot, site)
        self.robot, self.site = robot, site
        self.link = robot.model.body(robot.model.site(site).bodyid[0]).name
        """The body that carries the end effector."""
        self.home = self.end_effector(torch.tensor(robot.default_joint_pos).float()[None])
        """The end effector in the default pose, as a batch of one."""
        home = self.home.pos[0].numpy()
        self.size = max(1.0, round(2 * float(np.hypot(*home[:2])) / SMALL_REACH_M) / 2)
        """Its reach over a small arm's, to the nearest half. The kit's lengths are multiplied by it."""
        self.bearing = float(np.pi / 2 * np.round(np.arctan2(home[1], home[0]) / (np.pi / 2)))
        """The quarter turn from the base's x axis in which it works."""

    @property
    def gripper(self) -> Gripper:
        """The robot's gripper, which it must have."""
        if not self.robot.gripper:
            raise UserError(f"{self.robot.name} has no gripper; name its joint and its pads as `gripper`")
        return self.robot.gripper

    @property
    def gripper_index(self) -> int:
        """The gripper's place among the robot's joints."""
        return self.robot.joint_names.index(self.gripper.joint)

    def tip(self, world: World) -> EndEffector:
        """The end effector's true pose, computed once a step."""
        return world.derived(("end_effector", self.site), lambda: self.end_effector(world.joint_pos))

    def pointing_down(self, tip: EndEffector) -> Tensor:
        """The cosine between the fingers and straight down, (B,)."""
        return -self.z_sign * tip.axes[:, 2, 2]

    def across(self, tip: EndEffector) -> Tensor:
        """The unit vector from the first finger to the second, (B, 3)."""
        return tip.axes @ self._across_site.like(tip.axes)

    def between_fingers(self, tip: EndEffector, gap_m: float = 0.0) -> Tensor:
        """The middle of the fingers at this gap, (B, 3). With a fixed finger, it moves as they open."""
        return tip.pos + self.opening_for(gap_m)[1] * self.across(tip)

    @property
    def widest_m(self) -> float:
        """The gap between the open fingers."""
        return float(np.ptp(self._fingers[-1, 1:3]))

    @property
    def fingertip_m(self) -> float:
        """How far the fingers reach past the end effector."""
        return float(self._fingers[:, 3].max())

    def opening_for(self, width_m: float) -> tuple[float, float]:
        """The gripper's position at a gap, and that gap's middle from the end effector, along `across`."""
        pos, first, second, _ = self._fingers.T
        gaps = np.maximum.accumulate(second - first)
        return float(np.interp(width_m, gaps, pos)), float(np.interp(width_m, gaps, (first + second) / 2))

    def starting_at(self, pos: tuple[float, float, float], gripper_pos: float) -> Robot:
        """Return the robot with another default pose, in which its hand points down at this position."""
        space = end_effector_deltas(
            self.robot, self.site, orientation="down", turn_rad=0, workspace_m=(pos, pos)
        )
        pose, nothing = torch.tensor(self.robot.default_joint_pos).float()[None], torch.zeros(1, 0)
        for _ in range(100):
            pose = space.targets(nothing, Memory(nothing, nothing, nothing, pose, nothing))
        if (miss_m := float((self.end_effector(pose).pos - torch.tensor(pos)).norm())) > 0.005 * self.size:
            raise UserError(
                f"{self.robot.name} cannot reach {np.round(pos, 3)}; it stays {miss_m:.3f} m away"
            )
        pose[0, self.gripper_index] = gripper_pos
        joints = zip(self.robot.joints.items(), pose[0].tolist())
        return replace(self.robot, joints={k: replace(x, default_pos=round(q, 3)) for (k, x), q in joints})

    def _posed(self, gripper_pos: float) -> mujoco.MjData:
        robot, data = self.robot, mujoco.MjData(self.robot.model)
        data.qpos = robot.default_qpos
        data.joint(self.gripper.joint).qpos = gripper_pos
        robot.place_followers(data.qpos)
        mujoco.mj_kinematics(robot.model, data)
        return data

    def _pads_site(self, gripper_pos: float) -> np.ndarray:
        """The corners of each pad's bounding box in the site's frame, (2, 8, 3)."""
        model, data = self.robot.model, self._posed(gripper_pos)
        site, corners = data.site(self.site), []
        for pad in map(data.geom, self.gripper.pads):
            centre, half = model.geom_aabb[pad.id].reshape(2, 3)
            corners_w = (centre + half * _CORNERS) @ pad.xmat.reshape(3, 3).T + pad.xpos
            corners.append((corners_w - site.xpos) @ site.xmat.reshape(3, 3))
        return np.array(corners)

    @cached_property
    def _across(self) -> np.ndarray:
        first, second = self._pads_site(self.gripper.open_pos).mean(1)
        apart = (second - first) * [1, 1, 0]
        return np.asarray(apart / np.linalg.norm(apart))

    @cached_property
    def _across_site(self) -> Constant:
        return Constant(self._across.round(3))

    @cached_property
    def _fingers(self) -> np.ndarray:
        """From closed to open: the gripper's position, each fingertip's inner face, and the tips' depth."""
        rows = []
        for pos in np.linspace(self.gripper.closed_pos, self.gripper.open_pos, _OPENINGS):
            corners = self._pads_site(pos)
            depth = self.z_sign * corners[..., 2]
            first, second = (x[np.argsort(-d)[:4]] @ self._across for x, d in zip(corners, depth))
            rows.append((pos, first.max(), second.min(), depth.max()))
        return np.array(rows)
