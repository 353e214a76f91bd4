"""What a task asks about the items on a table: where they are, and whether they are held or placed."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from footwork.errors import UserError
from footwork.tasks import rotations
from footwork.tasks.objects import Objects
from footwork.tasks.randomization import Draw, Randomizer
from footwork.tasks.tabletop.arm import Arm
from footwork.tasks.tabletop.items import Item
from footwork.tasks.world import CONTACT_N, World

LET_GO_M = 0.03
"""A small arm has let go of an item when its end effector is this far away."""


class ItemTerms:
    """The terms of a `Tabletop`. They read the simulator, and so serve rewards, critics and experts."""

    arm: Arm
    objects: Objects

    def pos(self, world: World, item: Item) -> Tensor:
        """An item's true position in the base's frame, (N, 3)."""
        return self.objects.pos(world)[:, self._index(item)]

    def yaw(self, world: World, item: Item) -> Tensor:
        """An item's true yaw, (N,)."""
        index = self._index(item)
        return 0 * self.pos(world, item)[:, 0] if item.is_target else self.objects.yaw(world)[:, index]

    def height(self, world: World, item: Item) -> Tensor:
        """How far an item is above where it would stand on the table, (N,)."""
        return self.pos(world, item)[:, 2] - item.rest_m

    def upright(self, world: World, item: Item) -> Tensor:
        """The cosine of an item's tilt, (N,)."""
        return -rotations.gravity_direction(world.sim.body_quat_w[:, self._body(world, item)])[:, 2]

    def grasp_point(self, world: World, item: Item) -> Tensor:
        """The point of an item that the fingers close on, (N, 3). It keeps their tips off the table."""
        point = self.pos(world, item)
        if any(item.grasp_m):
            inverse = world.sim.body_quat_w[:, self._body(world, item)] * world.tensor([1, -1, -1, -1])
            point = point + rotations.to_body(inverse, world.tensor(item.grasp_m).expand_as(point))
        return torch.cat([point[:, :2], point[:, 2:].clamp(min=self.arm.fingertip_m + 0.002)], 1)

    def grasp_pos(self, world: World, item: Item) -> Tensor:
        """Where the end effector is when it holds an item, (N, 3)."""
        middle_m = self.arm.opening_for(item.width_m)[1]
        return self.grasp_point(world, item) - middle_m * self.arm.across(self.arm.tip(world))

    def distance(self, world: World, item: Item) -> Tensor:
        """The distance from the end effector to where it grasps an item, (N,)."""
        return (self.grasp_pos(world, item) - self.arm.tip(world).pos).norm(dim=1)

    def grasped(self, world: World, item: Item) -> Tensor:
        """Whether an item is between the fingers and both press on it, (N,)."""
        model, across = world.sim.model, self.arm.across(self.arm.tip(world))
        first, second = (world.sim.contact_force_w[:, model.geom(x).bodyid[0]] for x in self.arm.gripper.pads)
        squeeze_n = torch.minimum(-(first * across).sum(1), (second * across).sum(1))
        return (squeeze_n > CONTACT_N) & (self.distance(world, item) < 0.75 * max(item.size_m))

    def clearance(self, world: World, item: Item) -> Tensor:
        """How far the hand has left an item, (N,). Sinking past it, to what it lies on, is not leaving."""
        x, y, z = (self.arm.tip(world).pos - self.grasp_pos(world, item)).unbind(1)
        return x.hypot(y).hypot(z.clamp(min=0))

    def let_go(self, world: World, item: Item) -> Tensor:
        """Whether the fingers have left an item, (N,)."""
        return (self.clearance(world, item) > LET_GO_M * self.arm.size) & ~self.grasped(world, item)

    def tolerance_m(self, item: Item, onto: Item) -> float:
        """How far an item's origin may be from another's, seen from above, and still be on it or in it."""
        return onto.width_m / 2

    def rests_on(self, world: World, item: Item, onto: Item) -> Tensor:
        """Whether an item lies still on another or, for a container, inside it: (N,)."""
        pos, seat_m = self.pos(world, item), onto.support_m
        aside = (pos - self.pos(world, onto))[:, :2]
        is_over = aside.norm(dim=1) < self.tolerance_m(item, onto)
        if onto.is_target and onto.is_solid:  # a thing may lie anywhere in a container, on any of its sides
            is_over = (aside.abs() < world.tensor(onto.size_m[:2]) / 2).all(1)
        is_level = (pos[:, 2] - seat_m < max(item.size_m) / 2 + 0.003) & (
            pos[:, 2] - seat_m > 0.4 * min(item.size_m)
        )
        return is_over & is_level & (world.sim.body_lin_vel_w[:, self._body(world, item)].norm(dim=1) < 0.1)

    def _index(self, item: Item) -> int:
        if item.name not in self.objects.names:
            raise UserError(f"{item.name} is not on this table; add it to the items of the Tabletop")
        return self.objects.names.index(item.name)

    def _body(self, world: World, item: Item) -> int:
        return int(world.sim.model.body(item.name).id)


def grasp_slip(table: ItemTerms, items: Sequence[Item], speed_m_s: tuple[float, float]) -> Randomizer:
    """Let a carried item creep down out of the fingers, as it does from tapered, soft or dusty ones.

    Rigid pads never let it, so a policy would not learn to grasp deeply, to carry low, or to grasp again.
    """

    @dataclass(frozen=True)
    class GraspSlip(Randomizer):
        speed_m_s: tuple[float, float]

        def reset(self, draw: Draw) -> None:
            draw.world.buffer("grasp_slip")[draw.ids] = draw.uniform(self.speed_m_s)

        def step(self, world: World) -> None:
            model, step_m = world.sim.model, world.buffer("grasp_slip") * world.control_dt
            for item in items:
                # It is moved, since friction would take a kick out within one physics step.
                drop_m = step_m.minimum(table.height(world, item).clamp(min=0)) * table.grasped(world, item)
                world.sim.qpos[:, model.jnt_qposadr[model.body(item.name).jntadr[0]] + 2] -= drop_m

    return GraspSlip(speed_m_s)
