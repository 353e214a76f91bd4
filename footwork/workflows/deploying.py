"""Running policy files on a robot. This imports neither torch nor MuJoCo."""

import copy
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Literal

import numpy as np

from footwork.errors import UserError, unknown
from footwork.formats.deploy_log import SUFFIX, Event
from footwork.formats.policy_file import GraphFile, PolicyFile, PolicyInfo
from footwork.formats.policy_set import listed, members_of, merged_commands
from footwork.sim2real.runtime.commands import SWITCH_KEY, CommandFilter, Keyboard, has_terminal
from footwork.sim2real.runtime.control_loop import EMULATOR_ONLY
from footwork.sim2real.runtime.driver import Driver, Signal, Switch
from footwork.sim2real.runtime.following import as_policy
from footwork.sim2real.runtime.inputs import CommandSource, InputSource, Script
from footwork.sim2real.runtime.link import BLEND_S, RECOVER_S, Job, Reply, Request, Result, floats
from footwork.sim2real.runtime.policy_runner import MAX_AMPLITUDE, PolicyRunner
from footwork.sim2real.runtime.session import Session
from footwork.sim2real.runtime.switching import check_policies
from footwork.workflows.streaming import Frame, LiveStream, RealRobot, Viewer, destination_of

logger = logging.getLogger(__name__)

LOCKSTEP_PATIENCE_S = 30.0
Policy = GraphFile | Path | str


class Deployment:
    """One run of a policy, or of several in turn. Construction checks all that it can without the robot."""

    def __init__(
        self,
        policy: Policy | Sequence[Policy],
        driver: Driver,
        *,
        commands: CommandSource | Literal["keyboard"] | None = None,
        inputs: Sequence[InputSource] = (),
        log: Path | str | None = None,
        dry_run: bool = False,
        auto: bool = False,
        seconds: float | None = None,
        excite: float = 0.0,
        lockstep: bool = False,
        patience_s: float | None = None,
        keys: bool = False,
        on_event: Callable[[Event], None] | None = None,
        status: bool = False,
        viewer: Viewer | None = None,
        viewer_port: int | None = None,
        recover: Policy | None = None,
        recover_s: float = RECOVER_S,
        blend_s: float = BLEND_S,
    ) -> None:
        """The options are those of `footwork deploy`, and:

        policy: one, or a list of which the first starts. A base file runs with no residual.
        commands: by default the driver's, from the robot's remote or a topic.
        keys: take the operator's keys from the terminal, if there is one.
        on_event: called for each change of mode or policy, fault and note, in order, in a thread of its own.
            If it raises, the robot stops in order, and then `run` raises the same.
        status: show the status line on standard error.
        """
        file, *others = files = open_policies(policy, recover)
        self._robot, self._inputs, self._on_event = driver.description, inputs, on_event
        job = job_of(files, recover is not None)._replace(blend_s=blend_s, recover_s=recover_s)
        check_policies(job, self._robot)
        self._info = with_all_commands(files)
        self._running = file.info
        _check_numbers(seconds, excite, patience_s)
        self._destination = destination_of(viewer, viewer_port)
        if (lockstep or patience_s) and not self._robot.allows_lockstep:
            raise UserError(EMULATOR_ONLY)
        if isinstance(commands, Script):
            _check_script(commands, self._info)
        wants_keys = keys or commands == "keyboard"
        self._keyboard = Keyboard(file.info) if wants_keys and has_terminal() else None
        if commands == "keyboard" and self._keyboard is None:
            raise UserError("there is no terminal to read keys from; give --command, or --commands driver")
        patience_s = patience_s or (LOCKSTEP_PATIENCE_S if lockstep else 0.0)
        if auto and seconds is None and not file.info.commands and len(job.choices) == 1:
            seconds = file.info.duration
        job = job._replace(log=_log_path(log, file.info), dry_run=dry_run, auto=auto, seconds=seconds)
        job = job._replace(excite=excite, lockstep=lockstep, patience_s=patience_s)
        source = commands if isinstance(commands, CommandSource) else self._keyboard if commands else None
        self._job = job = job._replace(watched=viewer is not None)
        self._runner = runner = PolicyRunner(file, job, self._robot, source, inputs, others)
        self._session = Session(driver, job, runner, self._tell, status, self._watch if viewer else None)
        self._stream: LiveStream | None = None
        self._fault = ""
        self._used = False
        balancing = [x.info for x in files if x.info.balances or self._robot.needs_support]
        if held := [x.name for info in balancing for x in info.commands if x.on_timeout is None]:
            logger.warning("with no on_timeout, %s will stay as last set, even in a stop", ", ".join(held))
        if keys and not (self._keyboard or auto):
            logger.warning(
                "there is no terminal for keys, so only the robot's remote can start it; see --auto"
            )

    def signal(self, signal: Signal | str) -> None:
        """Send stand, run, stop, emergency, next or recover, from any thread."""
        self._session.signal(Signal(signal))

    def switch(self, policy: int | str) -> None:
        """Ask for another policy, by its name or its number from 1, from any thread."""
        names = [member.name for member in self._job.choices]
        if policy not in (*names, *range(1, len(names) + 1)):
            raise unknown("policy", str(policy), names)
        self._session.signal(Switch(names.index(policy) + 1 if isinstance(policy, str) else policy))

    def run(self) -> Result:
        """Run until the robot has stopped. A fault is in the result; only a refusal to start is raised."""
        if self._used:
            raise UserError("a stop latches, so a deployment runs once; make another")
        self._used = True
        with ExitStack() as stack:
            if self._destination:
                robot = RealRobot(self._info, self._job.policy_path)
                self._stream = stack.enter_context(LiveStream(self._destination, robot))
            for source in self._inputs:
                stack.callback(source.close)
                source.open()
            session = self._session
            if self._keyboard:
                stack.enter_context(self._keyboard.listening(session.signal, session.stop_unattended))
            return session.run()

    def _watch(self, request: Request, reply: Reply, status: str) -> None:
        """Pass a step on to the viewer. Whatever goes wrong there is no reason to stop a robot."""
        try:
            if self._stream and self._stream.closed:
                raise self._stream.drawing.receive() or UserError("it was closed")
            if self._stream:
                command = self._runner.steering.merged(self._runner.command)
                readings = _readings_of(request, reply, self._info, command)
                self._stream.send(Frame(request.time_s, readings, status + self._fault))
        except Exception as error:
            self._stream = None
            self._session.note(f"the viewer has gone ({error}), and the run goes on")

    def _tell(self, event: Event) -> None:
        if event.kind == "fault":
            self._fault = self._fault or f" | {self._words(event)}"
        elif event.kind == "policy":
            self._running = next(x.info for x in self._job.policies if x.name == event.name)
        elif (event.kind, event.name) == ("mode", "run"):  # it has recovered from any fall
            self._fault = ""
        logger.log(logging.WARNING if event.kind == "fault" else logging.INFO, "%s", self._words(event))
        if self._on_event:
            self._on_event(event)

    def _words(self, event: Event) -> str:
        if event.kind == "fault":
            return f"FAULT {event.name}: {event.detail}"
        if event.kind == "policy":
            return "; ".join([f"policy {event.name}", *_clips_of(self._running)])
        hints = "; ".join(self._hints(event.name)) if event.kind == "mode" else ""
        return f"{event.name}: {hints}" if hints else event.name

    def _hints(self, mode: str) -> Iterator[str]:
        clips, choices = self._running.clips, self._job.choices
        if mode == "passive" and self._keyboard:
            first = (
                "gets ready, with no ramp"
                if self._info.starts_from == "anywhere"
                else "ramps to the start pose"
            )
            yield f"Enter {first}, x stops in order, and the space bar is the emergency stop"
        if mode == "ready" and self._keyboard:
            yield "Enter starts the policy"
        if mode == "run" and not self._job.others:
            yield from _clips_of(self._running)
        if mode == "run" and len(choices) > 1:
            yield f"the policies are {listed(choices)}"
            if self._keyboard:
                yield f"n switches to the next, and {SWITCH_KEY} and a number to that one"
        if mode == "fallen":
            yield f"stand clear, and {'press u' if self._keyboard else 'ask for the recovery'} to get it up"
        if mode == "settle" and clips:
            yield "any clip is played to its end"
        if mode == "settle" and self._robot.needs_support:
            yield "it stands until you hold it up and ask for the stop again, and then goes slack"


def deploy(policy: Policy | Sequence[Policy], driver: Driver, **options: object) -> Result:
    """Run policies on a robot until it has stopped. The options are those of `Deployment`."""
    return Deployment(policy, driver, **options).run()  # type: ignore[arg-type]


def open_policies(policy: Policy | Sequence[Policy], recover: Policy | None = None) -> list[PolicyFile]:
    """Open a run's policies, with any recovery policy last. Each has a state of its own."""
    given = [policy] if isinstance(policy, Policy) else list(policy)
    if not given:
        raise UserError("the list of policies is empty; give one or more")
    given += [] if recover is None else [recover]
    files = [as_policy(x) for x in given]
    return [copy.copy(file) if file in files[:i] else file for i, file in enumerate(files)]


def job_of(files: Sequence[PolicyFile], recovers: bool) -> Job:
    """A run of these policies, with default options. If it `recovers`, the last is the recovery policy."""
    first, *others = members_of(files)
    job = Job(first.info, first.inputs, policy_path=first.path, name=first.name)
    return job._replace(others=tuple(others), recovers=recovers)


def with_all_commands(files: Sequence[PolicyFile]) -> PolicyInfo:
    """The first policy's metadata, with the commands of all, as a script or a viewer has them."""
    return files[0].info.model_copy(update={"commands": merged_commands([file.info for file in files])})


def _clips_of(info: PolicyInfo) -> Iterator[str]:
    if len(info.clips) > 1:
        yield "the clips are " + ", ".join(f"{i} {x.name}" for i, x in enumerate(info.clips, 1))


def _readings_of(
    request: Request, reply: Reply, info: PolicyInfo, command: np.ndarray
) -> dict[str, np.ndarray]:
    """One step for the viewer, with NaN for what is not known."""
    flat, joints = floats(request.readings), len(info.joint_names)
    unknown = np.full(joints, np.nan)
    return {
        "joint_pos": flat[:joints],
        "joint_vel": flat[joints : 2 * joints],
        **({"imu_quat": flat[-7:-3]} if len(flat) > 2 * joints else {}),
        "joint_torque": floats(request.joint_torque) if request.joint_torque else unknown,
        "joint_target": floats(reply.target) if reply.target else unknown,
        "command": command,
    }


def _check_numbers(seconds: float | None, excite: float, patience_s: float | None) -> None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise UserError(f"--seconds must be positive, not {seconds}")
    if patience_s is not None and not 0 < patience_s <= 3600:
        raise UserError(f"--patience must be above 0 and at most 3600 s, not {patience_s}")
    if not 0 <= excite <= MAX_AMPLITUDE:
        raise UserError(f"--excite must be 0 to {MAX_AMPLITUDE} rad, not {excite}")


def _check_script(script: Script, info: PolicyInfo) -> None:
    for row in script.rows:
        used = CommandFilter(info)(row)
        if used is None or not all(map(math.isfinite, row)):
            raise UserError(f"a command must be finite numbers, not {list(row)}")
        for command, asked, value in zip(info.commands, row, used):
            if asked != value:
                logger.warning(
                    "%s = %g is outside the trained range, and becomes %g", command.name, asked, value
                )


def _log_path(log: Path | str | None, info: PolicyInfo) -> Path:
    if log is None:
        task = "".join(c if c.isalnum() else "-" for c in info.task)[:64]
        return Path("logs", f"{task}-{datetime.now():%Y%m%d-%H%M%S}{SUFFIX}")
    path = Path(log)
    if path.suffix != SUFFIX:
        raise UserError(f"logs are known by their suffix; make {path} end in {SUFFIX}")
    if path.exists():
        raise UserError(f"{path} exists, and a log is never overwritten; choose another --log")
    return path
