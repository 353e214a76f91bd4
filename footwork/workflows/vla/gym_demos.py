"""Recording demonstrations on a Gymnasium environment, and cloning them into a base policy."""

import logging
import shlex
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.files import check_empty, write_bytes
from footwork.formats.policy_file import Training
from footwork.formats.settings import Settings, overrides
from footwork.formats.state_demos import StateDemos, read_state_demos
from footwork.policies.algorithms.optimizer import Optimizer
from footwork.policies.algorithms.overlap import torch_threads
from footwork.policies.networks.actor import Actor
from footwork.policies.networks.layers import HiddenSizes, NetworkSettings
from footwork.policies.networks.symmetry import Layout
from footwork.policies.warm_start import set_statistics
from footwork.sim2real.export import gym
from footwork.tasks import registry
from footwork.tasks.adapters.gym import GymEnvironment, GymSettings
from footwork.tasks.adapters.residual import in_unit_range
from footwork.workflows.evaluating import MAX_EPISODE_STEPS, actions_of
from footwork.workflows.loading import open_for_external
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.training.provenance import flags_for
from footwork.workflows.vla.demos import FAIR_TRIAL, LEAST_SUCCESS, Demonstrated
from footwork.workflows.vla.imitate import Imitated

log = logging.getLogger(__name__)

LEAST_STD = 0.1
"""An input is scaled as if it varied by at least this fraction of the mean, so that noise stays small."""


class CloningSettings(Settings):
    """The settings of `footwork imitate` for demonstrations on a Gymnasium environment."""

    task: str | None = None
    """The environment, as gym:ID. By default the recorded one; gym:MODULE:ID has to be named again."""
    episodes: PositiveInt | None = None
    """Use only this many of the first episodes."""
    hidden_sizes: HiddenSizes = (128, 128)
    """The sizes of the MLP's hidden layers."""
    updates: PositiveInt = 2000
    """Gradient steps."""
    batch: PositiveInt = 256
    """The batch size, in steps."""
    learning_rate: PositiveFloat = 3e-3
    """The initial learning rate, which falls linearly to zero."""
    input_noise: NonNegativeFloat = 0.05
    """Noise on the observations, in standard deviations, which keeps a few episodes from being memorized."""
    seed: NonNegativeInt = Field(default=0, lt=2**63)
    """The random seed."""
    threads: int = Field(default=1, ge=1, le=1024)
    """CPU threads."""


def record(
    task: str, out: Path, episodes: int, policy: Any, base: Any, seed: int, changes: Mapping[str, Any]
) -> Demonstrated:
    """Record a policy's successful episodes, or all if the environment does not tell of success."""
    if not task.startswith(registry.GYM):
        raise UserError(f"{task} cannot be recorded; use its own library's recorder")
    if policy is None:
        raise UserError(f"{task} has no expert; give --policy, as a policy file or FILE.py:FUNCTION")
    check_empty(out)
    name, expert = registry.named(task), open_for_external(policy, task, base)
    trained = getattr(expert, "info", None)
    saved = (trained.training.task_settings or {}) if trained and trained.task == name else {}
    settings = overrides.apply(GymSettings(), saved | dict(changes), "env.{}".format)
    result, rows = Demonstrated(out), []
    with closing(GymEnvironment(name, settings, 1, seed)) as env:
        act = actions_of(expert, env)
        while result.episodes < episodes:
            expert.reset()
            steps = _episode(env, act)
            result.tries += 1
            if env.succeeded.get(0, True):
                rows += [(*step, result.episodes) for step in steps]
                result.episodes += 1
            if result.tries >= FAIR_TRIAL and result.episodes < LEAST_SUCCESS * result.tries:
                raise UserError(
                    f"only {result.episodes} of {result.tries} episodes succeeded; use a better policy"
                )
    StateDemos(name, settings.model_dump(mode="json"), *map(np.array, zip(*rows))).write(out)
    result.steps = len(rows)
    return result


def _episode(env: GymEnvironment, act: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    steps = []
    for _ in range(MAX_EPISODE_STEPS):
        observation, action = env.observations.actor.numpy(), act()
        steps.append((observation[0], action[0]))
        env.drive(action)
        if env.ended:
            return steps
    raise UserError(f"an episode of {env.name} passed {MAX_EPISODE_STEPS:,} steps; give it max_episode_steps")


def clone(dataset: Path, out: Path | None, changes: Mapping[str, Any]) -> Imitated:
    """Fit an MLP to the demonstrations by behaviour cloning, and export it as the folder's base.onnx."""
    began, demos = time.monotonic(), read_state_demos(dataset)
    settings = overrides.apply(CloningSettings(), changes)
    name = registry.named(settings.task) if settings.task else demos.task
    if not name.startswith(registry.GYM):
        raise UserError(f"{dataset} is of a Gymnasium environment; give --task as gym:ID")
    registry.check_named(name)
    own = overrides.apply(GymSettings(), demos.settings if name == demos.task else {})
    if out is not None:
        RunFolder(out).check_free()
    kept = np.isin(demos.episode_index, episodes := np.unique(demos.episode_index)[: settings.episodes])
    observation, action = torch.from_numpy(demos.observation[kept]), torch.from_numpy(demos.action[kept])
    with closing(GymEnvironment(name, own, 1, settings.seed)) as env, torch_threads(settings.threads):
        if (observation.shape[1], action.shape[1]) != (env.spaces.actor, env.spaces.action):
            raise UserError(f"{dataset} does not fit the observations or actions of {name}; name its own")
        low, high = (torch.tensor(x).float().flatten() for x in (env.actions.low, env.actions.high))
        actor, loss = _fit(
            Layout.of(env.spaces, False), observation, in_unit_range(action, low, high), settings
        )
        if not np.isfinite(loss):
            raise UserError("the training diverged, so nothing was exported; lower --learning-rate")
        training = Training(
            command=shlex.join(
                ["footwork", "imitate", dataset.name, *flags_for(settings, CloningSettings())]
            ),
            seed=settings.seed,
            steps=settings.updates,
            learner="imitate",
            task_settings=own.model_dump(mode="json"),
        )
        contents = gym.export(env, actor, training, gym.SHORT_CHECK)
    folder = RunFolder.fresh(f"{name}-base") if out is None else RunFolder(out)
    write_bytes(folder.base, contents)
    return Imitated(folder.path, folder.base, len(episodes), settings.updates, time.monotonic() - began, loss)


def _fit(layout: Layout, observation: Tensor, action: Tensor, s: CloningSettings) -> tuple[Actor, float]:
    generator = torch.Generator().manual_seed(s.seed)
    actor = Actor(layout, NetworkSettings(hidden_sizes=s.hidden_sizes), generator)
    std = observation.std(0, correction=0)
    set_statistics(actor.normalizer, observation.mean(0), 1 / std.clamp(min=LEAST_STD * std.mean() + 1e-6))
    inputs, optimizer = actor.normalizer(observation), Optimizer(actor)
    no_memory = torch.zeros(s.batch, 0)
    for update in range(s.updates):
        rows = torch.randint(len(inputs), (s.batch,), generator=generator)
        noise = s.input_noise * torch.randn(s.batch, inputs.shape[1], generator=generator)
        output, wanted = actor.read(inputs[rows] + noise, no_memory), action[rows]
        # Past a bound that the expert is at, any action does the same.
        loss = (output - wanted).masked_fill((wanted.abs() == 1) & (output * wanted > 1), 0).square().mean()
        optimizer.step(loss, s.learning_rate * (1 - update / s.updates))
    return actor.requires_grad_(False), float(loss.detach())
