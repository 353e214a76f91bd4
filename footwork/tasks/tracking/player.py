"""The part of the policy file that plays clips: their clock, and what the actor sees of them."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from footwork.formats.motion.clip import Clip
from footwork.robots import Robot
from footwork.tasks import mirrors, observations
from footwork.tasks.constant import Constant
from footwork.tasks.controller import Memory, Observation, Sensors
from footwork.tasks.interface import Mirror
from footwork.tasks.tracking.tables import Tables, leg_joints, outlook_mirror
from footwork.tasks.world import selection

# Row 4i + j holds the coefficient of a's ith element times b's jth in conj(a) * b.
_BETWEEN = Constant(
    [
        *([1.0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]),
        *([0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 0, -1], [0, 0, 1, 0]),
        *([0, 0, -1, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, -1, 0, 0]),
        *([0, 0, 0, -1], [0, 0, -1, 0], [0, 1, 0, 0], [1, 0, 0, 0]),
    ]
)
CONJUGATE = Constant([1.0, -1, -1, -1])
_UPRIGHT = Constant([1.0, 0, 0, 1])
FRAME, ASKED, HEADING = 0, 1, slice(2, 6)
"""The clock's columns: the row of the tables, the clip that was last asked for while standing, and the
quaternion that turns the clip's world into the IMU's."""


def between(a: Tensor, b: Tensor) -> Tensor:
    """The rotation from `a` to `b`, in `a`'s axes."""
    return (a[:, :, None] * b[:, None]).flatten(1) @ _BETWEEN.like(a)


def heading_quat(quat: Tensor) -> Tensor:
    """The part of a rotation that is about the vertical."""
    upright = quat * _UPRIGHT.like(quat)
    return upright / upright.norm(dim=1, keepdim=True).clamp(min=1e-6)


def rotation_error_b(quat: Tensor, clock: Tensor, reference_quat: Tensor) -> Tensor:
    """The base's orientation error, nearly as a rotation vector: its length is 2 sin(angle / 2)."""
    error = between(reference_quat, between(clock[:, HEADING], quat))
    return error[:, 1:] * torch.where(error[:, :1] < 0, -2.0, 2.0)


def look_up(table: Constant, clock: Tensor) -> Tensor:
    """Each environment's row of a table, by its clock."""
    return table.like(clock).index_select(0, clock[:, FRAME].long())


class Player:
    """The `Clock` that plays clips. It plays each one to its end, and stands between them.

    A lone clip counts as asked for from the start.
    """

    size = 6

    def __init__(
        self,
        clips: Sequence[Clip],
        tables: Tables,
        in_base: Callable[[Sensors], Sensors] = lambda x: x,
        heading_slack_rad: float | None = None,
    ) -> None:
        """`in_base` gives the readings of an IMU in the base, for a robot that has it elsewhere."""
        self.clips, self.tables, self._in_base = tuple(clips), tables, in_base
        self._slack_rad, self._quat = heading_slack_rad, Constant(tables.qpos[:, 3:7])
        ends = np.cumsum([0, *(clip.steps for clip in clips)])
        self.first_frames = Constant([0, *(ends[:-1] + 1)])
        """Each clip's first row, by its number; 0 is standing."""
        next_frames = np.arange(1, ends[-1] + 2)
        next_frames[ends] = 0
        self._next_frames, self._joint_target = Constant(next_frames[:, None]), Constant(tables.joint_target)

    def read(self, sensors: Sensors, clock: Tensor) -> Tensor:
        """Start a clip if the robot stands and a new one is asked for."""
        frame, before = clock[:, :1], clock[:, 1:2]
        asked = torch.ones_like(frame)
        if len(self.clips) > 1:
            asked = sensors.command.nan_to_num(0.0).round().clamp(0, len(self.clips))
        first = self.first_frames.like(clock)[asked.long()] * (asked != before)
        quat = self._in_base(sensors).imu_quat
        playing = self._dragged(clock, quat, self._slack_rad) if self._slack_rad else clock
        return torch.where(frame > 0, playing, torch.cat([first, asked, heading_quat(quat)], 1))

    def _dragged(self, clock: Tensor, quat: Tensor, slack_rad: float) -> Tensor:
        """The clock with the clip turned just enough to be within the slack of the robot's heading."""
        conjugate = CONJUGATE.like(clock)
        own_c, wanted_c = between(clock[:, HEADING], quat), look_up(self._quat, clock)
        w, x, y, z = heading_quat(between(own_c * conjugate, wanted_c * conjugate)).unbind(1)
        sine, most = torch.where(w < 0, -z, z), math.sin(slack_rad / 2)
        back = torch.stack([torch.ones_like(w), x, y, sine.clamp(-most, most) - sine], 1)
        return torch.cat([clock[:, : HEADING.start], heading_quat(between(back, clock[:, HEADING]))], 1)

    def advance(self, clock: Tensor) -> Tensor:
        """Move on by one frame."""
        return torch.cat([look_up(self._next_frames, clock), clock[:, 1:]], 1)

    def joint_target(self, clock: Tensor) -> Tensor:
        """The feed-forward targets of the current frame."""
        return look_up(self._joint_target, clock)


def pose_errors(robot: Robot, tables: Tables) -> Observation:
    """Observation of the errors in orientation, in the moved joints, in the gyro and in the legs' speeds."""
    model, moved, legs = robot.model, mirrors.moved_joints(robot), leg_joints(robot)
    angles, speeds = observations.joint_pos(robot, moved), observations.joint_vel(robot, legs)
    pose = tables.qpos - robot.default_qpos
    wanted = Constant(
        np.column_stack(
            [
                *(pose[:, model.joint(name).qposadr] for name in moved),
                tables.qvel[:, [3, 4, 5, *(model.joint(name).dofadr[0] for name in legs)]],
            ]
        )
    )
    quat = Constant(tables.qpos[:, 3:7])

    def term(sensors: Sensors, memory: Memory) -> Tensor:
        clock = memory.phase
        turn = rotation_error_b(sensors.imu_quat, clock, look_up(quat, clock))
        read = torch.cat([angles.term(sensors, memory), sensors.imu_gyro, speeds.term(sensors, memory)], 1)
        return torch.cat([turn, read - look_up(wanted, clock)], 1)

    if not (angles.mirror and speeds.mirror):
        return Observation(term)
    return Observation(term, Mirror.join([mirrors.ROTATION, angles.mirror, mirrors.ROTATION, speeds.mirror]))


def sway(robot: Robot, tables: Tables) -> Observation:
    """Observation of the errors in the centre of mass over the feet and in the heading, and their rates.

    They follow from the joints' and the base's, but in another way in each pose, which is slow to learn.
    """
    both = errors(robot, tables).term
    return Observation(lambda sensors, memory: both(sensors, memory)[:, -6:], Mirror.signs(*[1, -1, -1] * 2))


def outlook(robot: Robot, tables: Tables) -> Observation:
    """Observation of the reference motion, now and up to 0.5 s ahead."""
    table = Constant(tables.outlook)
    return Observation(lambda _, memory: look_up(table, memory.phase), outlook_mirror(robot))


def errors(robot: Robot, tables: Tables) -> Observation:
    """Without leg odometry: the errors in the base's orientation and the moved joints, and their rates.

    It includes the centre of mass's, which follow from these, since a network is slow to find how.
    """
    moved, model = np.flatnonzero(robot.action_scale), robot.model
    chosen, ids = selection(moved), robot.joint_ids[moved]
    quat, joint_pos = Constant(tables.qpos[:, 3:7]), Constant(tables.qpos[:, model.jnt_qposadr[ids]])
    speeds, sway = Constant(tables.qvel[:, [3, 4, 5, *model.jnt_dofadr[ids]]]), Constant(tables.sway)

    def term(sensors: Sensors, memory: Memory) -> Tensor:
        clock = memory.phase
        turn = rotation_error_b(sensors.imu_quat, clock, look_up(quat, clock))
        off = torch.cat([turn, sensors.joint_pos[:, chosen] - look_up(joint_pos, clock)], 1)
        rate = torch.cat([sensors.imu_gyro, sensors.joint_vel[:, chosen]], 1) - look_up(speeds, clock)
        slopes = look_up(sway, clock)
        return torch.cat([off, rate, (slopes * off[:, None]).sum(2), (slopes * rate[:, None]).sum(2)], 1)

    return Observation(term)


def preview(tables: Tables) -> Observation:
    """Without leg odometry: the reference motion, now and up to 0.5 s ahead."""
    table = Constant(tables.preview)
    return Observation(lambda _, memory: look_up(table, memory.phase))
