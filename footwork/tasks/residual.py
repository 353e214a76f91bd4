"""Residual learning: any task, changed so that its policy only corrects a frozen base policy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from footwork.errors import UserError
from footwork.formats.policy_file import FOLLOW_STEPS, BaseInfo, Chain, PolicyInfo, anonymous
from footwork.formats.settings import Settings
from footwork.formats.vla.base import Base, BaseFailure, BaseFile, View, ask, followed, needs_of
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
    follow_steps: int | None = Field(default=None, ge=1, le=1000)
    """Control steps for which an action chunk is followed, before the base policy is queried again.
    By default what the base's file says, or else 4."""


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
            ends[due] = (world.episode_steps[due] + self._query(world, sensors, due, chunks)).float()
        rows = (self.info.follow_steps + world.episode_steps - ends).long()
        inputs = {"base_action": chunks[torch.arange(world.num_envs, device=world.device), rows]}
        if self.with_features:
            inputs["base_features"] = world.buffers["base_features"].clone()
        return inputs

    def try_instruction(self, world: World, sensors: Sensors, text: str) -> None:
        """Raise `UserError` if the base cannot take an instruction. The episodes are left as they are."""
        view = self._view(world, sensors, torch.arange(1, device=world.device))
        told = view._replace(instructions=[text])
        ask(self.base, told.with_more(view.readings, view.state, view.joint_target))

    def _view(self, world: World, sensors: Sensors, ids: Tensor) -> View:
        needs, said = needs_of(self.base), self.task.instructions
        offered = sensors.inputs() if needs.readings else {"joint_pos": sensors.joint_pos}
        # A reading that is not finite ends its own episode, and must not stop the others.
        readings = {name: x[ids].nan_to_num(0, 0, 0).numpy(force=True) for name, x in offered.items()}
        states = world.buffer("base_state", needs.state_size, episodic=True) if needs.state_size else None
        begun = (world.episode_steps[ids] > 0)[:, None].numpy(force=True)
        return View(
            render(world, self.task.cameras, self.base.cameras, ids),
            readings["joint_pos"],
            said.now(world, ids) if said else [""] * len(ids),
        ).with_more(
            readings,
            None if states is None else states[ids].numpy(force=True),
            np.where(begun, world.buffers["base_chunk"][ids, -1].numpy(force=True), readings["joint_pos"]),
        )

    def _query(self, world: World, sensors: Sensors, ids: Tensor, chunks: Tensor) -> int:
        """Put new targets at the end of these environments' `chunks`, and return how many."""
        plan = ask(self.base, view := self._view(world, sensors, ids))
        if view.state is not None:
            world.buffers["base_state"][ids] = world.tensor(view.state)
        rows = followed(plan.action_chunk, self.base.step_s, world.control_dt, self.info.follow_steps)
        chunks[ids, -rows.shape[1] :] = world.tensor(rows)
        if self.with_features:
            if plan.features is None:
                raise BaseFailure(f"{self.base.name} gives no features; use --residual.sees objects")
            features = world.tensor(plan.features)
            world.buffer("base_features", features.shape[1])[ids] = features
        return int(rows.shape[1])


def require(task: Task, purpose: str, *fields: str) -> None:
    """Refuse a task that lacks any of these fields, of `cameras`, `instructions` and `expert`."""
    if missing := [name for name in fields if not getattr(task, name)]:
        additions = " and ".join(_DECLARATIONS[name] for name in missing)
        raise UserError(
            f"{task.name} has no {' or '.join(missing)} for {purpose}; add {additions} to its Task"
        )


def base_cameras(task: Task) -> Mapping[str, tuple[int, int]]:
    """The height and width that a task's base policy takes from each camera, if there is one."""
    return task.base_policy.base.cameras if isinstance(task.base_policy, ActionChunking) else {}


def with_instruction(task: Task, said: Callable[[], str | None]) -> Task:
    """The task whose base policy is told what `said` returns, or with None the task's own instructions."""
    if (own := task.instructions) is None:
        raise UserError(f"{task.name} has no instructions; leave out --instruction")

    def now(world: World, ids: Tensor) -> list[str]:
        return own.now(world, ids) if (text := said()) is None else [text] * len(ids)

    task = replace(task, instructions=replace(own, now=now))
    if isinstance(chunking := task.base_policy, ActionChunking):
        return replace(task, base_policy=replace(chunking, task=task))
    return task


def with_tracker(task: Task) -> Task:
    """The task with the tracker's readings of any objects that it declares, which a base may want."""
    tracker = task.objects.sensors if task.objects else {}
    missing = {name: x for name, x in tracker.items() if name not in task.sensors}
    return replace(task, sensors={**task.sensors, **missing}) if missing else task


def with_base(
    task: Task,
    base: Base,
    settings: ResidualSettings,
    opened_with: Mapping[str, Any] = {},
    chain: Chain | None = None,
) -> Task:
    """The task in which the policy is a residual on `base`, which alone gets the instruction."""
    needs = needs_of(base)
    require(task, "a base policy", *["cameras"] * bool(base.cameras), *["instructions"] * needs.instruction)
    if missing := [name for name in base.cameras if name not in task.cameras]:
        raise UserError(
            f"{base.name} needs the camera {missing[0]!r}; {task.name} has {', '.join(task.cameras)}"
        )
    follow_steps = settings.follow_steps
    if isinstance(own := getattr(base, "info", None), PolicyInfo):
        _check_fit(base, own, task)
        follow_steps = follow_steps or own.follow_steps
    if task.objects is None and "object_seen" in task.sensors:
        from footwork.retired.arm import with_declarations

        task = with_declarations(task)
    info = BaseInfo(
        name=anonymous(base.name),
        sha256=getattr(base, "sha256", None),
        follow_steps=follow_steps or FOLLOW_STEPS,
        bound=(settings.bound * task.robot.action_scale).round(9).tolist(),
        settings=dict(opened_with),
        chain=chain,
    )

    def steps_left(world: World) -> Tensor:
        return (world.buffer("base_chunk_end", episodic=True) - world.episode_steps)[:, None]

    terms = _actor_terms(task, settings.sees)
    if "command" in needs.readings and task.commands:  # which also makes the runtime ask for one
        terms["command"] = Observation(lambda sensors, _: sensors.command)
    return replace(
        task,
        actor=terms,
        critic={**task.critic, "chunk_steps_left": Privileged(steps_left)},
        filter=None if task.objects or settings.sees == "features" else task.filter,
        sensors=with_tracker(task).sensors,
        actions=Actions(relative=True, scale=settings.bound, origin="base_action"),
        base_policy=ActionChunking(base, task, info, settings.sees == "features"),
    )


def _check_fit(base: Base, info: PolicyInfo, task: Task) -> None:
    robot = task.robot
    if list(info.joint_names) != robot.joint_names:
        raise UserError(f"{base.name} is for {info.robot}'s joints; use a base for {robot.name}")
    if isinstance(base, BaseFile):
        return
    commands, objects = [x.name for x in info.commands], task.objects.names if task.objects else info.objects
    faults = {
        f"it runs every {info.control_dt} s": not np.isclose(info.control_dt, task.control_dt),
        "it has other gains": not np.allclose([info.kp, info.kd], [robot.kp, robot.kd]),
        f"it needs the commands {', '.join(commands)}": commands and commands != list(task.command_ranges),
        f"it needs the objects {', '.join(info.objects)}": len(info.objects) not in (0, len(objects)),
    }
    if fault := next((text for text, holds in faults.items() if holds), None):
        raise UserError(f"{base.name} cannot be a base on {task.name}: {fault}; use the task of its training")


def _actor_terms(task: Task, sees: str) -> dict[str, Observation]:
    terms = {
        "joint_pos": observations.joint_pos(task.robot),
        "base_pull": observations.target_lead(task.robot),
    }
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
