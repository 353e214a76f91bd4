"""System identification: from a robot's log to domain randomization settings for training."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from footwork import robots
from footwork.errors import UserError, unknown
from footwork.formats import files
from footwork.formats.deploy_log import DeployLog, read_log
from footwork.formats.locating import POLICY_NAME, SHIPPED
from footwork.formats.policy_file import PolicyFile, PolicyInfo
from footwork.formats.policy_set import Member, in_joint_order
from footwork.formats.settings import Settings, overrides
from footwork.policies.algorithms.overlap import torch_threads
from footwork.robots import Robot, description
from footwork.sim2real.identification import fitting
from footwork.sim2real.identification.estimates import Estimate, Identification, TaskRanges, estimates
from footwork.sim2real.identification.replay import Replay, imu_on_base, unknowns_of
from footwork.sim2real.identification.windows import DRIVEN, STEP_S, Windows, cut
from footwork.tasks import registry
from footwork.tasks.settings import is_path
from footwork.workflows.training import schedules
from footwork.workflows.training.folder import robot_beside
from footwork.workflows.training.resolving import defaults
from footwork.workflows.training.settings import differences

logger = logging.getLogger(__name__)

LEGGED_WINDOW_S, ARM_WINDOW_S = 0.2, 0.6
_RANGES = {
    name: ranges
    for name, entry in registry.TASKS.items()
    if TaskRanges.covers(ranges := entry.settings.model_dump().get("randomization", {}))
}
"""The default domain randomization of each built-in task that randomizes all that is fitted."""
ROBOTS = tuple(dict.fromkeys(str(registry.TASKS[name].robot) for name in _RANGES))
_MUCH_WORSE = 1.2
_PER_JOINT = ("joint_pos", "joint_vel", "joint_torque", "target", "kp", "kd")


@dataclass(frozen=True)
class Identified(Identification):
    """The result of system identification, with the policy that training should go on from."""

    policy: str | None = None
    """The deployed policy, as `init` takes it. None if its file is not on this machine."""


def identify(
    log: Path | str,
    *,
    out: Path | str | None = None,
    robot: Path | str | None = None,
    validate_on: Path | str | None = None,
    known: Mapping[str, float] | None = None,
    candidates: int = 2048,
    windows: int = 96,
    seed: int = 0,
    backend: str = "lanes",
    threads: int | None = None,
) -> Identified:
    """Fit the robot's model to a log of `footwork deploy`, and write settings for training to `out`.

    The fit is scored on the log `validate_on`, or else on every fourth window, which is then kept out of it.
    `robot` is an imported robot's folder, for when the run that trained the policy is not at hand.
    `known` holds values that are not to be fitted, by the names and in the units of the estimates.
    Of a log's several policies, all count for the fit, and the settings are for the one that ran longest.
    """
    if out is not None:
        files.check_free(Path(out))
    run = read_log(log)
    deployed = _longest_running(run)
    folder = _folder_of(deployed, log, robot)
    body, latency_ms = _robot_of(run, log, folder), _latency_ms(run)
    if validate_on is None:
        every = _windows(run, log, body, windows * 4 // 3)
        held_out = np.arange(len(every)) % 4 == 2
        fitted, scored = every[~held_out], every[held_out]
    else:
        if (second := read_log(validate_on)).info.robot != run.info.robot:
            raise UserError(
                f"{validate_on} is not of the {body.name}, as {log} is; give two logs of one robot"
            )
        other = _robot_of(second, validate_on, folder)
        if body.servo and not _has_gains(body, other.kp, other.kd):
            raise UserError(f"{validate_on} has other gains than {log}; give two logs with the same gains")
        fitted, scored = _windows(run, log, body, windows), _windows(second, validate_on, body, windows)
    task = _task_of(deployed.info, body, folder)
    ranges = TaskRanges(body, registry.default_settings(task, folder).model_dump()["randomization"])
    replay = Replay(body, _checked(known or {}, body, latency_ms), backend, threads)
    usual = {name: x.nominal for name, x in unknowns_of(body).items()}
    usual |= {name: sum(bounds) / 2 for name, bounds in ranges.defaults.items()}
    usual["delay"] = max(usual["delay"] - latency_ms, 0.0)
    logger.info("Replaying %d windows of %s", len(fitted), log)
    with torch_threads(1):
        fit = fitting.refine(replay, fitted, fitting.search(replay, fitted, candidates, seed))
        after = fitting.prediction_errors(replay, scored, fit.values)
        unfitted = Replay(body, {}, backend, threads)
        before = fitting.prediction_errors(unfitted, scored, np.array(list(usual.values())))
    found = estimates(replay, fit, latency_ms)
    refusal, path = _refusal(found, ranges, before, after), None
    if out is not None and not refusal:
        env = _deployed_settings(deployed.info, task, folder) | {"randomization": ranges.settings(found)}
        settings = {"task": task, **({"robot": folder} if folder else {}), "env": env}
        path = files.write_new(Path(out), (json.dumps(settings, indent=2) + "\n").encode())
    return Identified(
        task=task,
        seconds=round(len(fitted) * fitted.steps * STEP_S, 3),
        estimates=found,
        train_ranges={} if refusal else ranges.around(found),
        validated_on=str(validate_on or "windows that were kept out of the fit"),
        error_before=before,
        error_after=after,
        refusal=refusal,
        settings=path,
        policy=_deployed_policy(deployed, Path(log)),
    )


def _longest_running(run: DeployLog) -> Member:
    """Of the policies that the operator could choose."""
    choices = run.policies[:-1] if run.run.get("recover") else run.policies
    time_s = run.states["time_s"]
    states = np.bincount(run.policy_at(time_s[run.mode_at(time_s) == DRIVEN]), minlength=len(choices))
    return choices[int(states[: len(choices)].argmax())]


def _deployed_policy(deployed: Member, log: Path) -> str | None:
    """A shipped policy's name, or the file where the log says it was or beside the log, if it is the same."""
    recorded = Path(str(deployed.path or POLICY_NAME))
    places = {str(path): path for path in (recorded, log.parent / recorded.name)}
    task = deployed.info.task
    for name, path in ({task: SHIPPED / f"{task}.onnx"} | places).items():
        with suppress(UserError, OSError):
            if PolicyFile(path).info == deployed.info:
                return name
    return None


def _deployed_settings(info: PolicyInfo, task: str, folder: str | None) -> dict[str, Any]:
    """The task settings in which the deployed policy differs from the defaults, but for its schedules."""
    stored = info.training.task_settings
    if info.task != task or not stored:
        return {}
    usual = defaults(task, robot=folder)
    assert usual.env is not None
    try:
        changed = differences(overrides.restore(usual.env, stored), usual.env)
    except UserError:  # a newer footwork trained it
        return {}
    scaled = schedules.fitted(usual, usual.steps, usual.envs)
    return {
        key: value
        for key, (_, value) in changed.items()
        if f"env.{key}" not in scaled and not key.startswith("randomization.") and _is_plain(usual.env, key)
    }


def _is_plain(env: Settings, key: str) -> bool:
    """Whether a policy file has a setting whole: it cuts paths, and keeps their contents elsewhere."""
    field = type(env).model_fields[key.partition(".")[0]]
    return field.repr and not is_path(field)


def _folder_of(deployed: Member, log: Path | str, given: Path | str | None) -> str | None:
    """The folder of the log's robot, or None if that is built in."""
    if given is not None:
        if not description.is_described(given):
            raise UserError(f"{given} has no {description.NAME}; give --robot an imported robot's folder")
        return robots.located(given)
    if not deployed.info.training.imported_robot:
        return None
    for file in filter(None, (deployed.path, log)):
        if folder := robot_beside(Path(file)):
            return str(folder)
    raise UserError(f"{log} is of the imported robot {deployed.info.robot}; give its folder as --robot")


def _robot_of(run: DeployLog, name: Path | str, folder: str | None) -> Robot:
    """PD motors are replayed with the gains that they were sent, but a servo has those of its task."""
    info = _longest_running(run).info
    if folder is None and (info.robot not in ROBOTS or info.training.imported_robot):
        known = f"the built-in {', '.join(ROBOTS)}, and an imported robot whose folder is given as --robot"
        raise UserError(f"{name} is of the robot {info.robot!r}; identify knows only {known}")
    robot = robots.load(folder or robots.find(info.robot, info.variant) or info.robot)
    if folder and dict(zip(info.joint_names, info.is_velocity)) != dict(
        zip(robot.joint_names, robot.is_velocity)
    ):
        raise UserError(f"{name} has other joints than {folder}; give --robot the folder that was trained on")
    if set(info.joint_names) != set(robot.joint_names):
        raise UserError(
            f"{name} has other joints than footwork's {robot.name}; record a policy that this version trained"
        )
    info, control = (
        in_joint_order(info, robot.joint_names),
        (info.training.task_settings or {}).get("control", {}),
    )
    if control.get("kp") or control.get("kd"):  # the settings that are written repeat these
        gains = zip(robot.joints.items(), info.kp, info.kd)
        robot = replace(robot, joints={key: replace(x, kp=kp, kd=kd) for (key, x), kp, kd in gains})
    if robot.servo and not _has_gains(robot, info.kp, info.kd):
        raise UserError(
            f"{name} has other gains than footwork's {robot.name}; record a policy that this version trained"
        )
    return robot


def _has_gains(robot: Robot, kp: Any, kd: Any) -> bool:
    return bool(np.allclose([kp, kd], [robot.kp, robot.kd]))


def _task_of(info: PolicyInfo, robot: Robot, folder: str | None) -> str:
    """That of the log's policy or, if it is not a built-in one, the first that suits the robot."""
    tasks = [name for name in _RANGES if registry.TASKS[name].robot == info.robot]
    if folder:
        entries = registry.FOR_ANY_ROBOT | registry.TASKS
        ranges = {name: x.settings.model_dump().get("randomization", {}) for name, x in entries.items()}
        payload = "payload" if robot.feet else "payload_kg"
        tasks = [name for name, x in ranges.items() if TaskRanges.covers(x) and payload in x]
    return info.task if info.task in tasks else tasks[0]


def _latency_ms(run: DeployLog) -> float:
    latencies_s = run.ticks["latency_s"][np.isfinite(run.ticks["latency_s"])]
    return max(1000 * float(np.median(latencies_s)), 0.0) if len(latencies_s) else 0.0


def _windows(run: DeployLog, name: Path | str, robot: Robot, most: int) -> Windows:
    sensors = ["joint_pos", "joint_vel", *(("imu_quat", "imu_gyro") if robot.feet else ())]
    if missing := [sensor for sensor in sensors if sensor not in run.states]:
        raise UserError(f"{name} has no {missing[0]}; record it with a driver that reads the IMU")
    # A servo's load is its PWM duty, and some drivers fill in zeros or NaN for a torque that they lack.
    if not robot.servo and np.nan_to_num(run.states.get("joint_torque", 0.0)).any():
        sensors.append("joint_torque")
    order = [run.info.joint_names.index(joint) for joint in robot.joint_names]
    states, sent = (
        {k: x[:, order] if k in _PER_JOINT else x for k, x in table.items()}
        for table in (run.states, {**run.sent, "target": run.targets})
    )
    run = replace(run, states=states, sent=sent)
    length_s = LEGGED_WINDOW_S if robot.feet else ARM_WINDOW_S
    return imu_on_base(robot, cut(run, str(name), sensors, length_s, most))


def _checked(known: Mapping[str, float], robot: Robot, latency_ms: float) -> dict[str, float]:
    unknowns = unknowns_of(robot)
    for name, value in known.items():
        if name not in unknowns:
            raise unknown("parameter", name, unknowns)
        if not (x := unknowns[name]).low <= value <= x.high:
            raise UserError(f"a known {name} must be {x.low:.3g} to {x.high:.3g} {x.unit}, not {value:g}")
    if len(known) == len(unknowns):
        raise UserError("every parameter is known, so there is nothing to fit; leave one out")
    return {name: max(x - latency_ms, 0.0) if name == "delay" else x for name, x in known.items()}


def _refusal(
    found: dict[str, Estimate], ranges: TaskRanges, before: dict[str, float], after: dict[str, float]
) -> str | None:
    remedy = "record the robot moving freely, and a legged one on its feet on level ground"
    if beyond := [name for name in ranges.defaults if found[name].status == "beyond the search"]:
        return f"the model cannot explain the log with any {beyond[0]} that was searched; {remedy}"
    if after["joint_pos"] > _MUCH_WORSE * before["joint_pos"]:
        return "the fit predicts worse than the defaults do; check that the robot and its load did not change"
    if not any(found[name].status == "determined" for name in ranges.defaults):
        return f"the log determines nothing that training takes; {remedy}"
    return None
