"""A task in which the policy only corrects a frozen base policy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.base_file import BaseFile
from footwork.formats.base_policy import Base, BaseFailure, View, ask, targets_at
from footwork.formats.policy_file import BaseInfo, anonymous
from footwork.formats.settings import Settings
from footwork.tasks import observations
from footwork.tasks.controller import Actions, Memory, Observation, Sensors
from footwork.tasks.manipulation import objects, table
from footwork.tasks.manipulation.arm import Arm
from footwork.tasks.task import Privileged, Task
from footwork.tasks.vision.cameras import photograph
from footwork.tasks.world import World


class ResidualSettings(Settings):
    bound: float = Field(default=0.3, gt=0, le=1)
    """The most that the residual adds to a joint's target, as a share of that joint's action range."""
    sees: Literal["objects", "features"] = "objects"
    """Beside the joints and the base's action: the poses of all objects, or the base's visual features."""
    follow_steps: int = Field(default=4, ge=1, le=1000)
    """Control steps for which a chunk is followed, before the base is asked again."""


@dataclass(frozen=True)
class Following:
    """Asks the base when a chunk has run out, and hands out that chunk's targets a step at a time."""

    base: Base
    task: Task
    info: BaseInfo
    with_features: bool

    @property
    def descriptions(self) -> dict[str, str]:
        return {
            "base_action": "The base policy's joint targets for this step, in radians",
            "base_features": "The features that came with the base policy's latest chunk",
        }

    def __call__(self, world: World, sensors: Sensors) -> dict[str, Tensor]:
        chunks = world.buffer("base_chunk", self.info.follow_steps, len(world.robot.joints))
        ends = world.buffer("base_chunk_end", episodic=True)
        due = (world.episode_steps >= ends).nonzero()[:, 0]
        if len(due):
            self._plan(world, sensors, due, chunks)
            ends[due] = world.episode_steps[due] + self.info.follow_steps
        rows = (self.info.follow_steps + world.episode_steps - ends).long()
        inputs = {"base_action": chunks[torch.arange(world.num_envs, device=world.device), rows]}
        return (
            inputs | {"base_features": world.buffers["base_features"].clone()}
            if self.with_features
            else inputs
        )

    def _plan(self, world: World, sensors: Sensors, ids: Tensor, chunks: Tensor) -> None:
        assert self.task.instructions
        images = photograph(world, self.task.cameras, self.base.cameras, ids)
        plan = ask(
            self.base,
            View(images, sensors.joint_pos[ids].numpy(force=True), self.task.instructions.now(world, ids)),
        )
        times_s = world.control_dt * np.arange(self.info.follow_steps)
        chunks[ids] = world.tensor(targets_at(plan.action_chunk, self.base.step_s, times_s))
        if self.with_features:
            if plan.features is None:
                raise BaseFailure(f"{self.base.name} gives no features; use --residual.sees objects")
            features = world.tensor(plan.features)
            world.buffer("base_features", features.shape[1])[ids] = features


def with_base(
    task: Task, base: Base, settings: ResidualSettings, opened_with: Mapping[str, Any] = {}
) -> Task:
    """Only the base hears the instruction: nothing that the actor sees says which object is meant."""
    if task.instructions is None:
        raise UserError(f"{task.name} has no instructions or cameras for a base policy; use so101-pick")
    if missing := [name for name in base.cameras if name not in task.cameras]:
        raise UserError(
            f"{base.name} needs the camera {missing[0]!r}; {task.name} has {', '.join(task.cameras)}"
        )
    arm, visual = Arm(task.robot), settings.sees == "features"
    info = BaseInfo(
        name=anonymous(base.name),
        sha256=base.sha256 if isinstance(base, BaseFile) else None,
        follow_steps=settings.follow_steps,
        bound=(settings.bound * task.robot.action_scale).round(9).tolist(),
        settings=dict(opened_with),
    )

    def intent(sensors: Sensors, _: Memory) -> Tensor:
        """Where the base's action would take the fingers."""
        return arm.hand(sensors.joint_pos).offset_to(arm.hand(sensors.others["base_action"]).pos[:, None])[
            :, 0
        ]

    def steps_left(world: World) -> Tensor:
        return (world.buffer("base_chunk_end", episodic=True) - world.episode_steps)[:, None]

    return replace(
        task,
        actor={
            "joint_pos": observations.joint_pos(task.robot),
            "base_pull": table.pull(),
            "base_intent": Observation(intent),
            "last_action": observations.last_action(task.robot),
            settings.sees: observations.reading("base_features")
            if visual
            else objects.object_terms(arm, marked=False),
        },
        critic={**task.critic, "chunk_steps_left": Privileged(steps_left)},
        actions=Actions(relative=True, scale=settings.bound, origin="base_action"),
        base_policy=Following(base, task, info, visual),
    )
