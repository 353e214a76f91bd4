"""Checking a policy that needs its task's objects, cameras or base, which a bare model does not have."""

from collections.abc import Mapping
from dataclasses import replace

from footwork.formats.policy_file import GraphFile
from footwork.physics import Parameter
from footwork.sim2real.check.conditions import Axis, Conditions, Outcome
from footwork.sim2real.check.reaching import ARM_AXES, SITE
from footwork.sim2real.check.trained import contact_friction
from footwork.tasks import randomization as terms
from footwork.tasks.task import Task
from footwork.workflows.evaluation import score

EPISODES_PER_TRIAL = 10


def episodes_outcome(policy: GraphFile, task: Task, episodes: int, seed: int, error_limit: float) -> Outcome:
    """The error is the percentage of the task's episodes that fail in MuJoCo."""
    rate = score(policy, task, episodes, seed, "mujoco").figures["success_rate"].mean
    failed = round((1 - rate) * episodes)
    error = 100 * failed / episodes
    return Outcome(f"failed {failed} of {episodes} episodes" if error > error_limit else None, error)


class InTask:
    """The task on the mujoco backend, with each of its randomizers gone or pinned to one value."""

    error_name = "episodes that failed, %"
    error_limit = 30.0
    levels = 3

    def __init__(self, policy: GraphFile, task: Task, trials: int, seed: int) -> None:
        self._policy, self._task, self._episodes, self._seed = policy, task, trials * EPISODES_PER_TRIAL, seed
        self._friction, model = contact_friction(task.robot.model), task.robot.model
        self._hand = model.body(model.site(SITE).bodyid[0]).name
        others = {name: axis for name, axis in ARM_AXES.items() if name != "joint_friction"}
        self.axes: Mapping[str, Axis] = {
            "friction": Axis("", self._friction, (0.05, self._friction), 0.01),
            **others,
        }

    def __call__(self, conditions: Conditions) -> Outcome:
        pinned = replace(self._task, randomizers=self._randomizers(conditions))
        return episodes_outcome(self._policy, pinned, self._episodes, self._seed, self.error_limit)

    def _randomizers(self, conditions: Conditions) -> dict[str, terms.Randomizer]:
        friction, level = (conditions.friction or self._friction) / self._friction, conditions.noise
        noises = {name: x for name, x in self._task.randomizers.items() if isinstance(x, terms.SensorError)}
        return {
            **{name: replace(x, noise=level * x.noise, bias=level * x.bias) for name, x in noises.items()},
            "friction": terms.Scale(Parameter.FRICTION, (friction, friction)),
            "payload": terms.Shift(Parameter.BODY_MASS, (conditions.payload,) * 2, self._hand),
            "delay": terms.ActionDelay((conditions.delay / 1000,) * 2),
            "kp": terms.Scale(Parameter.KP, (conditions.gain,) * 2),
            "kd": terms.Scale(Parameter.KD, (conditions.gain,) * 2),
            "push": terms.SteadyForce(self._hand, conditions.push),
        }
