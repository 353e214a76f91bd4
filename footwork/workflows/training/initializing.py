"""Starting a run from a trained policy: `footwork train --init`."""

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from footwork import compat
from footwork.errors import UserError
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.formats.locating import sha256
from footwork.formats.policy_file import PolicyFile
from footwork.formats.settings import overrides
from footwork.policies import Learner, cloning, warm_start
from footwork.policies.algorithms.distill import Privileged
from footwork.policies.algorithms.ppo import PPO
from footwork.policies.networks.symmetry import Layout
from footwork.policies.warm_start import Weights
from footwork.sim2real.export.signature import Signature, signature_of
from footwork.tasks.env import Env
from footwork.workflows.training import schedules
from footwork.workflows.training.checkpoints import as_tensors
from footwork.workflows.training.matching import Matching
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
        self._matching = _match(self._origin, env, settings.task)
        self.settings = settings
        """The run's settings, without symmetry if the old weights have none."""
        learner: Any = settings.learner
        views = {"learner": (learner, env.spaces)}
        if hasattr(learner, "teacher"):
            views["learner.teacher"] = (learner.teacher, Privileged(env).spaces)
        for key, (own, spaces) in views.items():
            layout = Layout.of(spaces, own.symmetry)
            weights = self._weights_for(own, spaces.actor, key != "learner")
            if weights and layout.symmetric and not weights.is_symmetric(layout):
                log.info("%s is not left-right symmetric, so %s.symmetry is off", self._origin.name, key)
                self.settings = overrides.apply(self.settings, {f"{key}.symmetry": False})

    def _weights_for(self, settings: Any, size: int, privileged: bool) -> Weights | None:
        """The old weights, arranged for an actor that can take them. A privileged one sees one frame."""
        weights, matching = self._origin.weights, self._matching
        if not (weights and matching and weights.fits(settings.network)):
            return None
        return weights.mapped(
            matching.inputs(1 if privileged else matching.new.history), size, matching.outputs
        )

    def start(self, learner: Any) -> Started:
        """Give a new learner the old policy, and the environment the old run's schedules."""
        origin, options, total = self._origin, self.settings.warm_start, self.settings.steps
        self._warn_of_changes()
        self._continue_schedules()
        teacher = warm_start.reinforcement_learner(learner)
        saved = self._saved_learner()
        actor, steps = self._adopt(learner, privileged=False)
        if teacher is not learner and not self._adopt_teacher(teacher, saved):
            steps += self._adopt(teacher, privileged=True)[1]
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

    def _adopt(self, learner: Learner, privileged: bool) -> tuple[str, int]:
        """Copy the old weights if they fit, and clone what copying misses. Return how, and the steps."""
        origin, matching, size = self._origin, self._matching, learner.env.spaces.actor
        weights, known = self._weights_for(learner.settings, size, privileged), None
        if weights and matching:
            weights.copy_into(learner.actor)
            if matching.is_identity and weights.squash == learner.actor.squash and not privileged:
                return "copied", 0
            sources = matching.inputs(1 if privileged else matching.new.history).source
            known = torch.isin(torch.arange(size), sources)
        if origin.weights and matching:
            expert: cloning.Expert = cloning.OldActor(
                origin.weights, learner, matching.frame, matching.outputs
            )
        else:
            expert = _file_expert(origin, self._env)
        cloned = cloning.clone(learner, expert, known, None if privileged or known is None else ~known)
        if cloned.error > POOR_CLONE:
            log.warning(
                "the new actor imitates %s poorly, with an RMS error of %.2f in its actions; "
                "it may lack observations or network size that the old one had",
                origin.name,
                cloned.error,
            )
        return "cloned" if known is None else "copied and fitted" if cloned.fitted else "copied", cloned.steps

    def _saved_learner(self) -> dict[str, Any]:
        """The critic and the noise of a checkpoint's learner or its teacher, and a teacher's actor."""
        if not (saved := self._origin.saved):
            return {}
        if saved.settings["algo"] == "distill":
            return dict(as_tensors(saved.read("learner", "teacher")))
        names = saved.keys("learner") if hasattr(saved, "keys") else saved._state["learner"]
        wanted = (*warm_start.CRITIC_KEYS, "log_std")
        return {key: as_tensors(saved.read("learner", key)) for key in wanted if key in names}

    def _adopt_teacher(self, teacher: Learner, saved: dict[str, Any]) -> bool:
        """Take an earlier distillation's teacher, if nothing about it has changed."""
        if not ("actor" in saved and self._origin.saved and self._matching and self._matching.is_identity):
            return False
        before = overrides.apply(PPO.Settings(), self._origin.saved.settings["learner"]["teacher"])
        spaces = teacher.env.spaces
        if len(saved["actor"]["normalizer"]["shift"]) != spaces.actor:
            return False
        weights = Weights.of(PPO.restore_actor(before, spaces, saved), before.network)
        if usable := weights.fits(teacher.settings.network) and weights.is_symmetric(teacher.layout):
            weights.copy_into(teacher.actor)
        return usable

    def _set_noise(self, learner: Learner, saved: dict[str, Any]) -> None:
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
        others += [] if np.isclose(facts["control_dt"], task.control_dt) else ["control rate"]
        if others:
            log.warning(
                "%s had another %s, so it will move differently at first", origin.name, " and ".join(others)
            )


def _changed_settings(origin: Origin, settings: TrainSettings) -> dict[str, tuple[Any, Any]]:
    """The task settings that both have and that differ, but for schedules, which scale with a run."""
    if not (origin.task_settings and settings.env):
        return {}
    env = settings.env
    old = {compat.current_key(env, k): x for k, x in overrides.flatten(origin.task_settings).items()}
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


def _match(origin: Origin, env: Any, task: str) -> Matching | None:
    """Match the old network with the environment. None if only its file's behaviour can be imitated."""
    name, weights, is_robot = origin.name, origin.weights, isinstance(env, Env)
    if is_robot != bool(origin.facts):
        raise UserError(
            f"{name} was trained on {origin.task}, which shares no observations or joints with {task}; "
            "give --init another policy"
        )
    if not is_robot:
        file, now = origin.file, (env.spaces.actor, env.spaces.action)
        if isinstance(file, ExternalPolicyFile):
            sizes = file.observation_size, file.action_size
        else:
            assert weights
            sizes = len(weights.shift), len(weights.layers[-1][1])
        if sizes != now:
            raise UserError(
                f"{name} has {sizes[0]} observations and {sizes[1]} actions, but {task} has {now[0]} and "
                f"{now[1]}, and names none to match them by; give --init a policy of the same sizes"
            )
        return weights and Matching(Signature.unnamed(*now), Signature.unnamed(*now))
    if set(origin.facts["joint_names"]).isdisjoint(env.task.robot.joint_names):
        raise UserError(
            f"{name} has none of {env.task.robot.name}'s joints; give --init a policy for that robot"
        )
    if bool(origin.facts["base"]) != bool(env.task.base_policy):
        which = (
            "is a residual, and this run has no"
            if origin.facts["base"]
            else "is no residual, but this run has a"
        )
        raise UserError(f"{name} {which} base policy; give --init a policy of the same kind")
    if weights:
        now_ = signature_of(env)
        matching = Matching(origin.signature(env, now_), now_)
        alike = matching.old.action_space == now_.action_space and (matching.outputs.source >= 0).any()
        if alike and (matching.frame.source >= 0).any():
            return matching
    if not origin.file:
        raise UserError(
            f"{name} has another action space than {task}, or none of its observation terms; "
            "give --init its policy file, whose behaviour can be cloned"
        )
    return None


def _file_expert(origin: Origin, env: Any) -> cloning.Expert:
    """An expert that runs a policy file as it is, on the environment's readings."""
    file = origin.file
    assert file
    file.reset()
    if isinstance(file, ExternalPolicyFile):
        low, high = (np.ravel(x) for x in (env.actions.low, env.actions.high))

        def external(begun: Tensor) -> Tensor:
            file.reset(begun.numpy(force=True))
            action = file(env.observations.actor.numpy(force=True))
            return torch.from_numpy(2 * (action - low) / (high - low) - 1).float()

        return external
    return _RobotFile(file, env)


class _RobotFile:
    """A robot's policy file as an expert. It needs every joint, command and other input that it reads."""

    def __init__(self, file: PolicyFile, env: Env) -> None:
        self._file, self._env, info = file, env, file.info
        joints, commands, readings = (
            env.task.robot.joint_names,
            list(env.task.command_ranges),
            env.sensors.inputs(),
        )
        lacking = [x for x in info.joint_names if x not in joints]
        lacking += [x.name for x in info.commands if x.name not in commands]
        lacking += [
            key
            for key, shape in file.inputs.items()
            if key not in ("joint_pos", "joint_vel", "command")
            and (key not in readings or readings[key].shape[1:] != shape)
        ]
        if lacking:
            raise UserError(
                f"{file.name} can only be cloned, and needs {lacking[0]}, which {env.task.name} does not "
                "have; choose a task that does"
            )
        self._joints = [joints.index(x) for x in info.joint_names]
        self._commands = [commands.index(x.name) for x in info.commands]

    def __call__(self, begun: Tensor) -> Tensor:
        readings = {key: x.numpy(force=True) for key, x in self._env.sensors.inputs().items()}
        target = np.tile(self._env.task.robot.default_joint_pos, (len(begun), 1))
        readings |= {key: readings[key][:, self._joints] for key in ("joint_pos", "joint_vel")}
        self._file.reset(begun.numpy(force=True))
        target[:, self._joints] = self._file(readings | {"command": readings["command"][:, self._commands]})
        return self._env.action_towards(torch.from_numpy(target).float())
