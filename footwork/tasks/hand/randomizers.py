"""Domain randomization of the hand and its object."""

from dataclasses import dataclass

import torch

from footwork.physics import Parameter
from footwork.tasks import randomization as dr
from footwork.tasks.hand.fingers import TIPS
from footwork.tasks.hand.held import OBJECT
from footwork.tasks.hand.settings import SpinRandomization
from footwork.tasks.randomization import Draw, Randomizer, Range
from footwork.tasks.world import World


@dataclass(frozen=True)
class ObjectVariation(Randomizer):
    """Randomizes the object. Size, mass and friction are factors, and its inertia follows them."""

    size: Range
    mass: Range
    friction: Range
    com_m: float
    rolling_nm: Range
    tilt_rad: float

    def reset(self, draw: Draw) -> None:
        model = draw.world.sim.model
        solid = model.geom(OBJECT).id  # its stripes follow it, and are the last geoms
        size, mass = draw.uniform(self.size), draw.uniform(self.mass)
        draw[Parameter.GEOM_SIZE][:, solid:] *= size[:, None, None]
        draw[Parameter.FRICTION][:, solid] *= draw.uniform(self.friction)
        draw[Parameter.BODY_MASS][:, -1] *= mass
        draw[Parameter.BODY_INERTIA][:, -1] *= (mass * size.square())[:, None]
        draw[Parameter.BODY_COM][:, -1] += draw.uniform((-self.com_m, self.com_m), 3)
        # Point contacts alone would let a flicked ball coast. This costs less than rolling friction in each.
        draw[Parameter.JOINT_FRICTION][:, -3:] += draw.uniform(self.rolling_nm, 1)
        weight_n = -float(model.opt.gravity[2]) * draw[Parameter.BODY_MASS][:, -1:]
        tilt = draw.uniform((-self.tilt_rad, self.tilt_rad), 2)
        draw[Parameter.EXTERNAL_WRENCH][:, -1, :2] += weight_n * tilt


@dataclass(frozen=True)
class TipRadius(Randomizer):
    """Adds metres to each fingertip's radius."""

    amount: Range

    def reset(self, draw: Draw) -> None:
        tips, sizes = dr.matching(draw.world, Parameter.FRICTION, TIPS), draw[Parameter.GEOM_SIZE]
        sizes[:, tips, 0] += draw.uniform(self.amount, sizes[:, tips].shape[1])


@dataclass(frozen=True)
class Nudges(Randomizer):
    """Random velocity kicks to the object, along the world's x and y in m/s."""

    speed: float
    mean_interval_s: float = 3.0

    def step(self, world: World) -> None:
        ids, nudged = world.select_or_all(world.happens(self.mean_interval_s))
        if self.speed and len(ids):
            kick = torch.zeros(len(ids), world.sim.model.nv, device=world.device)
            kick[:, -6:-4] = nudged * world.uniform(-self.speed, self.speed, len(ids), 2)
            world.sim.push(kick, ids)


def randomizers(r: SpinRandomization) -> dict[str, Randomizer]:
    """Randomizers of the links, the object, the fingertips and the motors."""
    return {
        "link_mass": dr.Scale(Parameter.BODY_MASS, r.link_mass, "*_*"),
        "object": ObjectVariation(
            r.object_size, r.object_mass, r.friction, r.object_com_m, r.rolling_nm, r.tilt_rad
        ),
        "nudges": Nudges(r.nudge_m_s),
        "tip_radius": TipRadius(r.tip_radius_m),
        "tip_friction": dr.Scale(Parameter.FRICTION, r.tip_friction, TIPS),
        **dr.motor_randomizers(r),
    }
