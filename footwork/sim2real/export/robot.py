"""Exporting a robot's policy, with the metadata that the runtime needs."""

import copy
import dataclasses
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from footwork import compat
from footwork.errors import UserError, unknown
from footwork.formats.policy_file import NO_LIMIT, Camera, PolicyFile, PolicyInfo, Training
from footwork.formats.vla.base import IMAGE_PREFIX
from footwork.policies.networks.actor import Deployable
from footwork.sim2real.export.graph import (
    TOLERANCE,
    ExportMismatch,
    cameras_seen_by,
    leaves_torch,
    pack,
    trace,
    with_metadata,
)
from footwork.sim2real.export.signature import signature_of
from footwork.tasks import registry
from footwork.tasks.controller import Sensors
from footwork.tasks.env import Env
from footwork.tasks.pixels import readings_of
from footwork.tasks.scenario import scenario_name
from footwork.tasks.task import Reward, Task
from footwork.version import VERSION

LONGEST_CHECK = 3000
SHORT_CHECK = 40
"""Steps for a function of torch operations alone, whose graph is the same at every step."""
COMPARED_ENVS = 8
STEPS_AFTER_RESET = 20


def export(task: Task, actor: Deployable, training: Training, env: Env | None = None) -> bytes:
    """Return the verified policy file of an actor on the CPU. `env` is the task's `comparison_env`."""
    env = env or comparison_env(task, training.backend)
    sensors = Sensors.from_inputs(readings_of(env, cameras_seen_by(actor)))
    model = trace(task.controller, copy.deepcopy(actor), sensors)
    training = training.model_copy(update={"signature": signature_of(env).model_dump(mode="json")})
    contents = with_metadata(model, describe(task, training, [node.name for node in model.graph.input]))
    # A frozen branch can show at any step, and a clock of the task's own can come to anything.
    is_plain = task.clock is None and not leaves_torch(task.controller, actor, sensors)
    compare(PolicyFile(contents), env, actor, SHORT_CHECK if is_plain else LONGEST_CHECK)
    return contents


def comparison_env(task: Task, backend: str | None) -> Env:
    """Make the environment on the CPU in which a file is compared with the live policy."""
    # What only scores a policy has no bearing on the comparison, and would take half of its time.
    no_reward = {"none": Reward(0.0, lambda world: torch.zeros(world.num_envs))}
    bare = dataclasses.replace(task, rewards=no_reward, critic={}, metrics={})
    return Env(bare, COMPARED_ENVS, backend="mujoco" if backend == "mujoco" else "cpu", threads=1)


def describe(task: Task, training: Training, inputs: list[str]) -> PolicyInfo:
    """Return the metadata of a policy file with these inputs."""
    robot, limits = task.robot, task.robot.joint_limits
    randomization = {
        name: {"kind": type(x).__name__, **fields_as_json(x)} for name, x in task.randomizers.items()
    }
    described = {name: sensor.description for name, sensor in task.sensors.items()}
    described |= task.base_policy.descriptions if task.base_policy else {}
    described |= {IMAGE_PREFIX + name: f"The {name} camera: height, width, RGB" for name in task.cameras}
    floats = bool(robot.model.body(robot.base).dofnum[0] == 6)
    has_wheels = bool(robot.is_velocity.any())
    return PolicyInfo(
        requires=("base",) * bool(task.base_policy) + ("joint_modes",) * has_wheels,
        robot=robot.name,
        variant=robot.variant,
        task=task.name,
        control_dt=task.control_dt,
        joint_names=tuple(robot.joint_names),
        control_mode="servo" if robot.servo else "pd",
        joint_modes=tuple(joint.mode for joint in robot.joints.values()) if has_wheels else None,
        kp=robot.kp.tolist(),
        kd=robot.kd.tolist(),
        effort_limit=robot.effort_limit.clip(max=NO_LIMIT).tolist(),
        velocity_limit=robot.velocity_limit.clip(max=NO_LIMIT).tolist(),
        joint_limits=np.where(limits[:, :1] < limits[:, 1:], limits, [-NO_LIMIT, NO_LIMIT]).tolist(),
        default_joint_pos=robot.default_joint_pos.tolist(),
        tilt_limit=task.tilt_limit,
        duration=round(max(x.steps for x in task.clips) * task.control_dt, 9) if task.clips else None,
        clips=task.clips,
        imu_body=None if robot.imu_body == robot.base else robot.imu_body,
        commands=_commands(task) if "command" in inputs else (),
        balances=floats if task.balances is None else task.balances,
        starts_from=task.starts_from,
        scenario=scenario_name(task.scenario),
        objects=task.objects.names if task.objects and "object_pos" in inputs else (),
        inputs={name: text for name, text in described.items() if name in inputs},
        cameras=_cameras(task, inputs),
        base=task.base_policy.info if task.base_policy else None,
        training=training.model_copy(update={"version": VERSION, "randomization": randomization}),
    )


def check_metadata(task: Task, inputs: list[str]) -> None:
    """Refuse declarations that a policy file cannot carry, or that name what the task does not have."""
    for field, names in (("on_timeout", task.command_timeouts or {}), ("axes", task.command_axes)):
        if strays := [name for name in names if name not in task.command_ranges]:
            raise UserError(
                f"{task.name}: commands.{field} names {strays[0]!r}, which is no command; "
                f"use the names in commands.ranges: {', '.join(task.command_ranges)}"
            )
    if isinstance(task.scenario, str) and not registry.scenario(task.scenario):
        raise unknown("scenario", task.scenario, registry.scenarios())
    sites = [task.model.site(i).name for i in range(task.model.nsite)]
    if task.end_effector and task.end_effector not in sites:
        raise UserError(
            f"{task.name}: end_effector is {task.end_effector!r}, which is no site of the model; "
            f"give one of these, or add it: {', '.join(sites)}"
        )
    try:
        describe(task, Training(), inputs)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "declarations"
        raise UserError(f"{task.name}: a policy file cannot hold its {where}: {first['msg']}") from error


def _cameras(task: Task, inputs: list[str]) -> dict[str, Camera]:
    """Describe the task's cameras whose images are among a file's inputs; all, if those are not known yet."""
    return {
        name: Camera(body=x.body, pos=x.pos, quat=x.quat.tolist(), fovy_deg=x.fovy_deg)
        for name, x in task.cameras.items()
        if IMAGE_PREFIX + name in inputs or not inputs
    }


def _commands(task: Task) -> Any:
    timeouts, axes = task.command_timeouts, task.command_axes
    commands = [
        {"name": name, "range": bounds, "on_timeout": (timeouts or {}).get(name), "axis": axes.get(name)}
        for name, bounds in task.command_ranges.items()
    ]
    if timeouts is None:
        return compat.guess_declarations(
            {"commands": commands, "clips": task.clips, "tilt_limit": task.tilt_limit}
        )["commands"]
    return commands


@torch.inference_mode()
def compare(policy: PolicyFile, env: Env, actor: Deployable, steps: int = LONGEST_CHECK) -> None:
    """Let the live policy drive for an episode, or `steps` of it, and on; the file gets the same readings."""
    env.reset(seed=0)
    policy.reset()
    recurrent = torch.zeros(env.num_envs, actor.memory_size)
    length = min(env.task.episode_steps, steps)
    for step in range(length + STEPS_AFTER_RESET):
        target = policy(readings := readings_of(env, cameras_seen_by(actor)))
        images = (readings[IMAGE_PREFIX + camera] for camera in cameras_seen_by(actor))
        action, recurrent = actor(env.observations.actor, recurrent, *images)
        result = env.step(action)
        error = np.abs(target - env.joint_target.numpy())
        if not error.max() <= TOLERANCE:
            raise _mismatch(step, error, policy, action)
        ended = result.terminated | result.truncated
        if step == length // 2:  # one robot starts again while the others go on
            env.reset(torch.tensor([0]))
            ended[0] = True
        recurrent = recurrent.masked_fill(ended[:, None], 0.0)
        policy.reset(ended)
        # The robot does not answer to the file's actions, so nothing damps rounding errors that go round
        # through its state, and they can grow without bound. Only those are taken out.
        assert policy.state is not None
        live = pack(env.world.memory, recurrent).numpy()
        np.copyto(policy.state, live, where=np.abs(policy.state - live) <= TOLERANCE)


def _mismatch(step: int, error: np.ndarray, policy: PolicyFile, action: torch.Tensor) -> UserError:
    if not action.isfinite().all():
        return UserError(
            "the policy's actions are not finite, so nothing was exported; use another checkpoint"
        )
    joint = policy.info.joint_names[int(error.max(0).argmax())]
    return ExportMismatch(
        f"nothing was exported: at step {step} the file's target for {joint} is {error.max():.2g} rad from "
        "the live policy's; the actor's terms must be pure torch functions that do not branch on values"
    )


def fields_as_json(thing: object) -> dict[str, Any]:
    """Return a dataclass's fields as JSON values. Any other object has none."""
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    return {field.name: to_jsonable_python(getattr(thing, field.name), fallback=_plain) for field in fields}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__
