"""The sim-to-sim scenario of walking: stand, then follow a velocity command along each axis, both ways."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from footwork.errors import UserError
from footwork.formats.policy_file import STANDARD_INPUTS, PolicyFile
from footwork.tasks.locomotion import walk_trials
from footwork.tasks.locomotion.walk_trials import AXES, Walker
from footwork.tasks.observations import STILL
from footwork.tasks.scenario import (
    Conditions,
    Outcome,
    PlainModel,
    Plant,
    Scenario,
    ScenarioFactory,
    Setup,
    Tracking,
    TrialFailed,
)

COMMANDS = ("vx", "vy", "yaw_rate")
COMMAND_FRACTION = 0.6
"""Of the way from standing to each end of a command's trained range."""
STAND_S, MOVE_S, SETTLE_S = 1.0, 1.8, 0.6
FALLEN_HEIGHT_FRACTION = walk_trials.FALLEN_HEIGHT_FRACTION
LARGEST_JUMP_M_S = 1.5
"""A larger change of the command is ramped."""

Segment = tuple[np.ndarray, np.ndarray]
"""A command, and the mean motion under it."""


def walks(policy: PolicyFile) -> bool:
    """Whether the policy follows velocity commands by sensors that a bare robot has."""
    axes = sorted(command.axis or "" for command in policy.info.commands)
    return axes == sorted(AXES) and policy.inputs.keys() <= {*STANDARD_INPUTS, "height_scan"}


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
    levels, bisections = 4, 3
    takes_commands = True

    def __init__(
        self,
        scene: PlainModel,
        policy: PolicyFile,
        trials: int,
        seed: int,
        commands: Sequence[float] = (),
        each_s: float | None = None,
        shoves: Sequence[float] = (),
    ) -> None:
        """`commands` are in threes, and take the place of the usual six and of the trained range."""
        self._each_s, self._shoves = each_s or MOVE_S, shoves
        self._scene, self._policy, self._trials, self._seed = scene, policy, trials, seed
        self._walker = walker = Walker(scene, policy)
        self.axes, idle = walker.stand.axes, walker.idle
        spans = walker.ranges - idle[:, None]
        # So small a command would mean standing, so a slow robot gets the range's end itself.
        spans = np.where(COMMAND_FRACTION * np.abs(spans) > STILL, COMMAND_FRACTION * spans, spans)
        usual = [idle + np.eye(3)[axis] * span for axis in range(3) for span in spans[axis, ::-1] if span]
        self._given = list(np.reshape(commands, (-1, 3)).astype(float))
        self._moves = self._given or usual or [idle]
        # An axis that is not commanded may drift by the same fraction of its fastest command.
        fastest = COMMAND_FRACTION * np.abs(walker.ranges).max(1)
        self._scales = np.where(fastest, fastest, np.inf)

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

    def examine(self, nominal: Outcome) -> Outcome:
        walker, seed = self._walker, self._seed
        reached = walk_trials.try_commands(walker, self._given or walk_trials.range_commands(walker), seed)
        failure = nominal.failure
        if not failure and (missed := [x for x in reached if x.failure]):
            command = " ".join(f"{x:g}" for x in missed[0].command)
            failure = f"missed {len(missed)} of {len(reached)} commands; under {command}, {missed[0].failure}"
        walk = next(
            x
            for x in (*self._given, walker.trained(walk_trials.WALK), *self._moves)
            if x.any() or self._given
        )
        return replace(
            nominal,
            failure=failure,
            command_range=reached,
            gait=walk_trials.measure_gait(walker, walk, seed),
            gait_command=tuple(walk.tolist()),
            shoves=walk_trials.shove(walker, self._shoves, seed) if len(self._shoves) else (),
        )

    def _trial(self, plant: Plant, push: float, random: np.random.Generator) -> list[Segment]:
        walker = self._walker
        yaw, before = walker.stand.start(plant, random), walker.idle
        moves = [self._moves[i] for i in random.permutation(len(self._moves))]
        bearings = yaw + random.permutation(len(moves)) * 2 * math.pi / max(len(moves), 1)
        walker.hold(plant, before, math.hypot(*before[:2]) / walk_trials.RAMP_M_S2)  # if it cannot stand
        segments = [self._follow(plant, before, STAND_S, SETTLE_S)]
        for command, bearing in zip(moves, bearings):
            if math.dist(before[:2], command[:2]) > LARGEST_JUMP_M_S:
                walker.ramp(plant, before, command)
            walker.stand.kick(plant, push, bearing)
            segments.append(self._follow(plant, command, self._each_s, self._each_s * SETTLE_S / MOVE_S))
            before = command
        return segments

    def _follow(self, plant: Plant, command: np.ndarray, seconds: float, settle_s: float) -> Segment:
        twists = self._walker.hold(plant, command, seconds)
        return command, twists[int(settle_s / self._policy.info.control_dt + 1e-9) :].mean(0)

    def _judged(self, command: np.ndarray, mean: np.ndarray) -> tuple[float, str]:
        """The worst error, and what it was in words."""
        errors = 100 * np.abs(mean - command) / np.where(command, np.abs(command), self._scales)
        axis = int(errors.argmax())
        words = (
            f"{self._walker.commands[axis].name} was {mean[axis]:.2f} for a command of {command[axis]:.2f}"
        )
        return float(errors[axis]), words


def velocity(setup: Setup) -> Scenario | None:
    """Make the velocity scenario, for a policy that starts standing and has somewhere to go."""
    info = setup.policy.info
    moves = len(setup.commands) or any(any(command.range) for command in info.commands)
    if not (walks(setup.policy) and moves and info.starts_from == "default_pose"):
        return None
    if len(setup.commands) % 3 or not all(map(math.isfinite, setup.commands)):
        raise UserError("--command takes finite numbers in threes; give vx, vy and the yaw rate of each")
    model = setup.load_model(floating=True)
    return VelocityScenario(
        model, setup.policy, setup.trials, setup.seed, setup.commands, setup.each_s, setup.shoves
    )


SCENARIOS: dict[str, ScenarioFactory] = {"velocity": velocity}
