"""The sim-to-sim scenario of motion tracking: perform each clip from standing, and stand again."""

import math
from dataclasses import replace
from typing import NamedTuple

import mujoco
import numpy as np

from footwork.formats.motion.clip import ROOT, Clip
from footwork.formats.policy_file import STANDARD_INPUTS, PolicyFile
from footwork.tasks.scenario import (
    Conditions,
    Outcome,
    Performance,
    PlainModel,
    Plant,
    Scenario,
    ScenarioFactory,
    Setup,
    Stand,
    TrialFailed,
)

NOMINAL = Conditions(delay=10.0, noise=1.0)
END_M, END_DEG = 0.4, 20.0
GOOD_FRACTION = 0.95
SUNK_M = 0.25
"""A base this far below the clip's has fallen."""
FULL_SIZE_M = 0.9
"""If a robot's highest joint is lower than this, the limits that are lengths shrink in proportion."""
STAND_S = 1.5
KICK_EVERY_S = 2.5


def performs(policy: PolicyFile) -> bool:
    """Whether the policy tracks clips by sensors that a bare robot has."""
    return bool(policy.info.clips) and policy.inputs.keys() <= set(STANDARD_INPUTS)


class Run(NamedTuple):
    """The errors of one run of a clip: the links' mean, and the root's at the end."""

    body_cm: float
    end_m: float
    end_deg: float


class ClipScenario(Scenario):
    """Performs each of the policy's clips. A run fails by a fall, or by straying from the clip."""

    error_name = "mean body error, cm"
    error_limit = 5.0
    levels = 6
    nominal = NOMINAL

    def __init__(self, scene: PlainModel, policy: PolicyFile, trials: int, seed: int) -> None:
        self._scene, self._policy, self._trials, self._seed = scene, policy, trials, seed
        self._stand = Stand(scene, policy.info)
        axes = self._stand.axes
        self.axes = axes | {
            "delay": replace(axes["delay"], nominal=NOMINAL.delay),
            "noise": replace(axes["noise"], nominal=NOMINAL.noise),
            "push": replace(axes["push"], span=(0.0, 1.8)),
        }
        self._links = [scene.base, *scene.model.dof_bodyid[scene.dof_ids]]
        self._references = [self._bodies(clip) for clip in policy.info.clips]
        self._size = min(float(self._references[0][0, :, 2].max()) / FULL_SIZE_M, 1.0)
        self.error_limit = round(self._size * self.error_limit, 1)

    def __call__(self, conditions: Conditions) -> Outcome:
        plant = self._scene.plant(self._policy, conditions, self._scene.base)
        performances, failure = [], None
        for number, clip in enumerate(self._policy.info.clips, 1):
            runs, faults = [], []
            for trial in range(self._trials):
                random = np.random.default_rng([self._seed, trial])
                try:
                    runs.append(self._run(plant, number, conditions.push, random))
                    # A kick is bound to move the robot off the clip.
                    faults += [] if conditions.push else self._faults(runs[-1])[:1]
                except TrialFailed as failed:
                    faults.append(str(failed))
            performances.append(_summary(clip.name, self._trials, len(faults), runs))
            if self._trials - len(faults) < GOOD_FRACTION * self._trials:
                failure = failure or f"{len(faults)} of {self._trials} runs missed; the first {faults[0]}"
        errors = [x.body_error_cm for x in performances]
        error = None if None in errors else max(x or 0.0 for x in errors)
        return Outcome(failure, error, performances=tuple(performances))

    def _run(self, plant: Plant, number: int, push: float, random: np.random.Generator) -> Run:
        info, base = self._policy.info, self._scene.base
        clip, reference = info.clips[number - 1], self._references[number - 1]
        yaw = self._stand.start(plant, random)
        turn = np.array([[math.cos(yaw), -math.sin(yaw), 0], [math.sin(yaw), math.cos(yaw), 0], [0, 0, 1]])
        origin_w, errors, kick_steps = plant.data.xpos[base].copy(), [], round(KICK_EVERY_S / info.control_dt)
        kicked = random.integers(kick_steps)
        for step in range(1, clip.steps + round(STAND_S / info.control_dt)):
            if step % kick_steps == kicked:
                self._stand.kick(plant, push, random.uniform(-math.pi, math.pi))
            plant.tick(command=np.array([number]))
            goal = reference[min(step, clip.steps - 1)]
            if self._stand.has_fallen(plant, goal[0, 2] - self._size * SUNK_M):
                raise TrialFailed(f"fell {(step - clip.first) * info.control_dt:.1f} s into {clip.name}")
            bodies = (plant.data.xpos[self._links] - origin_w) @ turn
            if clip.first <= step <= clip.last:
                errors.append(np.linalg.norm(bodies - bodies[0] - goal + goal[0], axis=1).mean())
            if step == clip.last:
                turned = _heading(plant.data.xquat[base]) - yaw - _heading(clip.rows[step, 3:ROOT])
                end = math.dist(bodies[0, :2], goal[0, :2]), abs(math.remainder(math.degrees(turned), 360))
        return Run(100 * float(np.mean(errors)), *end)

    def _faults(self, run: Run) -> list[str]:
        faults = {
            f"was {run.body_cm:.1f} cm off on average": run.body_cm >= self.error_limit,
            f"ended {run.end_m:.2f} m off": run.end_m > self._size * END_M,
            f"ended {run.end_deg:.0f} degrees off": run.end_deg > END_DEG,
        }
        return [words for words, found in faults.items() if found]

    def _bodies(self, clip: Clip) -> np.ndarray:
        """(steps, links, 3), by this model's own kinematics."""
        model, data, root = self._scene.model, mujoco.MjData(self._scene.model), self._stand.root
        places = np.zeros((clip.steps, len(self._links), 3))
        for step, row in enumerate(clip.rows):
            data.qpos[root : root + ROOT], data.qpos[self._scene.qpos_ids] = row[:ROOT], row[ROOT:]
            mujoco.mj_kinematics(model, data)
            places[step] = data.xpos[self._links]
        return places


def _heading(quat: np.ndarray) -> float:
    return 2 * math.atan2(quat[3], quat[0])


def _summary(name: str, trials: int, missed: int, runs: list[Run]) -> Performance:
    errors = [*np.mean(runs, 0).tolist(), *np.max(runs, 0).tolist()] if runs else []
    return Performance(name, trials, len(runs), trials - missed, *errors)


def clips(setup: Setup) -> Scenario | None:
    """Make the motion tracking scenario, for a policy with clips."""
    if not performs(setup.policy):
        return None
    return ClipScenario(setup.load_model(floating=True), setup.policy, setup.trials, setup.seed)


SCENARIOS: dict[str, ScenarioFactory] = {"clip": clips}
