"""Whole episodes of a base policy whose head is being trained, on one task."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from footwork.formats.vla.base import BaseFile, View, ask
from footwork.policies.vla.flow import FlowHead
from footwork.tasks.vision.cameras import render
from footwork.workflows.vla.drivers import Driver, within_limits

VIEWS_AT_ONCE = 16
"""More would fall out of the processor's cache."""


class Student(NamedTuple):
    """A base file, whose encoders stay frozen, and its head in torch."""

    base: BaseFile
    head: FlowHead
    follow_steps: int

    def inputs(
        self, images: Mapping[str, np.ndarray], joint_pos: Tensor, instructions: Sequence[str]
    ) -> Tensor:
        """What the head gets of these views."""
        features = []
        for first in range(0, len(joint_pos), VIEWS_AT_ONCE):
            part = slice(first, first + VIEWS_AT_ONCE)
            view = View(
                {name: x[part] for name, x in images.items()}, joint_pos[part].numpy(), instructions[part]
            )
            features.append(torch.tensor(ask(self.base, view).features))
        return self.head.inputs(torch.cat(features), joint_pos)


class Episodes(NamedTuple):
    """One episode of each of N environments, as (T, N, ...) for T chunks."""

    inputs: Tensor
    privileged: Tensor
    """(T + 1, N, size): the critic's observations, and last those after the final chunk."""
    rewards: Tensor
    running: Tensor
    terminated: Tensor
    succeeded: Tensor
    """(N,)."""
    steps: int
    """The control steps of all environments together."""


@torch.no_grad()
def run_episodes(
    student: Student, driver: Driver, seed: int, act: Callable[[Tensor, Tensor], Tensor], is_taught: bool
) -> Episodes:
    """Let the student drive `driver`'s environments, by `act`: from its inputs and joints to its flow's end.

    With `is_taught`, the driver is a teacher that watches each step.
    """
    driver.reset(seed)
    env, rows, steps = driver.env, [], 0
    task, ids = env.task, torch.arange(env.num_envs, device=env.device)
    running, succeeded = (
        torch.ones(env.num_envs, dtype=torch.bool),
        torch.zeros(env.num_envs, dtype=torch.bool),
    )
    assert task.instructions
    while running.any():
        # A reading that is not finite ends its own episode, and must not stop the others.
        joint_pos = env.sensors.joint_pos.cpu().nan_to_num(0, 0, 0)
        images = render(env.world, task.cameras, student.base.cameras, ids)
        inputs = student.inputs(images, joint_pos, task.instructions.now(env.world, ids))
        rewards, terminated = torch.zeros(len(ids)), torch.zeros_like(running)
        rows.append((inputs, env.observations.critic.cpu().clone(), rewards, running.clone(), terminated))
        chunk = student.head.targets(act(inputs, joint_pos), joint_pos).to(env.device)
        for target in chunk.unbind(1)[: student.follow_steps]:
            if is_taught:
                driver.targets()
            step = driver.step(within_limits(env, target))
            rewards += step.reward.cpu() * running
            terminated |= step.terminated.cpu() & running
            steps += len(ids)
            if (ended := env.ended) is not None:
                ends = ended.ids.cpu()
                succeeded[ends] |= ended.succeeded.cpu().bool() & running[ends]
                running[ends] = False
            if not running.any():
                break
    inputs, privileged, *others = (torch.stack(x) for x in zip(*rows))
    privileged = torch.cat([privileged, env.observations.critic.cpu()[None]]).nan_to_num(0, 0, 0)
    return Episodes(inputs, privileged, *others, succeeded, steps)  # type: ignore[call-arg, arg-type]
