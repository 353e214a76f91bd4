"""Exporting a policy for a Gymnasium or Isaac Lab environment."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from footwork.formats.external_policy import OUTPUTS, ExternalInfo, ExternalPolicyFile
from footwork.formats.policy_file import BaseInfo, Training
from footwork.policies.networks.actor import Deployable
from footwork.sim2real.export.graph import TOLERANCE, ExportMismatch, to_onnx, with_metadata
from footwork.tasks.adapters.external import ExternalEnvironment
from footwork.tasks.adapters.residual import in_unit_range
from footwork.version import VERSION

CHECKED_STEPS = 1100
"""Past the end of the usual episode of 1,000."""
SHORT_CHECK = 100
"""For an actor with no memory, whose graph is the same at every step."""


class Scaled(nn.Module):
    """The actor, with its actions brought to the environment's bounds."""

    def __init__(self, actor: Deployable, env: ExternalEnvironment) -> None:
        super().__init__()
        self.actor = actor
        self.low, self.high = (torch.tensor(x).float().flatten() for x in (env.actions.low, env.actions.high))

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scaled action and the next state."""
        action, memory = self.actor(observation, state[:, 1:])
        return self.low + (action.clamp(-1, 1) + 1) / 2 * (self.high - self.low), self._next(state, memory)

    def _next(self, state: Tensor, memory: Tensor) -> Tensor:
        begun = torch.ones_like(state[:, :1])
        return torch.cat([begun, memory], 1) if self.actor.memory_size else begun


class Corrected(Scaled):
    """A residual's actor, whose action is added to the base policy's."""

    def __init__(self, actor: Deployable, env: ExternalEnvironment, base: BaseInfo) -> None:
        super().__init__(actor, env)
        self.bound = torch.tensor(base.bound)

    def forward(self, observation: Tensor, state: Tensor, base_action: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """Return the corrected action and the next state."""
        seen = torch.cat([observation, in_unit_range(base_action, self.low, self.high)], 1)
        action, memory = self.actor(seen, state[:, 1:])
        corrected = self._clipped(self._clipped(base_action) + self.bound * action.clamp(-1, 1))
        return corrected, self._next(state, memory)

    def _clipped(self, action: Tensor) -> Tensor:
        return torch.minimum(torch.maximum(action, self.low), self.high)


def export(
    env: ExternalEnvironment,
    actor: Deployable,
    training: Training,
    steps: int = CHECKED_STEPS,
    base: BaseInfo | None = None,
) -> bytes:
    """Return the contents of the policy file, once it has agreed with the live actor in `env`.

    A residual on `base` is compared on random actions of that, which need not be at hand.
    """
    live = Corrected(actor, env, base) if base else Scaled(actor, env)
    state, generator = torch.zeros(env.num_envs, 1 + actor.memory_size), torch.Generator().manual_seed(0)

    def base_inputs() -> dict[str, Tensor]:
        fraction = torch.rand(env.num_envs, len(live.low), generator=generator)
        return {"base_action": live.low + fraction * (live.high - live.low)} if base else {}

    inputs = {"observation": env.observations.actor, "state": state} | base_inputs()
    graph = to_onnx(copy.deepcopy(live).eval(), inputs, OUTPUTS)
    info = ExternalInfo(task=env.name, training=training.model_copy(update={"version": VERSION}))
    if base:
        described = info.inputs | {
            "base_action": "The base policy's action, flat, in the environment's units"
        }
        info = info.model_copy(update={"base": base, "requires": ("base",), "inputs": described})
    contents = with_metadata(graph, info)
    policy = ExternalPolicyFile(contents)
    for step in range(steps):
        given = base_inputs()
        with torch.no_grad():
            action, state = live(env.observations.actor, state, **given)
        from_file = policy(env.observations.actor.numpy(), *(x.numpy() for x in given.values()))
        error = np.abs(from_file - action.numpy())
        error /= (live.high - live.low).numpy()
        if not error.max() <= TOLERANCE:
            raise ExportMismatch(
                f"nothing was exported: at step {step} the file's action is {error.max():.2g} of its range "
                "from the live policy's; use another checkpoint"
            )
        result = env.drive(action.numpy())
        ended = (result.terminated | result.truncated).nonzero()[:, 0].tolist()
        policy.reset(ended)
        state[ended] = 0.0
    return contents
