"""A user's own Stable-Baselines3 model as a verified policy file."""

import copy
import json
import pickle
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3 import A2C, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from footwork.errors import UserError
from footwork.formats.policy_file import Training
from footwork.policies.algorithms.overlap import torch_threads
from footwork.policies.sb3.adapters import SB3Actor
from footwork.sim2real.export import TOLERANCE, ExportMismatch, export, gym
from footwork.sim2real.export.graph import NUM_ENVS
from footwork.tasks import registry
from footwork.tasks.adapters.gym import PREFIX, GymEnvironment, GymSettings
from footwork.tasks.env import Env
from footwork.tasks.task import Task
from footwork.workflows.exporting import write_policy
from footwork.workflows.training.paths import shareable

_KINDS: dict[str, Any] = {"clip_range": PPO, "gae_lambda": A2C, "target_entropy": SAC, "policy_delay": TD3}
"""A saved model does not name its class, but has a setting that only it has. DDPG is a TD3."""


def export_sb3(
    model: BaseAlgorithm | Path | str,
    task: str | Task,
    out: Path | str,
    *,
    normalizer: VecNormalize | Path | str | None = None,
    robot: str | None = None,
    unpickle: bool = False,
    force: bool = False,
) -> Path:
    """Write the policy file of a model that was trained on `task`, which may be gym:ID.

    `normalizer` is by default the one that a live model trains with; "none" says that there was none. Saved
    models and normalizers are pickles, which run code, so they are opened only with `unpickle`.
    """
    without = str(normalizer) == "none"
    model, normalizer = _opened(model, None if without else normalizer, unpickle)
    actor = SB3Actor(_on_cpu(model))
    if normalizer := normalizer or model.get_vec_normalize_env():
        actor.normalize_as(normalizer)
    elif model.env is None and model._last_original_obs is not None and not without:
        raise UserError(
            "the model may have trained under a VecNormalize, without which it would act wrongly; "
            "give its file as --normalizer, or say --normalizer none"
        )
    learner = f"sb3-{type(model).__name__.lower()}"
    training = Training(seed=model.seed, steps=model.num_timesteps, learner=learner)
    task = registry.named(task) if isinstance(task, str) else task
    with torch_threads(1):
        if isinstance(task, str) and task.startswith(PREFIX):
            with closing(GymEnvironment(task, GymSettings(), NUM_ENVS, 0)) as env:
                _check(actor, model, normalizer, env, env.actions.low, env.actions.high)
                contents = gym.export(env, actor, training)
        else:
            if isinstance(task, str):
                settings = registry.default_settings(task, robot)
                task = registry.make(task, settings, robot=robot)
                training = training.model_copy(update={"task_settings": shareable(settings)})
            _check(actor, model, normalizer, Env(task, NUM_ENVS, backend="mujoco", threads=1), -1, 1)
            contents = export(task, actor, training)
    return write_policy(contents, Path(out), force)


def _opened(model: Any, normalizer: Any, unpickle: bool) -> tuple[BaseAlgorithm, VecNormalize | None]:
    for path in (Path(x) for x in (model, normalizer) if isinstance(x, Path | str)):
        if not path.is_file():
            raise UserError(f"there is no file {path}; give what Stable-Baselines3 saved")
        if not unpickle:
            raise UserError(f"{path} holds pickles, which can run any code; if you trust it, add --unpickle")
    try:
        if isinstance(model, Path | str):
            with zipfile.ZipFile(path := Path(model)) as archive:
                saved = json.loads(archive.read("data"))
            kind = next(kind for sign, kind in _KINDS.items() if sign in saved)
            model = kind.load(path, device="cpu", custom_objects={"buffer_size": 1})
        if isinstance(normalizer, Path | str):
            normalizer = pickle.loads((path := Path(normalizer)).read_bytes())
    except Exception as error:  # a pickle can raise anything
        raise UserError(
            f"cannot open {path} ({error!r}); load it yourself, and call footwork.export_sb3"
        ) from error
    if not isinstance(normalizer, VecNormalize | None):
        raise UserError("the normalizer is not a VecNormalize; give the file that its `save` wrote")
    return model, normalizer


def _on_cpu(model: BaseAlgorithm) -> Any:
    """A copy, without the last distributions, whose tensors cannot be copied."""
    held = [
        x for part in model.policy.modules() for x in vars(part).values() if hasattr(x, "proba_distribution")
    ]
    tensors = {id(x): None for part in held for x in vars(part).values() if _is_transient(x)}
    return copy.deepcopy(model.policy, tensors).cpu().requires_grad_(False).eval()


def _is_transient(value: Any) -> bool:
    return isinstance(value, torch.Tensor | torch.distributions.Distribution)


def _check(
    actor: SB3Actor, model: BaseAlgorithm, normalizer: VecNormalize | None, env: Any, low: Any, high: Any
) -> None:
    """The file is compared with `actor`. This compares `actor` with the library's own `predict`."""
    sizes = len(actor.mean), len(actor.low)
    if sizes != (env.spaces.actor, env.spaces.action):
        raise UserError(
            f"the model turns {sizes[0]} numbers into {sizes[1]}, but the task {env.spaces.actor} into "
            f"{env.spaces.action}; name the task that it was trained on"
        )
    if not (np.allclose(actor.low, np.ravel(low)) and np.allclose(actor.high, np.ravel(high))):
        raise UserError("the model's actions have other bounds than the task's; name the task that it had")
    for _ in range(20):
        actor_obs = env.observations.actor
        wanted = model.predict(
            normalizer.normalize_obs(actor_obs.numpy()) if normalizer else actor_obs.numpy(),
            deterministic=True,
        )[0]
        action = actor(actor_obs, torch.zeros(len(actor_obs), 0))[0].clamp(-1, 1)
        ours = actor.low + (action + 1) / 2 * (actor.high - actor.low)
        if not np.allclose(ours, np.reshape(wanted, ours.shape), atol=TOLERANCE):
            raise ExportMismatch("nothing was exported: this kind of model acts in a way of its own")
        env.step(action)
