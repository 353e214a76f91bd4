"""Balance along a clip: the error of the capture point, and the rewards that teach a step to catch it."""

import math

import torch
from torch import Tensor

from footwork.robots import Robot
from footwork.tasks import rotations
from footwork.tasks.constant import Constant
from footwork.tasks.rewards import feet_load
from footwork.tasks.task import Term
from footwork.tasks.tracking.player import CONJUGATE, look_up
from footwork.tasks.tracking.reference import Reference, unturned
from footwork.tasks.world import World

OFF_BALANCE = 0.08
"""A capture point that is off by this fraction of the base's height begins to call for a step."""
LIFT = 0.07
"""A step lifts a foot by this fraction of the base's height."""


class Balance:
    """Where the capture point is from the feet that carry the robot next, against where the clip has it."""

    def __init__(self, robot: Robot, reference: Reference) -> None:
        model, tables = robot.model, reference.player.tables
        self._reference, self._height_m = reference, float(robot.default_qpos[2])
        self._lead_s = math.sqrt(self._height_m / 9.81)
        self._shares = Constant(model.body_mass[:, None] / model.body_mass.sum())
        self._centres_b = Constant(model.body_ipos)
        self._wanted_h = Constant(tables.com_h[:, 0] + self._lead_s * tables.com_h[:, 1])
        self._support, self._staying = Constant(tables.support), Constant(tables.staying)

    def error(self, world: World) -> Tensor:
        """The capture point's error in the reference's heading frame, (N, 2), in metres."""
        return world.derived((Balance, self._reference), lambda: self._error(world))

    def capture_point(self, world: World) -> Tensor:
        """The length of that error. A fall comes too late to teach where to step, and this does not."""
        return self.error(world).norm(dim=1)

    def missed_step(self, world: World) -> Tensor:
        """Being off balance with no foot lifted, while the clip has no step coming. One leg has to hop."""
        staying = look_up(self._staying, world.memory.phase)
        return self._off_balance(world) * (staying.amax(1) - self._lift(world))

    def recovery_step(self, upset: Term) -> Term:
        """Lifting a foot while a push has the robot off balance. Without it, feet shuffle."""
        return lambda w: w.shared(upset)[:, 0].clamp(max=1) * self._off_balance(w) * self._lift(w)

    def _off_balance(self, world: World) -> Tensor:
        return (self.capture_point(world) / (OFF_BALANCE * self._height_m) - 1).clamp(0, 1)

    def _lift(self, world: World) -> Tensor:
        """The weight has to leave the foot, or rising on tiptoe would count."""
        unloaded = (1 - 2 * world.shared(feet_load)).clamp(min=0)
        lifts = unloaded * (0.3 + world.foot_clearance / (LIFT * self._height_m)).clamp(0, 1)
        return (lifts * look_up(self._staying, world.memory.phase)).amax(1)

    def _error(self, world: World) -> Tensor:
        sim, off, clock = world.sim, self._reference.errors(world), world.memory.phase
        quat = sim.body_quat_w * CONJUGATE.like(clock)
        arms_w = rotations.to_body(quat, self._centres_b.like(clock).expand_as(sim.body_pos_w))
        velocities_w = sim.body_lin_vel_w + torch.linalg.cross(sim.body_ang_vel_w, arms_w)
        points_w = sim.body_pos_w + arms_w + self._lead_s * velocities_w
        point_w = (points_w * self._shares.like(clock)).sum(1) - world.base_pos_w
        feet = (off.feet[..., :2] * look_up(self._support, clock)[:, :, None]).sum(1)
        return unturned(point_w[:, :2], *off.heading) - look_up(self._wanted_h, clock) - feet
