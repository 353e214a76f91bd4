"""Object poses as a tracker reports them, and the actor's terms that are made of them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from footwork.tasks.controller import Memory, Observation, Sensors
from footwork.tasks.manipulation import cubes
from footwork.tasks.manipulation.arm import Arm, Hand
from footwork.tasks.randomization import Draw, Randomizer
from footwork.tasks.sensing import Sensor
from footwork.tasks.world import World

NEAR_M = 0.025


@dataclass(frozen=True)
class Dropout(Randomizer):
    """The tracker loses each object for a `share` of the time, in spells."""

    share: float
    mean_spell_s: float = 0.3

    def reset(self, draw: Draw) -> None:
        _lost(draw.world)[draw.ids] = (draw.uniform((0, 1), 4) < self.share).float()

    def step(self, world: World) -> None:
        redraw, value = world.uniform(0, 1, 2, world.num_envs, 4)
        lost = _lost(world)
        lost[:] = torch.where(
            redraw < world.control_dt / self.mean_spell_s, (value < self.share).float(), lost
        )


def _lost(world: World) -> Tensor:
    return world.buffer("objects_lost", 4)


TRACKER = {
    "object_pos": Sensor(
        lambda world: (cubes.object_pos(world) * (1 - _lost(world))[..., None]).flatten(1),
        "x, y, z of the middle of the red, the green and the blue cube and of the target, in metres in the "
        "base's frame; ignored where object_seen is 0",
    ),
    "object_yaw": Sensor(
        lambda world: cubes.cube_yaw(world) * (1 - _lost(world))[:, :3],
        "For each cube, the direction of any of its upright faces about the base's z, in radians",
    ),
    "object_seen": Sensor(lambda world: 1 - _lost(world), "1 for each object whose pose is known now, or 0"),
}


def near_and_far(offset: Tensor) -> Tensor:
    """An offset, and the same through a curve that spreads out the millimetres around zero."""
    return torch.cat([offset, (offset / NEAR_M).tanh()], -1)


def twist(hand: Hand, yaw: Tensor) -> Tensor:
    """(B, P, 2): how (B, P) cubes are turned against the fingers. A quarter turn changes nothing."""
    x, y = hand.axes[:, 0, :1], hand.axes[:, 1, :1]
    for _ in range(2):  # doubles the angle
        x, y = x * x - y * y, 2 * x * y
    cos, sin = (4 * yaw).cos(), (4 * yaw).sin()
    return torch.stack([cos * x + sin * y, sin * x - cos * y], 2)


def object_terms(arm: Arm, *, marked: bool) -> Observation:
    """The hand, the target, and the cubes from the nearest on. With `marked`, also the named cube."""

    def term(sensors: Sensors, _: Memory) -> Tensor:
        hand, readings = arm.hand(sensors.joint_pos), sensors.others
        seen = readings["object_seen"][..., None] > 0.5
        offset = hand.offset_to(readings["object_pos"].reshape(-1, 4, 3))
        rows = torch.where(seen, torch.cat([near_and_far(offset), seen.float()], 2), 0.0)
        turned = torch.where(seen[:, :3], twist(hand, readings["object_yaw"]), 0.0)
        cube_rows = torch.cat([rows[:, :3], turned], 2)
        # Sorted, so that nothing tells which colour a row has.
        order = torch.where(seen[:, :3, 0], offset[:, :3].square().sum(2), 1e3).argsort(1)
        parts = [hand.pos, rows[:, 3], cube_rows.gather(1, order[..., None].expand(-1, -1, 9)).flatten(1)]
        if marked:
            parts.append((sensors.command[..., None] * cube_rows).sum(1))
        return torch.cat(parts, 1)

    return Observation(term)
