"""Add a reward, a sensor and a randomizer to the walking task.

footwork train examples/thrifty_walk.py:make --out runs/thrifty --env.power-cost 0.004
footwork eval runs/thrifty --task examples/thrifty_walk.py:make
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from footwork.physics import Parameter
from footwork.robots import Robot, go2
from footwork.tasks import mirrors, observations
from footwork.tasks.locomotion.settings import WalkSettings
from footwork.tasks.locomotion.walk import walk
from footwork.tasks.randomization import Draw, Randomizer, SensorError
from footwork.tasks.sensing import Sensor
from footwork.tasks.task import Reward, Task
from footwork.tasks.world import World


# 1. Settings. Each becomes a flag, and is saved with the run.
class ThriftySettings(WalkSettings):
    power_cost: float = 0.002
    """For each watt."""
    worn_strength: float = 0.6
    """The least that is left of the worn motor's strength."""


# 2. A reward's term. It may see the whole simulation.
def power_w(world: World) -> Tensor:
    return (world.joint_torque * world.joint_vel).clamp(min=0).sum(1)


# 3. A sensor. It becomes an input of the policy file, so the real robot must have it too.
def foot_switches(world: World) -> Tensor:
    return world.foot_contact.float()


# 4. A randomizer. Its fields go into the policy file, as the ranges that it was trained on.
@dataclass(frozen=True)
class WornMotor(Randomizer):
    strength: tuple[float, float]

    def reset(self, draw: Draw) -> None:
        motors = draw[Parameter.STRENGTH]
        worn = draw.uniform((0, 1), motors.shape[1]).argmax(1)
        motors[torch.arange(len(worn)), worn] *= draw.uniform(self.strength)


GO2, DEFAULTS = go2(), ThriftySettings()


# 5. The task. The defaults of `robot` and `settings` hold unless flags say otherwise.
def make(robot: Robot = GO2, settings: ThriftySettings = DEFAULTS) -> Task:
    """Walk on little power, with foot switches and one worn motor."""
    task = walk(robot, settings)
    return replace(
        task,
        rewards={**task.rewards, "power": Reward(-settings.power_cost, power_w)},
        metrics={**task.metrics, "power_w": power_w},
        sensors={"foot_switches": Sensor(foot_switches, f"1 on the ground, else 0: {', '.join(robot.feet)}")},
        actor={**task.actor, "foot_switches": observations.reading("foot_switches", mirrors.feet(robot))},
        randomizers={
            **task.randomizers,
            "worn_motor": WornMotor((settings.worn_strength, 1.0)),
            "foot_switches": SensorError("foot_switches", noise=0.1),
        },
    )
