"""Residual learning: any task, changed so that its policy only corrects a frozen base policy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.policy_file import BaseInfo, anonymous
from footwork.formats.settings import Settings
from footwork.formats.vla.base import Base, BaseFailure, BaseFile, View, ask, targets_at
from footwork.tasks import observations
from footwork.tasks.controller import Actions, Memory, Observation, Sensors
from footwork.tasks.end_effector import Kinematics
from footwork.tasks.recipe import OFTEN, Recipe
from footwork.tasks.task import Privileged, Task
from footwork.tasks.vision.cameras import render
from footwork.tasks.world import World

OFF_POLICY = {
    "gamma": 0.9,
    "horizon": 1,
    "batch": 512,
    "replay_ratio": 20.0,
    "tau": 0.05,
    "critic_hidden_sizes": (192, 128),
}
"""Hyperparameters of SAC and TD3 for short episodes at about 10 Hz, whose steps are expensive."""
TD3 = OFF_POLICY | {"max_std": 0.4, "noise_correlation": 0.8, "saturation_penalty": 0.003, "policy_delay": 1}
_ZERO_INIT = {"network.zero_init": True}
_CRITIC_FIRST = _ZERO_INIT | {"n_step": 4, "warmup": 70, "critic_warmup": 400, "buffer_size": 300_000}
_SAC = OFF_POLICY | _CRITIC_FIRST | {"initial_std": 0.3, "target_std": 0.2}
_PPO = _ZERO_INIT | {"gamma": 0.9, "minibatch": 512, "learning_rate": 1e-3}

RECIPES = {
    "td3": Recipe(300_000, 128, TD3 | _CRITIC_FIRST, checkpoint_steps=OFTEN),
    "sac": Recipe(300_000, 128, _SAC, checkpoint_steps=OFTEN),
    "ppo": Recipe(1_000_000, 256, _PPO, checkpoint_steps=OFTEN),
}
"""How a residual is trained, by learner, unless the task has its own in `recipes.residual`."""

_DECLARATIONS = {
    "cameras": "cameras={NAME: Mount(...)}",
    "instructions": "instructions=Instructions(...)",
    "expert": "expert=FUNCTION, which gives joint targets,",
}


class ResidualSettings(Settings):
    """What a residual policy observes, and how far it may move from its base policy."""

    bound: float = Field(default=0.3, gt=0, le=1)
    """The most that the residual adds to a joint's target, as a fraction of that joint's action scale."""
    sees: Literal["objects", "features"] = "objects"
    """Beside the joints and the base's action: the poses of the task's objects (its own observations, if it
    declares none), or the base's visual features."""
    follow_steps: int = Field(default=4, ge=1, le=1000)
    """Control steps for which an action chunk is followed, before the base policy is queried again."""


@dataclass(frozen=True)
class ActionChunking:
    """A base policy that is queried when its action chunk runs out, and gives one row of it each step."""

    base: Base
    task: Task
    info: BaseInfo
    with_features: bool

    @property
    def descriptions(self) -> dict[str, str]:
        """The policy file's descriptions of the inputs that it gives."""
        return {
            "base_action": "The base policy's joint targets for this step, in radians",
            "base_features": "The features that came with the base policy's latest chunk",
        }

    def __call__(self, world: World, sensors: Sensors) -> dict[str, Tensor]:
        chunks = world.buffer("base_chunk", self.info.follow_steps, len(world.robot.joints))
        ends = world.buffer("base_chunk_end", episodic=True)
        due = (world.episode_steps >= ends).nonzero()[:, 0]
        if len(due):
            self._query(world, sensors, due, chunks)
            ends[due] = world.episode_steps[due] + self.info.follow_steps
        rows = (self.info.follow_steps + world.episode_steps - ends).long()
        inputs = {"base_action": chunks[torch.arange(world.num_envs, device=world.device), rows]}
        if self.with_features:
            inputs["base_features"] = world.buffers["base_features"].clone()
        return inputs

    def _query(self, world: World, sensors: Sensors, ids: Tensor, chunks: Tensor) -> None:
        assert self.task.instructions
        images = render(world, self.task.cameras, self.base.cameras, ids)
        instructions = self.task.instructions.now(world, ids)
        plan = ask(self.base, View(images, sensors.joint_pos[ids].numpy(force=True), instructions))
        times_s = world.control_dt * np.arange(self.info.follow_steps)
        chunks[ids] = world.tensor(targets_at(plan.action_chunk, self.base.step_s, times_s))
        if self.with_features:
            if plan.features is None:
                raise BaseFailure(f"{self.base.name} gives no features; use --residual.sees objects")
            features = world.tensor(plan.features)
            world.buffer("base_features", features.shape[1])[ids] = features


def require(task: Task, purpose: str, *fields: str) -> None:
    """Refuse a task that lacks any of these fields, of `cameras`, `instructions` and `expert`."""
    if missing := [name for name in fields if not getattr(task, name)]:
        additions = " and ".join(_DECLARATIONS[name] for name in missing)
        raise UserError(
            f"{task.name} has no {' or '.join(missing)} for {purpose}; add {additions} to its Task"
        )


def target_error() -> Observation:
    """An actor's term: each joint's target minus its position, which a servo's torque follows."""
    return Observation(lambda sensors, memory: memory.target - sensors.joint_pos)


def with_base(
    task: Task, base: Base, settings: ResidualSettings, opened_with: Mapping[str, Any] = {}
) -> Task:
    """The task in which the policy is a residual on `base`, which alone gets the instruction."""
    require(task, "a base policy", *(["cameras"] if base.cameras else []), "instructions")
    if missing := [name for name in base.cameras if name not in task.cameras]:
        raise UserError(
            f"{base.name} needs the camera {missing[0]!r}; {task.name} has {', '.join(task.cameras)}"
        )
    if isinstance(base, BaseFile) and list(base.info.joint_names) != task.robot.joint_names:
        raise UserError(f"{base.name} is for {base.info.robot}'s joints; use a base for {task.robot.name}")
    if task.objects is None and "object_seen" in task.sensors:
        from footwork.retired.arm import with_declarations

        task = with_declarations(task)
    info = BaseInfo(
        name=anonymous(base.name),
        sha256=base.sha256 if isinstance(base, BaseFile) else None,
        follow_steps=settings.follow_steps,
        bound=(settings.bound * task.robot.action_scale).round(9).tolist(),
        settings=dict(opened_with),
    )

    def steps_left(world: World) -> Tensor:
        return (world.buffer("base_chunk_end", episodic=True) - world.episode_steps)[:, None]

    tracker = task.objects.sensors if task.objects else {}
    return replace(
        task,
        actor=_actor_terms(task, settings.sees),
        critic={**task.critic, "chunk_steps_left": Privileged(steps_left)},
        filter=None if task.objects or settings.sees == "features" else task.filter,
        sensors={**task.sensors, **{name: x for name, x in tracker.items() if name not in task.sensors}},
        actions=Actions(relative=True, scale=settings.bound, origin="base_action"),
        base_policy=ActionChunking(base, task, info, settings.sees == "features"),
    )


def _actor_terms(task: Task, sees: str) -> dict[str, Observation]:
    terms = {"joint_pos": observations.joint_pos(task.robot), "base_pull": target_error()}
    arm = Kinematics(task.robot, task.end_effector) if task.end_effector else None
    if arm:

        def intent(sensors: Sensors, _: Memory) -> Tensor:
            """Where the base's action would take the end effector."""
            goal = arm.end_effector(sensors.others["base_action"]).pos
            return arm.end_effector(sensors.joint_pos).offset_to(goal[:, None])[:, 0]

        terms["base_intent"] = Observation(intent)
    terms["last_action"] = observations.last_action(task.robot)
    if sees == "features":
        return terms | {"features": observations.reading("base_features")}
    if task.objects:
        return terms | {"objects": task.objects.observation(arm)}
    return terms | {f"task_{name}": term for name, term in task.actor.items()}
