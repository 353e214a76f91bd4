"""Exporting a policy for a Gymnasium or Isaac Lab environment."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from footwork.formats.external_policy import OUTPUTS, ExternalInfo, ExternalPolicyFile
from footwork.formats.policy_file import Training
from footwork.policies.networks.actor import Deployable
from footwork.sim2real.export.graph import TOLERANCE, ExportMismatch, to_onnx, with_metadata
from footwork.tasks.adapters.external import ExternalEnvironment
from footwork.version import VERSION

CHECKED_STEPS = 1100
"""Past the end of the usual episode of 1,000."""


class Scaled(nn.Module):
    """The actor, with its actions brought to the environment's bounds."""

    def __init__(self, actor: Deployable, env: ExternalEnvironment) -> None:
        super().__init__()
        self.actor = actor
        self.low, self.high = (torch.tensor(x).float().flatten() for x in (env.actions.low, env.actions.high))

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scaled action and the next state."""
        action, memory = self.actor(observation, state[:, 1:])
        scaled = self.low + (action.clamp(-1, 1) + 1) / 2 * (self.high - self.low)
        begun = torch.ones_like(state[:, :1])
        return scaled, torch.cat([begun, memory], 1) if self.actor.memory_size else begun


def export(env: ExternalEnvironment, actor: Deployable, training: Training) -> bytes:
    """Return the contents of the policy file, once it has agreed with the live actor in `env`."""
    live, state = Scaled(actor, env), torch.zeros(env.num_envs, 1 + actor.memory_size)
    inputs = {"observation": env.observations.actor, "state": state}
    graph = to_onnx(copy.deepcopy(live).eval(), inputs, OUTPUTS)
    info = ExternalInfo(task=env.name, training=training.model_copy(update={"version": VERSION}))
    contents = with_metadata(graph, info)
    policy = ExternalPolicyFile(contents)
    for step in range(CHECKED_STEPS):
        with torch.no_grad():
            action, state = live(env.observations.actor, state)
        error = np.abs(policy(env.observations.actor.numpy()) - action.numpy())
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
