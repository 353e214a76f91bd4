"""PPO from pixels: the actor sees images, and the critic keeps its privileged observations."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Generator, Tensor

from footwork.errors import UserError
from footwork.formats.settings import overrides
from footwork.policies.algorithms.base import Discount, GpuPreset, State, load_into, tensors_of
from footwork.policies.algorithms.guided import GuidedPPO, GuidedPPOSettings
from footwork.policies.algorithms.ppo import NOMINAL_STD, PPO, Batch, Extras, PPOSettings
from footwork.policies.networks.actor import Actor
from footwork.policies.networks.backward import Backward, Gradients, autograd
from footwork.policies.networks.images import DESCRIPTOR_SIZE, Found
from footwork.policies.networks.keypoint_losses import keypoint_losses
from footwork.policies.networks.pixel_actor import EncoderSettings, PixelActor
from footwork.policies.networks.symmetry import Layout
from footwork.tasks.interface import Cameras, Environment, Spaces

SHARD_STEPS = 64
"""The fewest steps in a shard. With images, these are work enough for a thread."""


class PixelPPOSettings(PPOSettings):
    """The hyperparameters of PPO from pixels."""

    encoder: EncoderSettings = EncoderSettings()
    """The actor's image encoder."""
    momentum: Discount = 0.9
    """The optimizer's momentum. Minibatches of images are small, and their gradients noisy."""
    keypoint_weight: NonNegativeFloat = 1.0
    """The weight of the auxiliary loss that puts keypoints on the task's objects and its end effector."""
    state_weight: NonNegativeFloat = 3.0
    """The weight of the auxiliary loss that estimates the critic's observation from what the actor sees."""


class PixelPPO(PPO):
    """PPO whose actor sees cameras. Auxiliary losses from the simulator's truth teach its encoder."""

    Settings = PixelPPOSettings
    settings: PixelPPOSettings
    actor: PixelActor
    gpu_preset = GpuPreset(
        PPO.gpu_preset.settings
        | {"horizon": 16, "minibatch": 2048, "encoder": {"image_size": 64, "channels": 32, "keypoints": 8}},
        envs=1024,
        steps=20_000_000,
    )

    def __init__(self, env: Environment, settings: PixelPPOSettings, *, cameras: Cameras, **run: Any) -> None:
        self.cameras = cameras
        # An image has no mirror.
        super().__init__(env, settings.model_copy(update={"symmetry": False}), **run)

    def _new_actor(self) -> Actor:
        names, landmarks = self.cameras.names, self.cameras.landmarks
        return _actor(self.settings, self.layout, names, landmarks, self.initializer)

    def _build(self) -> None:
        super()._build()
        self.optimizer.betas = self.settings.momentum, self.optimizer.betas[1]

    def state_dict(self) -> State:
        state = super().state_dict()
        state["actor"] |= {"cameras": list(self.actor.cameras), "landmarks": list(self.actor.landmarks)}
        return state

    def load_state_dict(self, state: State) -> None:
        self._check_sight(state.get("actor", {}), "the checkpoint")
        super().load_state_dict(state)

    @classmethod
    def restore_actor(cls, settings: Any, spaces: Spaces, state: State) -> Actor:
        names, landmarks = (state["actor"].get(key, ()) for key in ("cameras", "landmarks"))
        actor = _actor(settings, Layout.of(spaces, False), names, landmarks, Generator())
        load_into({"actor": tensors_of(actor)}, state)
        return actor.requires_grad_(False).eval()

    @torch.no_grad()
    def start_from(self, settings: Mapping[str, Any], actor: State, name: str) -> None:
        """Take the weights of the actor in another run's state, whose learner had these settings."""
        self._check_sight(actor, name, objects_too=False)
        now = overrides.flatten(self.settings.model_dump(mode="json"))
        for key, then in overrides.flatten(settings).items():
            if key.startswith(("network.", "encoder.")) and now.get(key) != then:
                flag = overrides.flag(f"learner.{key}")
                raise UserError(f"the weights of {name} need {flag} to stay {then}; leave that out")
        live = tensors_of(self.actor)
        if actor["estimator"]["head"]["bias"]["value"].shape != self.actor.estimator.head.bias.value.shape:
            del live["estimator"]  # the critic sees something else now
        load_into(live, actor)
        for weight in self.actor.mlp.head.parameters():  # the actor's gain follows initial_std
            weight.mul_(settings["initial_std"] / self.settings.initial_std)

    def _check_sight(self, actor: State, name: str, objects_too: bool = True) -> None:
        cameras, landmarks = (tuple(actor.get(key, ())) for key in ("cameras", "landmarks"))
        if cameras != self.cameras.names:
            raise UserError(f"{name} sees other cameras than this run; give --pixels {' '.join(cameras)}")
        now = self.cameras.landmarks
        if len(landmarks) != len(now) or (objects_too and landmarks != now):
            raise UserError(
                f"{name} has keypoints for {', '.join(landmarks) or 'nothing'}, but this task has "
                f"{', '.join(now) or 'none'}; use a task with the objects that it was trained on"
            )

    @property
    def _shard_steps(self) -> int:
        return SHARD_STEPS

    def _extra_storage(self) -> Extras:
        size, count = self.settings.encoder.image_size, len(self.cameras.landmarks)
        shape = (self.settings.horizon, self.env.num_envs, len(self.cameras.names))
        return super()._extra_storage() | {
            "rgb": self.zeros(*shape, size, size, 3, dtype=torch.uint8),
            "present": self.zeros(*shape, count),
            "place": self.zeros(*shape, count, 2),
            "descriptor": self.zeros(*shape, count, DESCRIPTOR_SIZE),
        }

    def _observe_extras(self) -> Extras:
        return super()._observe_extras() | self.cameras(self.settings.encoder.image_size)._asdict()

    def _actor_inputs(self, actor: Actor, normalized: Tensor, extras: Extras) -> Tensor:
        assert isinstance(actor, PixelActor)
        return actor.see(normalized, extras["rgb"])[0]

    def _through_actor(self, b: Batch, memory: Tensor, steps: int, extras: Extras) -> tuple[Tensor, Backward]:
        s, actor = self.settings, self.actor
        with torch.enable_grad():
            inputs, found = actor.see(b.actor_obs, extras["rgb"])
            mean = actor.unroll(inputs, memory, b.ended).flatten(0, 1)
            error = actor.estimator(inputs.flatten(0, 1)) - b.critic_obs.flatten(0, 1)
            losses = {"state_loss": (s.state_weight, error.square().mean(1).sum())}
            if actor.landmarks:
                truth = (extras[key].flatten(0, 2) for key in ("present", "place", "descriptor"))
                taught = Found(*(x[:, : len(actor.landmarks)] for x in found))
                terms = keypoint_losses(taught, actor.keypoints.grid, *truth).values()
                losses["keypoint_loss"] = s.keypoint_weight, len(mean) * torch.stack([*terms]).sum()
        for name, (_, loss) in losses.items():
            self._extra_losses[name].append(loss.detach())

        @torch.enable_grad()
        def backward(grad: Tensor) -> Gradients:
            auxiliary = sum(weight * loss for weight, loss in losses.values()) / steps
            return autograd((mean * grad).sum() + auxiliary, actor.parameters())

        return mean.detach(), backward


class GuidedPixelPPOSettings(GuidedPPOSettings, PixelPPOSettings):
    """The hyperparameters of PPO from pixels with a guide."""


class GuidedPixelPPO(GuidedPPO, PixelPPO):
    """PPO from pixels with a guide, which is the setting of Refined Policy Distillation."""

    Settings = GuidedPixelPPOSettings
    settings: GuidedPixelPPOSettings


def _actor(
    s: PixelPPOSettings,
    layout: Layout,
    cameras: Sequence[str],
    landmarks: Sequence[str],
    generator: Generator,
) -> PixelActor:
    gain = s.initial_std / NOMINAL_STD
    return PixelActor(layout, s.network, s.encoder, cameras, landmarks, generator, gain=gain)
