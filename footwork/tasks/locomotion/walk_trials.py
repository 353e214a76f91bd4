"""The trials of walking that `check` runs once: the whole range of commands, the gait, and shoves."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from footwork.formats.policy_file import PolicyFile
from footwork.tasks.scenario import Conditions, PlainModel, Plant, Reached, Shoved, Stand, TrialFailed

AXES = ("forward", "left", "turn")
"""What the policy's commands must steer, under any names and in any order."""
FALLEN_HEIGHT_FRACTION = 0.45
RAMP_M_S2 = 1.5
"""How fast an operator changes a command."""
TOLERANCE, CORNER_TOLERANCE = 0.3, 0.5
"""The fraction of its command that a mean velocity may be off, along one axis and along several at once."""
LEAST_TOLERANCES = (0.2, 0.3)
"""In m/s and rad/s."""
STANDARD = Conditions(friction=0.8, delay=10.0)
STANDARD_NOISE = {"joint_pos": 0.005, "joint_vel": 0.2, "imu_quat": 0.01, "imu_gyro": 0.05}
"""Gait and shoves are measured under these whatever the training, so that any two policies compare."""
WALK = (0.5, 0.0, 0.0)
SHOVE_DIRECTIONS = 12
RECOVERED_M_S = 0.3


class Walker:
    """Steers a robot by velocity commands, each of which is forward, leftward and turning."""

    def __init__(self, scene: PlainModel, policy: PolicyFile) -> None:
        self.scene, self.policy, self.stand = scene, policy, Stand(scene, policy.info)
        self._order = [AXES.index(command.axis) for command in policy.info.commands]
        self.commands = [policy.info.commands[i] for i in np.argsort(self._order)]
        self.ranges = np.sort([command.range for command in self.commands], 1)
        self.idle = self.trained(np.zeros(3))
        """The trained command that is nearest to standing."""

    def trained(self, command: Sequence[float] | np.ndarray) -> np.ndarray:
        """The nearest command within the trained ranges."""
        return np.asarray(np.clip(command, *self.ranges.T) + 0.0)

    def hold(self, plant: Plant, command: np.ndarray, seconds: float) -> np.ndarray:
        """Hold a command, and return the base's motion after each control step. A fall is a `TrialFailed`."""
        steps = math.ceil(seconds / self.policy.info.control_dt - 1e-9)
        return np.array([self._tick(plant, command) for _ in range(steps)])

    def ramp(self, plant: Plant, before: np.ndarray, after: np.ndarray) -> None:
        """Move from one command to another at an operator's pace."""
        steps = math.ceil(math.dist(before[:2], after[:2]) / RAMP_M_S2 / self.policy.info.control_dt)
        for command in np.linspace(before, after, steps + 1)[1:]:
            self._tick(plant, command)

    def _tick(self, plant: Plant, command: np.ndarray) -> tuple[float, float, float]:
        base, stand = self.scene.base, self.stand
        height_m = plant.data.xpos[base, 2] - stand.ground_m
        level_ground = np.full(self.policy.inputs.get("height_scan", 0), height_m)
        plant.tick(command=command[self._order], height_scan=level_ground)
        if stand.has_fallen(plant, FALLEN_HEIGHT_FRACTION * (stand.qpos[stand.root + 2] - stand.ground_m)):
            raise TrialFailed("fell")
        _, _, turn, x, y, _ = plant.velocity(base, local=False)
        yaw = math.atan2(plant.data.xmat[base, 3], plant.data.xmat[base, 0])
        return x * math.cos(yaw) + y * math.sin(yaw), y * math.cos(yaw) - x * math.sin(yaw), turn


def range_commands(walker: Walker) -> list[np.ndarray]:
    """Both ends of each range, a command every 0.5 m/s between those of the forward one, and the corners."""
    low, high = walker.ranges[0]
    speeds = [low, *np.arange(math.floor(2 * low) + 1, math.ceil(2 * high)) / 2, high]
    along = [
        np.where(np.arange(3) == axis, value, walker.idle)
        for axis, values in enumerate([speeds, *walker.ranges[1:]])
        for value in values
    ]
    corners = [np.array(x) for x in itertools.product(*walker.ranges)]
    commands = dict.fromkeys(tuple(x + 0.0) for x in (*along, *corners))
    return [np.array(x) for x in commands]


def try_commands(walker: Walker, commands: Sequence[np.ndarray], seed: int) -> tuple[Reached, ...]:
    """Ramp up to each command, hold it, and ramp down. It is missed by a fall, or by being far off."""
    plant, results = walker.scene.plant(walker.policy, Conditions(), walker.scene.base), []
    for number, command in enumerate(commands):
        walker.stand.start(plant, np.random.default_rng([seed, number]))
        mean, failure = None, None
        try:
            walker.hold(plant, walker.idle, 0.5)
            walker.ramp(plant, walker.idle, command)
            walker.hold(plant, command, 1.0)
            mean = walker.hold(plant, command, 2.0).mean(0)
            failure = _far_off(walker, command, mean)
            walker.ramp(plant, command, walker.idle)
            walker.hold(plant, walker.idle, 0.5)
        except TrialFailed as failed:
            failure = f"{failed}" if mean is None else f"{failed} while slowing down"
        results.append(
            Reached(tuple(command.tolist()), None if mean is None else tuple(mean.tolist()), failure)
        )
    return tuple(results)


def _far_off(walker: Walker, command: np.ndarray, mean: np.ndarray) -> str | None:
    fraction = CORNER_TOLERANCE if np.count_nonzero(command - walker.idle) > 1 else TOLERANCE
    errors = np.abs(mean - command)
    if math.hypot(*errors[:2]) > max(fraction * math.hypot(*command[:2]), LEAST_TOLERANCES[0]):
        axis = int(errors[:2].argmax())
    elif errors[2] > max(fraction * abs(command[2]), LEAST_TOLERANCES[1]):
        axis = 2
    else:
        return None
    return f"{walker.commands[axis].name} was {mean[axis]:.2f}"


def measure_gait(walker: Walker, command: np.ndarray, seed: int) -> dict[str, float]:
    """The gait metrics under a command, and then at rest. A fall leaves out what it cut short."""
    # A torque that fades with speed would cap each joint at its limit, and hide a policy that needs more.
    plant = _standard_plant(walker, torque_fades=False)
    walker.stand.start(plant, np.random.default_rng(seed))
    metrics: dict[str, float] = {}
    try:
        walker.ramp(plant, walker.idle, command)
        walker.hold(plant, command, 2.0)
        with plant.measuring() as walking:
            walker.hold(plant, command, 6.0)
        metrics |= walking
        if not walker.idle.any():
            walker.ramp(plant, command, walker.idle)
            walker.hold(plant, walker.idle, 2.0)
            with plant.measuring(resting=True) as resting:
                walker.hold(plant, walker.idle, 3.0)
            metrics |= {name: x for name, x in resting.items() if name.startswith("rest_")}
    except TrialFailed:
        pass
    return metrics


def shove(walker: Walker, speeds: Sequence[float], seed: int) -> tuple[Shoved, ...]:
    """Kick the robot from all sides, standing and walking, and count the returns to its command."""
    walk = walker.trained(WALK)
    standing = [None] * len(speeds) if walker.idle.any() else _recoveries(walker, walker.idle, speeds, seed)
    walking = _recoveries(walker, walk, speeds, seed) if walk.any() else [None] * len(speeds)
    return tuple(Shoved(float(x), a, b, SHOVE_DIRECTIONS) for x, a, b in zip(speeds, standing, walking))


def _recoveries(
    walker: Walker, command: np.ndarray, speeds: Sequence[float], seed: int
) -> Sequence[float | None]:
    steady, counts = _standard_plant(walker), np.zeros(len(speeds))
    yaw = walker.stand.start(steady, random := np.random.default_rng(seed))
    try:
        walker.hold(steady, command, 2.0)
        for turns in random.permutation(SHOVE_DIRECTIONS) / SHOVE_DIRECTIONS:
            walker.hold(steady, command, 0.06)  # so that the kicks are spread over the stride
            for i, speed in enumerate(speeds):
                plant = steady.branch()
                walker.stand.kick(plant, speed, yaw + 2 * math.pi * turns)
                counts[i] += _recovers(walker, plant, command)
    except TrialFailed:  # it does not stay up even with no kick
        counts[:] = 0
    return list((counts / SHOVE_DIRECTIONS).tolist())


def _recovers(walker: Walker, plant: Plant, command: np.ndarray) -> bool:
    """Whether the mean velocity of the second or the third second after a kick is near the command."""
    try:
        walker.hold(plant, command, 1.0)
        means = (walker.hold(plant, command, 1.0).mean(0) for _ in range(2))
        return any(math.dist(mean[:2], command[:2]) < RECOVERED_M_S for mean in means)
    except TrialFailed:
        return False


def _standard_plant(walker: Walker, *, torque_fades: bool = True) -> Plant:
    scene = walker.scene
    return scene.plant(walker.policy, STANDARD, scene.base, noise=STANDARD_NOISE, torque_fades=torque_fades)
