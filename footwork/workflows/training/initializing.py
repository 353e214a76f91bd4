"""Starting a run from a trained policy: `footwork train --init`."""

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from footwork import renaming
from footwork.formats.locating import sha256
from footwork.formats.settings import overrides
from footwork.policies import Learner, cloning, warm_start
from footwork.policies.algorithms.distill import Privileged
from footwork.policies.algorithms.pixels import PixelPPO
from footwork.policies.algorithms.ppo import PPO
from footwork.policies.networks.symmetry import Layout
from footwork.policies.warm_start import Weights
from footwork.tasks.env import Env
from footwork.workflows.training import schedules
from footwork.workflows.training.checkpoints import as_tensors
from footwork.workflows.training.experts import file_expert
from footwork.workflows.training.matching import match
from footwork.workflows.training.origin import Origin, open_origin
from footwork.workflows.training.paths import shareable
from footwork.workflows.training.settings import TrainSettings

log = logging.getLogger(__name__)

POOR_CLONE = 0.15
"""The RMS error of a cloned policy's actions, whose range is 2, that is worth a warning."""


@dataclass(frozen=True)
class Started:
    """How a run started from another policy. Its checkpoints keep this, so it resumes without that one."""

    policy: str
    """Its name, without this machine's folders."""
    sha256: str
    """The hash of its policy file or checkpoint."""
    task: str
    steps: int
    """The steps that it had trained for."""
    matched: list[str]
    added: list[str]
    dropped: list[str]
    actor: str
    """`copied`; `copied and fitted` to the old one's actions; or `cloned` from those alone."""
    critic: str
    """`copied` or `new`."""
    setup_steps: int
    """Environment steps, not counted in the run's, for cloning and for the statistics of new inputs."""
    warmup_steps: int
    """The actor is held until this step."""

    def restraint(self, learner: Any, lr_fraction: float) -> AbstractContextManager[None]:
        """Hold the actor for an iteration of the warm-up, or release it gradually over as long again."""
        learner = warm_start.reinforcement_learner(learner)
        released = (learner.steps - self.warmup_steps) / self.warmup_steps if self.warmup_steps else 1.0
        fraction = lr_fraction * min(max(released, 0.0), 1.0)
        return warm_start.restrained(learner, fraction) if fraction < 1 else nullcontext()


class Initializer:
    """Matches the policy that a run's settings name with its environment, and puts it into the learner."""

    def __init__(self, settings: TrainSettings, env: Any) -> None:
        assert settings.init
        self._env, self._origin = env, open_origin(settings.init)
        self._matching = match(self._origin, env, settings.task)
        self.settings = settings
        """The run's settings, without symmetry if the old weights have none."""
        learner: Any = settings.learner
        views = {"learner": (learner, env.spaces)}
        if hasattr(learner, "teacher"):
            views["learner.teacher"] = (learner.teacher, Privileged(env).spaces)
        for key, (own, spaces) in views.items():
            layout, weights = Layout.of(spaces, own.symmetry), self._weights(spaces.actor, key != "learner")
            if layout.symmetric and not (weights and weights.is_symmetric(layout)):
                log.info("%s is not tied left to right, so %s.symmetry is off", self._origin.name, key)
                self.settings = overrides.apply(self.settings, {f"{key}.symmetry": False})

    def _weights(self, size: int, privileged: bool) -> Weights | None:
        """The old weights, arranged for a new actor's `size` inputs. A privileged actor sees one frame."""
        weights, matching = self._origin.weights, self._matching
        if not (weights and matching):
            return None
        if privileged and (teacher := self._old_teacher(size)):
            return teacher
        history = 1 if privileged else matching.new.history
        return weights.mapped(matching.inputs(history), size, matching.outputs)

    def _old_teacher(self, size: int) -> Weights | None:
        """An earlier distillation's teacher, if it still has the same inputs and outputs."""
        teacher, unchanged = self._origin.teacher, self._matching and self._matching.is_identity
        return teacher if teacher and unchanged and len(teacher.shift) == size else None

    def start(self, learner: Any) -> Started:
        """Give a new learner the old policy, and the environment the old run's schedules."""
        origin, options, total = self._origin, self.settings.warm_start, self.settings.steps
        self._warn_of_changes()
        self._continue_schedules()
        teacher = warm_start.reinforcement_learner(learner)
        saved = origin.critic()
        actor, steps = self._adopt(learner, privileged=False)
        if teacher is not learner:
            steps += self._adopt(teacher, privileged=True)[1]
        if isinstance(self._env, Env) and self._env.task.clips and actor == "copied":
            for each in dict.fromkeys((learner, teacher)):
                warm_start.fit_strange_inputs(each)
        if steps:
            self._env.report()  # those episodes are no part of the run's curves
        for each in (learner, teacher):  # so the statistics drift by half at most, and over the whole run
            each.actor.normalizer.count.fill_(max(origin.steps, total))
        unchanged = self._matching and self._matching.is_identity
        critic = "copied" if unchanged and warm_start.copy_critic(teacher, saved) else "new"
        self._set_noise(teacher, saved)
        warmup = options.critic_warmup_steps
        if warmup is None:
            usual = warm_start.critic_warmup_steps(teacher) // (2 if critic == "copied" else 1)
            warmup = max(1, min(usual, teacher.total_steps // 3))
        summary = self._matching.summary() if self._matching else {"matched": [], "added": [], "dropped": []}
        started = Started(
            origin.name,
            sha256(origin.path),
            origin.task,
            origin.steps,
            **summary,
            actor=actor,
            critic=critic,
            setup_steps=steps,
            warmup_steps=warmup,
        )
        log.info("starting from %s: the actor is %s, and the critic is %s", origin.name, actor, critic)
        for verb, names in summary.items():
            if names:
                log.info("  %s: %s", verb, ", ".join(names))
        log.info("  the actor is held for %s steps, while the critic warms up", f"{warmup:,}")
        return started

    def _adopt(self, learner: Learner[Any], privileged: bool) -> tuple[str, int]:
        """Copy the old weights if they fit, and clone what copying misses. Return how, and the steps."""
        origin, matching, size = self._origin, self._matching, learner.env.spaces.actor
        if isinstance(learner, PixelPPO):
            assert origin.saved
            actor = as_tensors(origin.saved.read("learner", "actor"))
            learner.start_from(origin.saved.settings["learner"], actor, origin.name)
            return "copied", 0
        weights, known = self._weights(size, privileged), None
        if weights and matching and weights.fits(learner.settings.network):
            weights.copy_into(learner.actor)
            same_inputs = self._old_teacher(size) if privileged else matching.is_identity
            if same_inputs and weights.squash == learner.actor.squash:
                return "copied", 0
            sources = matching.inputs(1 if privileged else matching.new.history).source
            known = torch.isin(torch.arange(size), sources)
        if origin.weights and matching:
            expert: cloning.Expert = cloning.OldActor(
                origin.weights, learner, matching.frame, matching.outputs
            )
        else:
            expert = file_expert(origin, self._env)
        cloned = cloning.clone(learner, expert, known, None if privileged or known is None else ~known)
        if cloned.error > POOR_CLONE:
            log.warning(
                "the new actor imitates %s poorly, with an RMS error of %.2f in its actions; "
                "it may lack observations or network size that the old one had",
                origin.name,
                cloned.error,
            )
        return "cloned" if known is None else "copied and fitted" if cloned.fitted else "copied", cloned.steps

    def _set_noise(self, learner: Learner[Any], saved: dict[str, Any]) -> None:
        if not isinstance(learner, PPO):
            return
        chosen = self.settings.warm_start.std
        std = torch.full((learner.actor.action_size,), chosen or learner.settings.initial_std / 2)
        if "log_std" in saved and self._matching and not chosen:
            outputs = self._matching.outputs
            scaled = outputs._replace(gain=outputs.gain.abs(), offset=0 * outputs.offset)
            std = scaled(saved["log_std"]["value"].exp()[None], std)[0]
        warm_start.set_noise(learner, std)

    def _continue_schedules(self) -> None:
        origin, env, chosen = self._origin, self._env, self.settings.warm_start.schedule_steps
        if not isinstance(env, Env):
            return
        # Ramps scale with a run's length, so the old run's count alone could land in the middle of them.
        reached = max(origin.steps, round(origin.progress * self.settings.steps))
        env.world.steps = reached if chosen is None else chosen
        same_task = origin.saved and origin.task == self.settings.task and env.task.curricula
        if origin.saved and same_task and chosen is None and env.world.steps:
            buffers = as_tensors(origin.saved.read("env", "buffers"))
            for name in env.task.curricula.keys() & buffers.keys() & env.world.buffers.keys():
                levels, old = env.world.buffers[name], buffers[name]
                if _settings_agree(origin, self.settings) and levels.shape[1:] == old.shape[1:]:
                    levels.copy_(old[torch.arange(len(levels)) % len(old)])
            env.reset()
            env.stagger()

    def _warn_of_changes(self) -> None:
        """Name what differs from the old policy's training, since none of its settings is inherited."""
        origin = self._origin
        if changed := _changed_settings(origin, self.settings):
            shown = [f"{key} {old} -> {new}" for key, (old, new) in list(changed.items())[:8]]
            more = f", and {len(changed) - 8} more" if len(changed) > 8 else ""
            log.info("task settings that differ from %s's: %s%s", origin.name, ", ".join(shown), more)
        if not isinstance(self._env, Env):
            return
        task, facts = self._env.task, origin.facts
        gains = dict(zip(facts["joint_names"], zip(facts["kp"], facts["kd"])))
        now = zip(task.robot.joint_names, zip(task.robot.kp, task.robot.kd))
        others = ["PD gains"] if any(not np.allclose(gains.get(name, x), x) for name, x in now) else []
        others += [] if np.isclose(facts["control_dt"], task.control_dt) else ["control steps"]
        if others:
            log.warning(
                "%s was trained with different %s, so it will move differently at first",
                origin.name,
                " and ".join(others),
            )


def _changed_settings(origin: Origin, settings: TrainSettings) -> dict[str, tuple[Any, Any]]:
    """The task settings that both have and that differ, but for schedules, which scale with a run."""
    if not (origin.task_settings and settings.env):
        return {}
    env = settings.env
    old = {renaming.current_key(env, k): x for k, x in overrides.flatten(origin.task_settings).items()}
    new = overrides.flatten(env.model_dump(mode="json") if origin.saved else shareable(env))
    scaled = schedules.fitted(settings, settings.steps, settings.envs)
    return {
        key: (old[key], x)
        for key, x in new.items()
        if old.get(key, x) != x and f"env.{key}" not in scaled and len(f"{old[key]}{x}") < 200
    }


def _settings_agree(origin: Origin, settings: TrainSettings) -> bool:
    """Whether a curriculum's levels still mean the same: nothing but rewards and randomization changed."""
    return all(key.startswith(("rewards.", "randomization.")) for key in _changed_settings(origin, settings))
