"""The sim-to-sim scenario of walking: stand, then follow a velocity command along each axis, both ways."""

import math
from collections.abc import Sequence

import numpy as np

from footwork.errors import UserError
from footwork.formats.policy_file import PolicyFile
from footwork.tasks.scenario import (
    READINGS,
    Conditions,
    Outcome,
    PlainModel,
    Plant,
    Scenario,
    ScenarioFactory,
    Setup,
    Stand,
    Tracking,
    TrialFailed,
)

COMMANDS = ("vx", "vy", "yaw_rate")
AXES = ("forward", "left", "turn")
"""What the policy's commands must steer, under any names and in any order."""
COMMAND_FRACTION = 0.6
"""Of each end of a command's trained range."""
STAND_S, MOVE_S, SETTLE_S = 1.0, 1.8, 0.6
FALLEN_HEIGHT_FRACTION = 0.45

Segment = tuple[np.ndarray, np.ndarray]
"""A command, and the mean motion under it."""


def walks(policy: PolicyFile) -> bool:
    """Whether the policy follows velocity commands by sensors that a bare robot has."""
    axes = sorted(command.axis or "" for command in policy.info.commands)
    return axes == sorted(AXES) and policy.inputs.keys() <= {*READINGS, "height_scan"}


def _tracking(segments: list[Segment]) -> tuple[Tracking, ...]:
    worst: dict[tuple[float, ...], np.ndarray] = {}
    for command, mean in segments:
        key, (x, y, turn) = tuple((command + 0.0).tolist()), mean - command
        worst[key] = np.maximum(worst.get(key, 0.0), (math.hypot(x, y), abs(turn)))
    return tuple(Tracking(command, *worst[command].tolist()) for command in sorted(worst))


class VelocityScenario(Scenario):
    """Follows velocity commands on level ground. A trial fails by a fall or by a wrong mean velocity."""

    error_name = "worst velocity error, % of the command"
    error_limit = 50.0
    """A robot that only stands is off by 100%."""
    levels = 6
    takes_commands = True

    def __init__(
        self,
        scene: PlainModel,
        policy: PolicyFile,
        trials: int,
        seed: int,
        commands: Sequence[float] = (),
        each_s: float | None = None,
    ) -> None:
        """`commands` are in threes, and take the place of the usual six."""
        self._each_s = each_s or MOVE_S
        self._scene, self._policy, self._trials, self._seed = scene, policy, trials, seed
        self._stand = Stand(scene, policy.info)
        self.axes = self._stand.axes
        self._order = [AXES.index(command.axis) for command in policy.info.commands]
        self._commands = [policy.info.commands[i] for i in np.argsort(self._order)]
        ends = COMMAND_FRACTION * np.array([command.range for command in self._commands])
        usual = [np.eye(3)[axis] * end for axis in range(3) for end in ends[axis, ::-1] if end]
        self._moves = list(np.reshape(commands, (-1, 3)).astype(float)) or usual
        # An axis that is not commanded may drift by the same fraction of its fastest command.
        self._scales = np.where(ends.any(1), np.abs(ends).max(1), np.inf)

    def __call__(self, conditions: Conditions) -> Outcome:
        plant, segments = self._scene.plant(self._policy, conditions, self._scene.base), []
        for trial in range(self._trials):
            try:
                segments += self._trial(plant, conditions.push, np.random.default_rng([self._seed, trial]))
            except TrialFailed as failed:
                return Outcome(str(failed), None)
            error, fault = max(self._judged(*segment) for segment in segments)
            if error > self.error_limit and not conditions.push:  # a kick is bound to spoil the mean speed
                return Outcome(fault, error, _tracking(segments))
        return Outcome(None, error, _tracking(segments))

    def _trial(self, plant: Plant, push: float, random: np.random.Generator) -> list[Segment]:
        yaw = self._stand.start(plant, random)
        moves = [self._moves[i] for i in random.permutation(len(self._moves))]
        bearings = yaw + random.permutation(len(moves)) * 2 * math.pi / max(len(moves), 1)
        segments = [self._follow(plant, np.zeros(3), STAND_S, SETTLE_S)]
        for command, bearing in zip(moves, bearings):
            self._stand.kick(plant, push, bearing)
            segments.append(self._follow(plant, command, self._each_s, self._each_s * SETTLE_S / MOVE_S))
        return segments

    def _follow(self, plant: Plant, command: np.ndarray, seconds: float, settle_s: float) -> Segment:
        dt, twists = self._policy.info.control_dt, []
        scan_shape = self._policy.inputs.get("height_scan", 0)
        for _ in range(math.ceil(seconds / dt)):
            height_m = plant.data.xpos[self._scene.base, 2] - self._stand.ground_m
            level_ground = np.full(scan_shape, height_m)
            plant.tick(command=command[self._order], height_scan=level_ground)
            twists.append(self._twist(plant))
        return command, np.mean(twists[int(settle_s / dt + 1e-9) :], axis=0)

    def _judged(self, command: np.ndarray, mean: np.ndarray) -> tuple[float, str]:
        """The worst error, and what it was in words."""
        errors = 100 * np.abs(mean - command) / np.where(command, np.abs(command), self._scales)
        axis = int(errors.argmax())
        words = f"{self._commands[axis].name} was {mean[axis]:.2f} for a command of {command[axis]:.2f}"
        return float(errors[axis]), words

    def _twist(self, plant: Plant) -> tuple[float, float, float]:
        """In the heading frame, of a robot that is still up."""
        base, stand = self._scene.base, self._stand
        axes = plant.data.xmat[base]
        if stand.has_fallen(plant, FALLEN_HEIGHT_FRACTION * (stand.qpos[stand.root + 2] - stand.ground_m)):
            raise TrialFailed("fell")
        _, _, turn, x, y, _ = plant.velocity(base, local=False)
        yaw = math.atan2(axes[3], axes[0])
        return x * math.cos(yaw) + y * math.sin(yaw), y * math.cos(yaw) - x * math.sin(yaw), turn


def velocity(setup: Setup) -> Scenario | None:
    """Make the velocity scenario, for a policy that starts standing and has somewhere to go."""
    info = setup.policy.info
    moves = len(setup.commands) or any(any(command.range) for command in info.commands)
    if not (walks(setup.policy) and moves and info.starts_from == "default_pose"):
        return None
    if len(setup.commands) % 3 or not all(map(math.isfinite, setup.commands)):
        raise UserError("--command takes finite numbers in threes; give vx, vy and the yaw rate of each")
    model = setup.load_model(floating=True)
    return VelocityScenario(model, setup.policy, setup.trials, setup.seed, setup.commands, setup.each_s)


SCENARIOS: dict[str, ScenarioFactory] = {"velocity": velocity}
