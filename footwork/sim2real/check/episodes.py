"""The scenario that fits every task: its own episodes in MuJoCo, judged by its success and terminations."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from footwork.formats.policy_file import GraphFile
from footwork.physics import Parameter
from footwork.physics.motors import MAX_DELAY_STEPS
from footwork.sim2real.check.trained import USUAL_NOISE, contact_friction
from footwork.sim2real.check.visual import pinned_visuals, visual_axes
from footwork.sim2real.scoring import score
from footwork.tasks import randomization as terms
from footwork.tasks import scenario
from footwork.tasks.scenario import Axis, Conditions, EpisodeRules, Outcome, Scenario
from footwork.tasks.task import Task

log = logging.getLogger(__name__)


def episodes_outcome(
    policy: GraphFile, task: Task, episodes: int, seed: int, error_limit: float, *, gait: bool = False
) -> Outcome:
    """Score a task's episodes in MuJoCo. The error is the percentage that fail."""
    scores = score(policy, task, episodes, seed, "mujoco", gait=gait).metrics
    own = ("return", "success_rate", "episode_seconds", *task.metrics)
    metrics = {name: x.mean for name, x in scores.items() if name in own}
    failed = round((1 - metrics["success_rate"]) * episodes)
    error = 100 * failed / episodes
    failure = f"failed {failed} of {episodes} episodes" if error > error_limit else None
    return Outcome(
        failure, error, metrics=metrics, gait={k: x.mean for k, x in scores.items() if k not in own}
    )


class TaskEpisodes(Scenario):
    """The task's own episodes, with each of its randomizers removed or pinned to one value."""

    error_name, error_limit = EpisodeRules.error_name, EpisodeRules.error_limit

    def __init__(
        self, policy: GraphFile, task: Task, trials: int, seed: int, rules: EpisodeRules | None = None
    ) -> None:
        self._rules = rules = rules or EpisodeRules()
        self._policy, self._task, self._episodes, self._seed = policy, task, trials * rules.per_trial, seed
        self.error_name, self.error_limit = rules.error_name, rules.error_limit
        if not (task.success or task.terminations):
            log.warning("%s has no `success` and no terminations, so its episodes cannot fail", task.name)
        model, robot = task.model, task.robot
        self._floats = bool(model.body(robot.base).dofnum[0] == 6)
        self._carrier = rules.carrier or (robot.base if self._floats else _last_link(task))
        self._friction = contact_friction(model, model.body(robot.base).rootid[0])
        visual = {
            k: replace(rules.axes.get(k, x), is_visual=True) for k, x in visual_axes(policy, task).items()
        }
        self._sees, self.axes = bool(visual), {**self._axes(), **visual}

    def __call__(self, conditions: Conditions) -> Outcome:
        pinned = replace(self._task, randomizers=self._randomizers(conditions))
        return episodes_outcome(
            self._policy,
            pinned,
            self._episodes,
            self._seed,
            self.error_limit,
            gait=conditions == self.nominal,
        )

    def _axes(self) -> Mapping[str, Axis]:
        model, robot = self._task.model, self._task.robot
        mass_kg, step_s = float(model.body(robot.base).subtreemass[0]), float(model.opt.timestep)
        if self._floats:
            axes = scenario.floating_axes(self._friction, mass_kg, step_s)
        else:
            axes = {"friction": Axis("", self._friction, (0.05, self._friction), 0.01)}
            axes |= scenario.fixed_axes(mass_kg)
        if self._task.objects:  # what it handles matters more, and such episodes are slow
            axes.pop("joint_friction", None)
        axes |= self._rules.axes
        axes["friction"] = replace(axes["friction"], nominal=self._friction)
        longest_ms = min(axes["delay"].span[1], 1000 * step_s * MAX_DELAY_STEPS // 5 * 5)
        axes["delay"] = replace(axes["delay"], span=(0.0, longest_ms))
        dofs = [model.joint(name).dofadr[0] for name in robot.joints]
        absent = {"friction": not self._friction, "joint_friction": not model.dof_frictionloss[dofs].any()}
        return {name: axes[name] for name in vars(Conditions()) if name in axes and not absent.get(name)}

    def _randomizers(self, conditions: Conditions) -> dict[str, terms.Randomizer]:
        trained, level = self._task.randomizers, conditions.noise
        errors = {name: x for name, x in trained.items() if isinstance(x, terms.SensorError)}
        errors = errors or {name: terms.SensorError(name, size) for name, size in USUAL_NOISE.items()}
        factors = {
            Parameter.FRICTION: conditions.friction / self._friction if conditions.friction else 1.0,
            Parameter.JOINT_FRICTION: conditions.joint_friction,
            Parameter.KP: conditions.gain,
            Parameter.KD: conditions.gain if self._task.robot.kd.any() else 1.0,
        }
        push = (
            terms.Pushes(conditions.push)
            if self._floats
            else terms.SteadyForce(self._carrier, conditions.push)
        )
        looks = self._sees and pinned_visuals(self._task, dict(conditions.visual), self._rules.kept)
        return {
            **{name: x for name, x in trained.items() if isinstance(x, self._rules.kept)},
            **{name: replace(x, noise=level * x.noise, bias=level * x.bias) for name, x in errors.items()},
            **{f"check_{name}": terms.Scale(name, (x, x)) for name, x in factors.items() if x != 1.0},
            "check_payload": terms.Shift(Parameter.BODY_MASS, (conditions.payload,) * 2, self._carrier),
            "check_delay": terms.ActionDelay((conditions.delay / 1000,) * 2),
            "check_push": push,
            # In the nominal case too, so that every condition has the same episodes.
            **({"check_visuals": looks} if looks else {}),
        }


def _last_link(task: Task) -> str:
    """The body with the task's own end effector, or else the robot's last link."""
    model, site = task.model, task.end_effector
    return str(model.body(model.site(site).bodyid[0]).name) if site else task.robot.last_link()
