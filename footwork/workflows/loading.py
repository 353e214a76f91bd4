"""Loading the policy file that a user means, and rebuilding the task to run it on."""

import logging
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import torch

from footwork import renaming, robots
from footwork.errors import UserError, without_secrets
from footwork.formats.dataset.units import Arm
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import (
    Chain,
    GraphFile,
    PolicyFile,
    PolicyInfo,
    Training,
    kind_of,
    open_graph,
)
from footwork.formats.settings import Settings, overrides
from footwork.formats.vla.base import Base, BaseFile
from footwork.policies.bases import BaseSettings, base_of, open_base
from footwork.policies.bases.external import ExternalBase, attach_base
from footwork.policies.bases.networks import named
from footwork.policies.bases.opening import is_foreign
from footwork.tasks import registry
from footwork.tasks.entry import load
from footwork.tasks.residual import ResidualSettings, with_base, with_instruction
from footwork.tasks.settings import TaskSettings
from footwork.tasks.task import Task
from footwork.workflows.training import deprecated_g1
from footwork.workflows.training.folder import robot_beside
from footwork.workflows.training.paths import with_folders

log = logging.getLogger(__name__)


def load_policy(source: Path | str) -> GraphFile | ExternalPolicyFile:
    """Open a policy file of any kind, given as a path, a run's folder, or a task with a shipped policy."""
    path = find_policy(source)
    kinds: dict[str, Callable[[Path], GraphFile | ExternalPolicyFile]]
    kinds = {"robot": PolicyFile, "base": BaseFile, "external": ExternalPolicyFile}
    return kinds[kind_of(open_graph(path)[1])](path)


def open_policy(source: Path | str) -> PolicyFile:
    """Open a robot's policy file, and refuse any other kind."""
    return PolicyFile(find_policy(source))


def open_file(source: Path | str) -> GraphFile:
    """Open a robot's policy file or a base file, and refuse that of an external environment."""
    file = load_policy(source)
    return file if isinstance(file, GraphFile) else open_policy(source)  # which says why it refuses


class BaseAlone(GraphFile):
    """A base policy that is no file of footwork's, where a base file is expected. Its task describes it."""

    def __init__(
        self, source: Any, task: str | Task, robot: Path | str | None, settings: Mapping[str, Any] | None
    ) -> None:
        from footwork.sim2real.export.robot import describe

        self.source, self.inputs = named(source), {}
        self.name = without_secrets(self.source)
        self.settings = overrides.apply(BaseSettings(), settings or {}, "base_settings.{}".format)
        located = None if robot is None else robots.located(robot)
        made = task if isinstance(task, Task) else make_task(registry.named(task), None, located)
        is_imported = located not in (None, *robots.ROBOTS)
        self.info = describe(made, Training(task_settings={}, imported_robot=is_imported or None), [])


def load_any(
    source: Any,
    task: str | Task | None,
    robot: Path | str | None = None,
    base_settings: Mapping[str, Any] | None = None,
) -> GraphFile | ExternalPolicyFile | ExternalBase:
    """Open a policy file or, for a task that is named, a base policy of any kind."""
    if not is_foreign(source) or (task is None and named(source).lower().endswith(".onnx")):
        return load_policy(source)  # which says what a plain ONNX file lacks
    if task is None:
        raise UserError("this policy does not say which task it is for; give --task")
    if isinstance(task, str) and registry.is_external(task):
        return ExternalBase(source)
    return BaseAlone(source, task, robot, base_settings)


def open_for_robot(
    source: Any, task: str | Task | None, robot: Path | str | None, base_settings: Mapping[str, Any] | None
) -> GraphFile:
    """`load_any`, for a robot's task."""
    if isinstance(file := load_any(source, task, robot, base_settings), ExternalBase):
        raise UserError(f"{task} is another library's, and has no robot; use `footwork eval`")
    return file if isinstance(file, GraphFile) else open_policy(source)  # which says why it refuses


def open_for_external(source: Any, task: str, base: Any = None) -> ExternalPolicyFile | ExternalBase:
    """`load_any`, for an external environment. A residual gets its base, or this one."""
    policy = load_any(source, task)
    if isinstance(policy, GraphFile):
        raise UserError(f"{policy.name} is for a robot; give a policy for {task}")
    return attach_base(policy, base) if isinstance(policy, ExternalPolicyFile) else policy


def robot_of(policy: GraphFile, robot: Path | str | None = None) -> str | None:
    """Find the robot that is named, or else the one that was trained. None if the task makes its own."""
    if robot is not None:
        return robots.located(robot)
    if not policy.info.training.imported_robot:
        return robots.find(policy.info.robot, policy.info.variant)
    if copy := robot_beside(Path(policy.name)):
        return str(copy)
    raise UserError(
        f"{policy.name} is for the imported robot {policy.info.robot}; give its folder as --robot"
    )


def task_settings(policy: GraphFile, task: str | None = None, robot: Path | str | None = None) -> Settings:
    """Return the task settings that the policy was trained with or, given a task's name, its defaults.

    A task that is code has to be named in any case, so naming it keeps the settings of the training.
    """
    info, training = policy.info, policy.info.training
    name = info.task if task is None else registry.named(task)
    if training.stack:
        registry.check_named(name)
        defaults = registry.default_settings(name, _robot_on(policy, name, robot))
        ranges, keys = {f"commands.{x.name}": x.range for x in info.commands}, overrides.flatten(defaults)
        return overrides.apply(
            defaults, {key: x for key, x in ranges.items() if key in keys and task is None}
        )
    if task is not None and (name != info.task or ":" not in name):
        return registry.default_settings(name, _robot_on(policy, name, robot))
    registry.check_named(name)
    if name not in registry.names() or (training.version and training.task_settings is None):
        raise UserError(
            f"{policy.name} was trained on {info.task!r}, which is not a built-in task; "
            "name one with --task, or pass the task object as `task` in Python"
        )
    try:
        usual = registry.entry(name).settings
        stored = overrides.restore(usual, with_folders(policy, usual))
    except UserError as error:
        raise UserError(
            f"{policy.name} has task settings that this footwork cannot use ({error}); "
            f"add --task {info.task} for the default ones"
        ) from error
    return overrides.apply(stored, _default_weights(policy, robot))


def _default_weights(policy: GraphFile, robot: Path | str | None) -> dict[str, Any]:
    """A built-in task's own reward weights, less those that the user set for the training.

    Older files store weights that their learner's recipe chose, with which returns would not compare.
    None that plays clips does, and its weights belong with its observations, so it keeps them.
    """
    task, command = policy.info.task, policy.info.training.command
    if not command or policy.info.clips or task not in registry.TASKS | registry.FOR_ANY_ROBOT:
        return {}
    defaults = registry.default_settings(task, _robot_on(policy, task, robot))
    flags = re.findall(r"--env\.([\w.-]+)", command)
    chosen = {renaming.current_key(defaults, key.replace("-", "_")) for key in flags}
    return {
        k: x for k, x in overrides.flatten(defaults).items() if k.startswith("rewards.") and k not in chosen
    }


def task_for(
    policy: GraphFile,
    task: str | Task | None,
    changes: Mapping[str, Any] | None,
    seed: int,
    base: Base | Path | str | None = None,
    robot: Path | str | None = None,
    model: Path | str | None = None,
    base_settings: Mapping[str, Any] | None = None,
) -> Task:
    """Build the task to run a policy on: its own or `task`, with `changes`, its base policy and `model`."""
    changes = dict(changes or {})
    settings = None if isinstance(task, Task) else task_settings(policy, task, robot)
    said = None if hasattr(settings, "instruction") else changes.pop("instruction", None)
    if not isinstance(task, Task):
        assert settings is not None
        settings = overrides.apply(settings, changes, "env.{}".format)
        if isinstance(settings, TaskSettings):
            changed = [renaming.current_key(settings, key) for key in overrides.flatten(changes)]
            settings = settings.from_policy_file(policy.info, changed, policy.name)
        name = policy.info.task if task is None else registry.name_of(task)
        task = make_task(name, settings, _robot_on(policy, name, robot), seed)
    elif changes or robot:
        raise UserError("a task object has no settings to change; leave out `env` and `robot`")
    elif robots.find(policy.info.robot, policy.info.variant) == deprecated_g1.KEY:
        task = deprecated_g1.put_into(task)
    if policy.info.training.stack:
        task = _driven_as(policy.info, task)
    if model is not None:
        from footwork.sim2real.mujoco_robot import on_model  # SciPy takes half a second to import

        task = on_model(task, Path(model))
    if said is not None:
        task = _always_saying(task, said)
        if isinstance(policy, PolicyFile) and not policy.info.base:
            raise UserError(f"{policy.name} has no base policy to read an instruction; leave it out")
    return task if task.base_policy else with_its_base(task, policy, base, base_settings)


def _always_saying(task: Task, text: Any) -> Task:
    """Give an instruction to a task that has no setting for one, and so cannot tell what it asks for."""
    if not (isinstance(text, str) and text.strip()):
        raise UserError(f"an instruction must be some words, not {text!r}")
    told = with_instruction(task, lambda: text)
    if task.commands:
        log.warning("%s still judges by its own commands, whatever the instruction asks for", task.name)
    return told


def _driven_as(info: PolicyInfo, task: Task) -> Task:
    """Give a task the gains, default pose and control period of a policy from another stack."""
    if list(info.joint_names) != task.robot.joint_names or isinstance(task.scene, mujoco.MjModel):
        return task  # whatever runs the policy says what does not fit
    scene, decimation = task.scene, math.ceil(info.control_dt / task.model.opt.timestep - 1e-6)

    def at_its_rate(spec: mujoco.MjSpec) -> None:
        scene(spec)
        spec.option.timestep = info.control_dt / decimation

    joints = {
        name: replace(task.robot.joints[name], kp=kp, kd=kd, default_pos=pos)
        for name, kp, kd, pos in zip(info.joint_names, info.kp, info.kd, info.default_joint_pos)
    }
    return replace(task, robot=replace(task.robot, joints=joints), scene=at_its_rate, decimation=decimation)


def _robot_on(policy: GraphFile, task: str, robot: Path | str | None) -> str | None:
    """Another task keeps its own robot, unless the policy's is an imported one or a variant of that."""
    entry, info = registry.entry(task), policy.info
    follows = task == info.task or info.training.imported_robot or (entry.needs_robot and not entry.robot)
    if robot or (follows and entry.takes_robot):
        return robot_of(policy, robot)
    if info.training.imported_robot or (entry.needs_robot and entry.robot != info.robot):
        return None
    key = robot_of(policy)
    return None if key == info.robot else key


def make_task(name: str, settings: Settings | None, robot: str | None, seed: int = 0) -> Task:
    """Build a task by its name. One that makes its own robot can still take a built-in variant of that."""
    entry = registry.entry(name)
    if robot in robots.ROBOTS and not entry.needs_robot and (wanted := robots.load(robot)).name != robot:
        task = registry.make(name, settings, seed=seed)
        if (task.robot.name, task.robot.variant) == (wanted.name, wanted.variant):
            return task
        if task.robot.name == wanted.name:
            with robots.standing_in(robot):  # a file runs again, since it may make its robot as it loads
                entry = load(registry.as_given(name), name) if ":" in name else entry
                task = replace(entry.build(None, settings or entry.settings, seed), name=name)
            if task.robot.mjcf == wanted.mjcf:
                return task
    return registry.make(name, settings, robot=robot, seed=seed)


def arm_of(robot: robots.Robot) -> Arm:
    """Describe a robot's joints for a base policy."""
    return Arm(robot.name, tuple(robot.joint_names), robot.joint_limits)


def chain_of(robot: robots.Robot) -> Chain:
    """Describe an arm's kinematics and its gripper for a base policy."""
    from footwork.tasks import tabletop

    arm = tabletop.Arm(robot)
    pos, out = arm.home.pos[0].double().numpy(), arm.z_sign * arm.home.axes[0, :, 2].double().numpy()
    data = mujoco.MjData(robot.model)
    data.qpos = robot.default_qpos
    mujoco.mj_kinematics(robot.model, data)
    link = data.body(robot.base).xmat.reshape(3, 3).T @ data.body(arm.link).xmat.reshape(3, 3)
    # Either finger may be the first. The sign is that of the link's own y axis, as on a Panda's hand.
    across = arm.across(arm.home)[0].double().numpy()
    across *= np.copysign(1 / np.linalg.norm(across), across @ link @ [0.1, 1, 0.01])
    linear, angular = np.split(
        arm.jacobian(torch.tensor(robot.default_joint_pos).float()[None])[0].numpy().T, 2, 1
    )
    return Chain(
        joints=tuple(arm.joints),
        twists=np.hstack([linear - np.cross(angular, pos), angular]).round(7).tolist(),
        home_joint_pos=robot.default_joint_pos[arm.joints].tolist(),
        home_pos=pos.round(7).tolist(),
        home_axes=np.column_stack([np.cross(across, out), across, out]).round(7).tolist(),
        gripper=arm.gripper_index,
        gripper_open_pos=arm.gripper.open_pos,
        gripper_closed_pos=arm.gripper.closed_pos,
    )


def base_for(
    robot: robots.Robot, source: Path | str, settings: BaseSettings, control_dt: float | None = None
) -> Base:
    """Open a base policy for a robot."""
    return open_base(
        source, arm_of(robot), settings, control_dt, chain_of(robot) if settings.needs_chain else None
    )


def on_base(task: Task, base: Base, residual: ResidualSettings, settings: BaseSettings) -> Task:
    """The task of a residual on a base, whose policy file tells how that was opened."""
    chain = chain_of(task.robot) if settings.needs_chain else None
    return with_base(task, base, residual, settings.for_policy_file(arm_of(task.robot)), chain)


def with_its_base(
    task: Task, policy: GraphFile, base: Base | Path | str | None, changes: Mapping[str, Any] | None = None
) -> Task:
    """Add to a task the base policy that a residual or a base file needs. `base` replaces the residual's."""
    if isinstance(policy, BaseFile) and base is None:
        return with_base(task, policy, ResidualSettings())
    if isinstance(policy, BaseAlone) and base is None:
        return with_base(
            task, base_for(task.robot, policy.source, policy.settings, task.control_dt), ResidualSettings()
        )
    trained = policy.info.base
    if trained is None and base is None:
        return task
    if trained is None:
        raise UserError(f"{policy.name} is not a residual, so it has no base; leave out --base")
    settings: dict[str, Any] = {
        "bound": round(max(trained.bound) / task.robot.action_scale.max(), 6),
        "sees": "features" if "base_features" in policy.inputs else "objects",
        "follow_steps": trained.follow_steps,
    }
    return with_base(task, base_of(policy, base, changes), overrides.apply(ResidualSettings(), settings))
