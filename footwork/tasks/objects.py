"""The objects that a task declares: their true poses, the tracker's readings, and observations of them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import mujoco
import torch
from torch import Tensor

from footwork.errors import UserError, unknown
from footwork.tasks import rotations
from footwork.tasks.controller import Memory, Observation, Sensors
from footwork.tasks.end_effector import EndEffector, Kinematics
from footwork.tasks.randomization import Draw, Randomizer
from footwork.tasks.sensing import Sensing, Sensor
from footwork.tasks.world import World, selection

NEAR_M = 0.025
BODY_SIZE = 9
"""The numbers of one body in an observation."""
_LOST, _LATENCY, _EARLIER = "objects_lost", "objects_latency", "objects_earlier"


@dataclass(frozen=True)
class Objects:
    """The bodies that a robot handles, whose poses an object tracker reports in the base's frame."""

    bodies: tuple[str, ...]
    """The names of those whose position and yaw are tracked."""
    targets: tuple[str, ...] = ()
    """The names of those whose position alone is tracked, such as a goal's marker."""
    symmetry: Literal[1, 2, 4] = 1
    """How many times in a turn about z each of `bodies` looks the same: 2 for a brick, 4 for a die."""
    interchangeable: bool = False
    """Observe `bodies` from the nearest on, so that nothing tells a policy which is which."""

    def __post_init__(self) -> None:
        if isinstance(self.bodies, str) or isinstance(self.targets, str) or not self.bodies:
            raise UserError("Objects needs a tuple of at least one body's name, such as Objects(('box',))")
        if self.symmetry not in (1, 2, 4):
            raise UserError(f"the symmetry of Objects must be 1, 2 or 4, not {self.symmetry!r}")

    @property
    def names(self) -> tuple[str, ...]:
        """The bodies and then the targets, which is the order of every array here."""
        return (*self.bodies, *self.targets)

    def pos(self, world: World) -> Tensor:
        """The true positions, (N, names, 3)."""
        pos_w = world.sim.body_pos_w[:, self._ids(world)]
        if _base_at_origin(world):
            return pos_w
        return rotations.to_body(world.base_quat_w[:, None], pos_w - world.base_pos_w[:, None])

    def yaw(self, world: World) -> Tensor:
        """The true yaws, (N, bodies): of the x axis or, where a die's is not level, of its y axis."""
        w, x, y, z = world.sim.body_quat_w[:, self._ids(world)][:, : len(self.bodies)].unbind(2)
        yaw = torch.atan2(x * y + w * z, 0.5 - y * y - z * z)
        if self.symmetry == 4:
            of_y = torch.atan2(0.5 - x * x - z * z, x * y - w * z)
            yaw = torch.where((x * z - w * y).abs() < 0.35, yaw, of_y)
        return yaw if _base_at_origin(world) else yaw - torch.atan2(*world.heading[::-1])[:, None]

    @cached_property
    def sensors(self) -> dict[str, Sensor]:
        """The tracker's inputs of the policy file: `object_pos`, `object_yaw` and `object_seen`."""

        def seen(world: World) -> Tensor:
            return 1 - world.buffer(_LOST, len(self.names))

        def late(world: World) -> tuple[Tensor, Tensor]:
            pos, yaw = self.pos(world), self.yaw(world)
            if _LATENCY not in world.buffers:
                return pos, yaw
            fraction = world.buffers[_LATENCY] * (world.episode_steps[:, None] > 0)
            pos_then, yaw_then = world.buffers[_EARLIER].split([pos.shape[1] * 3, yaw.shape[1]], 1)
            period = 2 * math.pi / self.symmetry
            turned = (yaw_then - yaw + period / 2) % period - period / 2
            return pos.lerp(pos_then.unflatten(1, (-1, 3)), fraction[..., None]), yaw + fraction * turned

        return {
            "object_pos": Sensor(
                lambda world: (late(world)[0] * seen(world)[..., None]).flatten(1),
                f"x, y, z of each of {', '.join(self.names)}, in metres in the base's frame; "
                "ignored where object_seen is 0",
            ),
            "object_yaw": Sensor(
                lambda world: late(world)[1] * seen(world)[:, : len(self.bodies)],
                f"The yaw of each of {', '.join(self.bodies)} about the base's z, in radians, "
                f"modulo {360 // self.symmetry} degrees",
            ),
            "object_seen": Sensor(seen, "1 for each object whose pose is known now, or 0"),
        }

    def observation(self, arm: Kinematics | None = None, *, commanded: bool = False) -> Observation:
        """An actor's term: the tracked poses, relative to the arm's end effector or else to the base.

        With `commanded`, the command weighs `bodies`, and the one that it names is repeated at the end.
        """
        count = len(self.bodies)

        def term(sensors: Sensors, _: Memory) -> Tensor:
            tip, readings = arm.end_effector(sensors.joint_pos) if arm else None, sensors.others
            seen = readings["object_seen"][..., None] > 0.5
            offset = readings["object_pos"].reshape(-1, len(self.names), 3)
            offset = tip.offset_to(offset) if tip else offset
            rows = torch.where(seen, torch.cat([near_and_far(offset), seen.float()], 2), 0.0)
            turned = relative_yaw(tip, readings["object_yaw"], self.symmetry)
            bodies = listed = torch.cat([rows[:, :count], torch.where(seen[:, :count], turned, 0.0)], 2)
            if self.interchangeable:
                order = torch.where(seen[:, :count, 0], offset[:, :count].square().sum(2), 1e3).argsort(1)
                listed = bodies.gather(1, order[..., None].expand(-1, -1, BODY_SIZE))
            parts = [tip.pos] if tip else []
            parts += [rows[:, i] for i in range(count, len(self.names))] + [listed.flatten(1)]
            if commanded:
                parts.append((sensors.command[..., None] * bodies).sum(1))
            return torch.cat(parts, 1)

        return Observation(term)

    def _ids(self, world: World) -> slice | Tensor:
        def find() -> slice | Tensor:
            known = [world.sim.model.body(i).name for i in range(world.sim.model.nbody)]
            if missing := [name for name in self.names if name not in known]:
                raise unknown("body among the task's `objects`", missing[0], known)
            return selection([known.index(name) for name in self.names], world.device)

        return world.constant(("objects", self.names), find)


@dataclass(frozen=True)
class Dropout(Randomizer):
    """Tracker dropout: each object is lost for the fraction `share` of the time, in spells."""

    share: float
    mean_spell_s: float = 0.3

    def reset(self, draw: Draw) -> None:
        lost = draw.world.buffer(_LOST, 0)  # the tracker's sensors have given it its size
        lost[draw.ids] = (draw.uniform((0, 1), lost.shape[1]) < self.share).float()

    def step(self, world: World) -> None:
        lost = world.buffers[_LOST]
        redraw, value = world.uniform(0, 1, len(lost), 2, lost.shape[1]).unbind(1)
        lost[:] = torch.where(
            redraw < world.control_dt / self.mean_spell_s, (value < self.share).float(), lost
        )


@dataclass(frozen=True)
class TrackerDelay(Randomizer):
    """The tracker's latency, of up to one control step. Poses are interpolated between two steps."""

    objects: Objects
    seconds: tuple[float, float]

    def setup(self, world: World, sensing: Sensing) -> None:
        if self.seconds[1] > world.control_dt + 1e-9:
            raise UserError(f"the tracker's delay can be at most one control step, {world.control_dt:g} s")
        world.buffer(_EARLIER, 3 * len(self.objects.names) + len(self.objects.bodies))
        world.buffer(_LATENCY, 1)

    def reset(self, draw: Draw) -> None:
        draw.world.buffers[_LATENCY][draw.ids] = draw.uniform(self.seconds, 1) / draw.world.control_dt

    def step(self, world: World) -> None:
        poses = [self.objects.pos(world).flatten(1), self.objects.yaw(world)]
        world.buffers[_EARLIER].copy_(torch.cat(poses, 1))


def near_and_far(offset: Tensor) -> Tensor:
    """An offset in metres, joined with its tanh at a scale that resolves millimetres around zero."""
    return torch.cat([offset, (offset / NEAR_M).tanh()], -1)


def relative_yaw(end_effector: EndEffector | None, yaw: Tensor, symmetry: int = 4) -> Tensor:
    """(B, P, 2): the cosine and sine of `symmetry` times (B, P) yaws, from an end effector's x axis."""
    cos, sin = (symmetry * yaw).cos(), (symmetry * yaw).sin()
    if end_effector is None:
        return torch.stack([cos, sin], 2)
    x, y = end_effector.axes[:, 0, :1], end_effector.axes[:, 1, :1]
    for _ in range(symmetry // 2):  # doubles the angle
        x, y = x * x - y * y, 2 * x * y
    return torch.stack([cos * x + sin * y, sin * x - cos * y], 2)


def _base_at_origin(world: World) -> bool:
    def check() -> bool:
        model, data = world.sim.model, mujoco.MjData(world.sim.model)
        mujoco.mj_kinematics(model, data)
        base = data.body(world.base)
        return bool(model.body_weldid[world.base] == 0 and not base.xpos.any() and not base.xquat[1:].any())

    return world.constant("base_at_origin", check)
