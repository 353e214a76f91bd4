"""Making the policy file of someone else's environment."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from footwork.formats.foreign_policy import OUTPUTS, ForeignInfo, ForeignPolicyFile
from footwork.formats.policy_file import Training
from footwork.policies.actor import Deployable
from footwork.sim2real.export import TOLERANCE, ExportMismatch, with_metadata
from footwork.sim2real.graph import to_onnx
from footwork.tasks.adapters.foreign import ForeignEnvironment
from footwork.version import VERSION

CHECKED_STEPS = 1100
"""Past the end of the usual episode of 1,000."""


class Scaled(nn.Module):
    """The actor, with its actions brought to the environment's bounds."""

    def __init__(self, actor: Deployable, env: ForeignEnvironment) -> None:
        super().__init__()
        self.actor = actor
        self.low, self.high = (torch.tensor(x).float().flatten() for x in (env.actions.low, env.actions.high))

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        action, memory = self.actor(observation, state[:, 1:])
        scaled = self.low + (action.clamp(-1, 1) + 1) / 2 * (self.high - self.low)
        begun = torch.ones_like(state[:, :1])
        return scaled, torch.cat([begun, memory], 1) if self.actor.memory_size else begun


def export(env: ForeignEnvironment, actor: Deployable, training: Training) -> bytes:
    """The contents of the file, once it has agreed with the live actor in `env`."""
    live, state = Scaled(actor, env), torch.zeros(env.num_envs, 1 + actor.memory_size)
    graph = to_onnx(
        copy.deepcopy(live).eval(), {"observation": env.observations.actor, "state": state}, OUTPUTS
    )
    info = ForeignInfo(task=env.name, training=training.model_copy(update={"version": VERSION}))
    contents = with_metadata(graph, info)
    policy = ForeignPolicyFile(contents)
    for step in range(CHECKED_STEPS):
        with torch.no_grad():
            action, state = live(env.observations.actor, state)
        error = (
            np.abs(policy(env.observations.actor.numpy()) - action.numpy()) / (live.high - live.low).numpy()
        )
        if not error.max() <= TOLERANCE:
            raise ExportMismatch(
                f"nothing was exported: at step {step} the file's action is {error.max():.2g} of its range "
                "from the live policy's; use another checkpoint"
            )
        env.drive(action.numpy())
        policy.reset(list(env.ended))
        state[list(env.ended)] = 0.0
    return contents
