"""From the simulator's truth to what the robot's sensors read: late, biased and noisy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from footwork.errors import UserError, unknown
from footwork.tasks import rotations
from footwork.tasks.controller import Sensors
from footwork.tasks.world import World


@dataclass(frozen=True)
class Sensor:
    """A task's own sensor: an input of the policy file beyond the standard ones."""

    read: Callable[[World], Tensor]
    """Its true reading, (N, size)."""
    description: str
    """Its units, frame and order, for whoever feeds the file."""
    points_w: Callable[[World], Tensor] | None = None
    """(N, points, 3): where it looks, for replays."""


class Sensing:
    """The sensor model: delay, bias and noise, which randomizers set.

    All readings lie side by side in one tensor, so that each error costs one operation. The errors of
    `imu_quat` are rotations about the IMU's axes, in radians.
    """

    def __init__(self, world: World, others: Mapping[str, Sensor], max_delay_s: float) -> None:
        self._world, self._others = world, others
        self._imu = world.sim.model.body(world.robot.imu_body or world.robot.base).id
        self._sizes = {name: values.shape[1] for name, values in self._truth().items()}
        width = sum(self._sizes.values())
        self.generator = torch.Generator(world.device)
        """It draws the noise of the first readings after seeding."""
        self.noise = torch.zeros(width, device=world.device)
        """Half-widths of uniform noise."""
        self.bias = world.buffer("sensor_bias", width)
        self.delay_steps = world.buffer("sensor_delay_steps", 1)
        self.encoder_offset = world.buffer("encoder_offset", len(world.robot.joints))
        """Unlike a bias, the motor's own position loop sees this too."""
        depth = int(-(-max_delay_s // world.control_dt))
        self._past = [world.buffer(f"sensor_past_{age + 1}", width) for age in range(depth)]
        self._drawn = world.buffer("sensor_noise", width)
        self.now = torch.empty(0, device=world.device)
        """The true readings, side by side."""

    def columns(self, sensor: str) -> slice:
        """A sensor's columns in `noise` and `bias`."""
        if sensor not in self._sizes:
            raise unknown("sensor", sensor, self._sizes)
        names = list(self._sizes)
        first = sum(self._sizes[name] for name in names[: names.index(sensor)])
        return slice(first, first + self._sizes[sensor])

    def restart(self, seed: int) -> None:
        """Reseed the noise."""
        self.generator.manual_seed(seed)
        self._drawn.uniform_(-1, 1, generator=self.generator)

    def advance(self) -> None:
        """Age the delayed readings and draw new noise, once a control step and before the physics."""
        for newer, older in reversed(list(zip([self.now, *self._past], self._past))):
            older.copy_(newer)
        if not self._world.sim.is_on_host or self.noise.any():
            self._drawn.copy_(self._world.call("the sensor noise", self._draw, self._world))

    def _draw(self, world: World) -> Tensor:
        return world.uniform(-1, 1, *self._drawn.shape)

    def read(self, restarted: Tensor | None = None) -> Sensors:
        """The readings now. `restarted` environments have no past, so theirs is the present."""
        self.now = late = torch.cat(list(self._truth().values()), 1)
        for age, past in enumerate(self._past):
            if restarted is not None:
                past[restarted] = self.now[restarted]
            late = late.lerp(past, (self.delay_steps - age).clamp(0, 1))
        error = self.bias.addcmul(self._drawn, self.noise)
        readings = dict(zip(self._sizes, (late + error).split(list(self._sizes.values()), 1)))
        quat = self.columns("imu_quat")
        readings["imu_quat"] = rotations.nudged(late[:, quat], error[:, quat][:, 1:])
        readings["joint_pos"] = readings["joint_pos"] + self.encoder_offset
        if servo := self._world.robot.servo:
            readings["joint_pos"].div_(servo.tick_rad).round_().mul_(servo.tick_rad)
        return Sensors.from_inputs({**readings, "command": self._world.command.clone()})

    def _truth(self) -> dict[str, Tensor]:
        world = self._world
        quat = world.sim.body_quat_w[:, self._imu]
        if self._imu == world.base:
            gyro = world.base_ang_vel_b
        else:
            gyro = rotations.to_body(quat, world.sim.body_ang_vel_w[:, self._imu])
        truth = {
            "joint_pos": world.joint_pos,
            "joint_vel": world.joint_vel,
            "imu_quat": quat,
            "imu_gyro": gyro,
        }
        for name, sensor in self._others.items():
            if name in (*truth, "command", "state"):
                raise UserError(f"a task's own sensor cannot be called {name!r}")
            truth[name] = world.call(f"the sensor {name!r}", sensor.read, world)
        return truth
