"""The sim-to-sim scenario of reaching: bring the end effector to goals all over the trained region."""

import math

import mujoco
import numpy as np

from footwork.errors import UserError
from footwork.formats.policy_file import STANDARD_INPUTS, PolicyFile
from footwork.robots import Robot
from footwork.tasks.scenario import (
    Conditions,
    Outcome,
    PlainModel,
    Plant,
    Scenario,
    ScenarioFactory,
    Setup,
    TrialFailed,
    fixed_axes,
)

COMMANDS = ("x", "y", "z")
SITE = "grasp"
GOALS_PER_TRIAL = 10
REACH_S = 3.0
PASSING_FRACTION = 0.9
_MOST_POSES = 200_000


def is_arm(robot: Robot, site: str = SITE) -> bool:
    """Whether the robot has this end-effector site."""
    return bool(mujoco.mj_name2id(robot.model, mujoco.mjtObj.mjOBJ_SITE, site) >= 0)


def reaches(policy: PolicyFile) -> bool:
    """Whether the policy follows position commands by sensors that a bare robot has."""
    commands = tuple(command.name for command in policy.info.commands)
    return commands == COMMANDS and policy.inputs.keys() <= set(STANDARD_INPUTS)


class ReachScenario(Scenario):
    """Reaches for goals from the default pose, and is judged by the distance that is left."""

    error_name = f"distance that {PASSING_FRACTION:.0%} of goals end within, cm"
    error_limit = 2.0
    levels = 8
    axes = fixed_axes(0.6)

    def __init__(
        self, scene: PlainModel, policy: PolicyFile, trials: int, seed: int, robot: Robot, site: str = SITE
    ) -> None:
        self._scene, self._policy, self._seed = scene, policy, seed
        # Links are found through their joints, whose names every model of the arm shares.
        ours = robot.model
        self.axes = fixed_axes(float(ours.body(robot.base).subtreemass[0]))
        wrist = ours.joint(ours.body_jntadr[ours.site(site).bodyid[0]]).name
        self._link, self._point = int(scene.model.joint(wrist).bodyid[0]), ours.site(site).pos.copy()
        self._base = int(scene.model.body_parentid[scene.model.joint(policy.info.joint_names[0]).bodyid[0]])
        self._goals = self._reachable_goals(trials * GOALS_PER_TRIAL)

    def __call__(self, conditions: Conditions) -> Outcome:
        plant = self._scene.plant(self._policy, conditions, self._link)
        try:
            distances_cm = [100 * self._trial(plant, i, conditions.push) for i in range(len(self._goals))]
        except TrialFailed as failed:
            return Outcome(str(failed), None)
        error = float(np.quantile(distances_cm, PASSING_FRACTION, method="inverted_cdf"))
        missed = sum(distance > self.error_limit for distance in distances_cm)
        fault = f"missed {missed} of {len(distances_cm)} goals"
        return Outcome(fault if error > self.error_limit else None, error)

    def _trial(self, plant: Plant, number: int, push_n: float) -> float:
        info, goal = self._policy.info, self._goals[number]
        random = np.random.default_rng([self._seed, number])
        qpos = plant.model.qpos0.copy()
        qpos[self._scene.qpos_ids] = info.default_joint_pos
        plant.start(qpos, random)
        direction = random.normal(size=3)
        plant.data.xfrc_applied[self._link, :3] = push_n * direction / np.linalg.norm(direction)
        for _ in range(math.ceil(REACH_S / info.control_dt)):
            plant.tick(command=goal)
        return float(np.linalg.norm(self._grasp_pos_b(plant.data) - goal))

    def _grasp_pos_b(self, data: mujoco.MjData) -> np.ndarray:
        pos_w = data.xpos[self._link] + data.xmat[self._link].reshape(3, 3) @ self._point
        return np.asarray((pos_w - data.xpos[self._base]) @ data.xmat[self._base].reshape(3, 3))

    def _reachable_goals(self, count: int) -> list[np.ndarray]:
        """The commands' ranges are a box, whose corners may be out of reach or inside the arm."""
        scene, info, random = self._scene, self._policy.info, np.random.default_rng(self._seed)
        low, high = np.array([command.range for command in info.commands]).T
        limits = np.clip(info.joint_limits, -math.pi, math.pi).T
        data, goals = mujoco.MjData(scene.model), []
        for _ in range(_MOST_POSES):
            data.qpos[scene.qpos_ids] = random.uniform(*limits)
            mujoco.mj_kinematics(scene.model, data)
            goal = self._grasp_pos_b(data)
            if ((low <= goal) & (goal <= high)).all():
                mujoco.mj_collision(scene.model, data)
                goals += [] if (data.contact.dist < 0).any() else [goal]
            if len(goals) == count:
                return goals
        raise UserError(
            f"the arm in {scene.path} cannot reach the policy's goals without touching something; "
            "check its size, and that its links do not overlap"
        )


def reach(setup: Setup) -> Scenario | None:
    """Make the reaching scenario, for an arm whose commands are a position."""
    robot, site = setup.robot, setup.end_effector or SITE
    if not (reaches(setup.policy) and robot and is_arm(robot, site)):
        return None
    return ReachScenario(
        setup.load_model(floating=False), setup.policy, setup.trials, setup.seed, robot, site
    )


SCENARIOS: dict[str, ScenarioFactory] = {"reach": reach}
