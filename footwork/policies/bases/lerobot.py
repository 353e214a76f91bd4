"""Any of LeRobot's policies as a base, run through the processors that it was saved with."""

import inspect
import itertools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from footwork.formats.dataset.layout import ACTION, ENVIRONMENT_READINGS, ENVIRONMENT_STATE, STATE, Info
from footwork.formats.dataset.units import (
    WHICH_UNITS,
    Arm,
    are_degrees,
    check_pinned,
    check_units,
    joint_order,
)
from footwork.formats.policy_file import Chain
from footwork.formats.vla.base import BaseFailure, Needs, Plan, View, ask
from footwork.formats.vla.images import frames_for
from footwork.policies.bases import lerobot_loading as loading
from footwork.policies.bases.conventions import PRESETS, Convention
from footwork.policies.bases.settings import DEFAULT_RATE_HZ, BaseSettings, match_cameras

MAX_BATCH = 16
"""Robots in one pass, since a VLA's memory grows with each."""
WITHOUT_LANGUAGE = ("act", "diffusion", "vqbet", "tdmpc")
_log = logging.getLogger(__name__)


class LeRobotBase:
    """A LeRobot policy as a base policy."""

    def __init__(
        self,
        folder: Path,
        arm: Arm,
        settings: BaseSettings,
        name: str,
        control_dt: float | None = None,
        chain: Chain | None = None,
    ) -> None:
        self.name, self._arm, self._settings = name, arm.with_sweeps(settings.sweeps_of(arm)), settings
        self._config = config = loading.load_config(folder, settings.device, name)
        dataset = loading.training_dataset(folder)
        rate_hz = dataset.fps if dataset else DEFAULT_RATE_HZ
        self._convention = Convention(name, arm, settings, settings.units, rate_hz, control_dt, chain)
        self.step_s, scene = self._convention.step_s, config.env_state_feature
        self._scene_size = scene.shape[0] if scene else 0
        readings = list(settings.readings_for.get(ENVIRONMENT_STATE, ENVIRONMENT_READINGS) if scene else ())
        self.needs = Needs(tuple(readings), instruction=config.type not in WITHOUT_LANGUAGE)
        self._order: Any = slice(None) if settings.needs_chain else self._joint_order(dataset)
        self._pre, self._post = loading.load_processors(folder, config, name)
        images = _images(config, self._pre)
        camera_for = match_cameras(images, settings.camera_for, name)
        # Fed under the dataset's names, since the preprocessor renames them.
        self._inputs = {
            images[key][0]: (x, _size(config, dataset, images[key])) for key, x in camera_for.items()
        }
        self.cameras = dict(self._inputs.values())
        used = [key for key in (STATE, ENVIRONMENT_STATE, *camera_for) if key in config.input_features]
        loading.require_statistics(self._pre, config, used, name)
        loading.require_statistics(self._post, config, [ACTION], name)
        if settings.actions == "joint_targets":
            self._check_units(dataset)
        with torch.random.fork_rng(devices=[]):  # building a network draws from the caller's generator
            self._policy = loading.load_policy(folder, config, name)
        self._noise = _noise(config, self._policy, settings.noise_seed)
        self._features: torch.Tensor | None = None
        self._tap_features()
        # Once now, so that a policy that cannot run stops the command before any training.
        blank = {camera: np.zeros((1, *size, 3), np.uint8) for camera, size in self.cameras.items()}
        nothing = {x: np.zeros((1, self._scene_size * (x == readings[0])), np.float32) for x in readings}
        ask(self, View(blank, arm.joint_limits.mean(axis=1)[None], ["move"]).with_more(nothing))
        if not (settings.rate_hz or dataset or settings.actions in PRESETS):
            _log.warning(f"{name} does not record its rate; taking {DEFAULT_RATE_HZ:g} Hz unless one is set")
        if config.n_obs_steps > 1:
            _log.warning(f"{name} was trained on {config.n_obs_steps} frames in a row, and gets one repeated")

    def __call__(self, view: View) -> Plan:
        plans = []
        for first in range(0, len(view.joint_pos), MAX_BATCH):
            part = slice(first, first + MAX_BATCH)
            images = {camera: frames[part] for camera, frames in view.images.items()}
            readings = {name: view.readings[name][part] for name in self.needs.readings}
            plans.append(
                self._plan(View(images, view.joint_pos[part], view.instructions[part]).with_more(readings))
            )
        chunks, features = zip(*plans)
        chunk = np.concatenate(chunks)
        if self._convention.kind != "joint_targets":  # whose units were checked on its statistics
            self._convention.check(chunk.reshape(-1, chunk.shape[2]))
        targets = self._convention.targets(chunk, view)
        return Plan(targets, None if features[0] is None else np.concatenate(features))

    def close(self) -> None:
        """Release the policy's weights."""
        self._policy = self._features = None

    def _plan(self, view: View) -> Plan:
        """The policy's own actions, with any joints in our order."""
        arm, state = self._arm, self._convention.proprio(view.joint_pos)
        state[:, self._order] = state.copy()
        batch: dict[str, Any] = {STATE: torch.from_numpy(state), "task": list(view.instructions)}
        for key, (camera, size) in self._inputs.items():
            frames = torch.from_numpy(self._convention.images(frames_for(self.name, view, camera, size)))
            batch[key] = frames.permute(0, 3, 1, 2).contiguous() / 255
        if self.needs.readings:
            batch[ENVIRONMENT_STATE] = scene = torch.from_numpy(np.hstack(list(view.readings.values())))
            if scene.shape[1] != self._scene_size:
                raise BaseFailure(
                    f"the {ENVIRONMENT_STATE} of {self.name} has {self._scene_size} numbers, and "
                    f"{'+'.join(view.readings)} has {scene.shape[1]}; use the task of its dataset, "
                    "or say what feeds it with --base-settings.inputs"
                )
        remedy = f"it is given only {', '.join(batch)}"
        with loading.explained(f"{self.name} failed", remedy), torch.no_grad():
            for part in (self._policy, self._pre, self._post):
                part.reset()
            chunk = self._post(self._seeded_chunk(self._pre(batch), len(state))).float().numpy(force=True)
        if chunk.ndim != 3 or chunk.shape[2] != self._convention.size:
            raise BaseFailure(f"{self.name} gave actions of shape {chunk.shape}; use a policy for {arm.name}")
        features = None if self._features is None else self._features.float().numpy(force=True)
        return Plan(chunk[..., self._order], features)

    def _seeded_chunk(self, batch: dict[str, Any], count: int) -> torch.Tensor:
        """Normalized. Whatever else the policy draws is seeded too, apart from the caller's generator."""
        device = torch.device(self._settings.device)
        options = {} if self._noise is None else {"noise": self._noise.repeat(count, 1, 1).to(device)}
        on_cuda = device.type == "cuda"
        with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if on_cuda else []):
            (torch.manual_seed if on_cuda else torch.default_generator.manual_seed)(self._settings.noise_seed)
            if self._config.n_obs_steps == 1:
                chunk = self._policy.predict_action_chunk(batch, **options)
                return chunk["action"] if isinstance(chunk, Mapping) else chunk
            # Only `select_action` fills the history. Its first call plans, and the rest empty its queue.
            steps = getattr(self._config, "n_action_steps", getattr(self._config, "action_chunk_size", 1))
            return torch.stack([self._policy.select_action(dict(batch), **options) for _ in range(steps)], 1)

    def _joint_order(self, dataset: Info | None) -> list[int]:
        """Where each of our joints stands in the policy's state and action."""
        config, joints = self._config, len(self._arm.joint_names)
        action, state = config.action_feature, config.robot_state_feature
        padded = getattr(config, "max_state_dim", joints)
        for what, feature, sizes in (
            ("action", action, [joints]),
            ("state", state or action, [joints, padded]),
        ):
            if feature is None or feature.shape[0] not in sizes:
                raise BaseFailure(
                    f"the {what} of {self.name} has {feature.shape[0] if feature else 'no'} numbers, and "
                    f"{self._arm.name} has {joints} joints; use a policy for this robot, "
                    "or say what its actions are with --base-settings.actions"
                )
        names = getattr(config, "action_feature_names", None)
        if not names and dataset and ACTION in dataset.features:
            names = dataset.features[ACTION].labels
        return joint_order(names or self._arm.lerobot_names, self._arm, f"the action of {self.name}")

    def _check_units(self, dataset: Info | None) -> None:
        """A policy does not record its units, but its statistics often give them away."""
        arm, units, owner = self._arm, self._settings.units, f"the data behind {self.name}"
        ours = dataset is not None and dataset.robot_type == arm.name
        known, doubts = bool(units) or ours, []
        for step, key in itertools.product(loading.normalizers(self._pre), (STATE, ACTION)):
            stats = step.stats.get(key, {})
            rows = [np.ravel(stats[name]) for name in ("mean", "min", "max", "q01", "q99") if name in stats]
            if rows and all(len(row) == len(self._order) for row in rows):
                values = np.stack(rows)[:, self._order]
                doubts.append(check_units(values, arm, units, owner))
                doubts.append(check_pinned(values, arm, units, owner, simulated=ours or dataset is None))
                known = known or are_degrees(values, arm)
        if not known:
            doubts.append(f"{self.name} is taken to work in degrees; state its units: {WHICH_UNITS}")
        if doubt := next(filter(None, doubts), None):
            _log.warning(doubt)

    def _tap_features(self) -> None:
        """Keeps a summary of what the encoder computes anyway."""
        if self._config.type == "act":  # the mean of its tokens
            self._policy.model.encoder.register_forward_hook(
                lambda _module, _inputs, tokens: setattr(self, "_features", tokens.mean(dim=0))
            )
        elif self._config.type == "smolvla" and self._config.prefix_length <= 0:
            # The last token, that of the state, attends to the images and words, and is never padding.
            self._policy.model.vlm_with_expert.get_vlm_model().text_model.norm.register_forward_hook(
                lambda _module, _inputs, tokens: setattr(self, "_features", tokens[:, -1])
            )


def _images(config: Any, preprocessor: Any) -> dict[str, tuple[str, str]]:
    """For each image that the policy was trained with, its keys in the dataset and in the policy."""
    renames = [getattr(step, "rename_map", {}) for step in preprocessor.steps]
    source = {new: old for rename in renames for old, new in rename.items() if new in config.image_features}
    seen = {*source, *(key for step in loading.normalizers(preprocessor) for key in step.stats)}
    # A fine-tuned policy keeps the slots of the one that it came from, filled or not.
    return {
        key: (source.get(key, key), key)
        for key in config.image_features
        if ".empty_camera_" not in key and (key in seen or not source)
    }


def _size(config: Any, dataset: Info | None, keys: tuple[str, str]) -> tuple[int, int]:
    """The dataset's if known, since a fine-tuned policy's config keeps the size of the one it came from."""
    recorded = dataset.features.get(keys[0]) if dataset else None
    _, height, width = config.image_features[keys[1]].shape
    return (recorded and recorded.colour_size) or (height, width)


def _noise(config: Any, policy: Any, seed: int) -> torch.Tensor | None:
    """One draw for all robots and calls, so that a plan depends on the robot's own view alone."""
    if "noise" not in inspect.signature(policy.predict_action_chunk).parameters:
        return None
    if config.type in ("smolvla", "pi0", "pi05"):
        shape = (config.chunk_size, config.max_action_dim)
    elif config.type == "diffusion":
        shape = (config.horizon, config.action_feature.shape[0])
    else:  # each has a shape of its own
        return None
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))
