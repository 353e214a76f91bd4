"""What the critic knows of the object, and the fingers can only guess."""

import torch
from torch import Tensor

from footwork.physics import Parameter
from footwork.tasks import rotations
from footwork.tasks.hand import held
from footwork.tasks.task import Privileged
from footwork.tasks.world import World


def of_object(shape: str) -> dict[str, Privileged]:
    terms = {"motion": Privileged(_motion), "build": Privileged(_build)}
    return terms | {"faces": Privileged(_faces)} if shape == "cube" else terms


def _motion(world: World) -> Tensor:
    sim = world.sim
    speeds = [sim.body_lin_vel_w[:, -1].clamp(-0.2, 0.2), sim.body_ang_vel_w[:, -1].clamp(-4, 4)]
    return torch.cat([held.offset_w(world), *speeds], 1)


def _build(world: World) -> Tensor:
    mass = world.sim.parameter(Parameter.BODY_MASS)[:, -1]
    friction = world.sim.parameter(Parameter.FRICTION)[:, world.sim.model.geom(held.OBJECT).id]
    return torch.stack([held.half_size_m(world), mass, friction], 1)


def _faces(world: World) -> Tensor:
    """How a cube lies, the same for each of its 24 alike poses: fourth powers of its axes."""
    quat = world.sim.body_quat_w[:, -1, None].expand(-1, 3, -1)
    x, y, z = rotations.to_body(quat, torch.eye(3, device=world.device).expand(len(quat), 3, 3)).unbind(1)
    xx, yy, zz = x * x, y * y, z * z
    return torch.stack([xx * yy, x * y * (xx - yy), zz * x * z, zz * y * z, zz * zz], 1).sum(2)
