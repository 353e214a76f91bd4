"""Running a policy file on a robot. This imports neither torch nor MuJoCo."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Literal

import numpy as np

from footwork.errors import UserError
from footwork.formats.deploy_log import SUFFIX, Event
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile, PolicyInfo
from footwork.sim2real.runtime.commands import CommandFilter, Keyboard, has_terminal
from footwork.sim2real.runtime.control_loop import EMULATOR_ONLY
from footwork.sim2real.runtime.driver import Driver, Signal
from footwork.sim2real.runtime.guards import check_match
from footwork.sim2real.runtime.inputs import CommandSource, InputSource, Script
from footwork.sim2real.runtime.link import Job, Reply, Request, Result, floats
from footwork.sim2real.runtime.policy_runner import MAX_AMPLITUDE, PolicyRunner
from footwork.sim2real.runtime.session import Session
from footwork.workflows.streaming import Frame, LiveStream, RealRobot, Viewer, destination_of

logger = logging.getLogger(__name__)

LOCKSTEP_PATIENCE_S = 30.0


class Deployment:
    """One run of a policy on a robot. Construction checks all that can be checked without the robot."""

    def __init__(
        self,
        policy: PolicyFile | Path | str,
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
    ) -> None:
        """The options are those of `footwork deploy`, and:

        commands: by default the driver's, from the robot's remote or a topic.
        keys: take the operator's keys from the terminal, if there is one.
        on_event: called for each change of mode, fault and note, in order, in a thread of its own. If it
            raises, the robot stops in order, and then `run` raises the same.
        status: show the status line on standard error.
        """
        file = policy if isinstance(policy, PolicyFile) else PolicyFile(find_policy(policy))
        self._robot, self._inputs, self._on_event = driver.description, inputs, on_event
        self._info = file.info
        check_match(file.info, self._robot, file.inputs)
        _check_numbers(seconds, excite, patience_s)
        self._destination = destination_of(viewer, viewer_port)
        if (lockstep or patience_s) and not self._robot.allows_lockstep:
            raise UserError(EMULATOR_ONLY)
        if isinstance(commands, Script):
            _check_script(commands, file.info)
        wants_keys = keys or commands == "keyboard"
        self._keyboard = Keyboard(file.info) if wants_keys and has_terminal() else None
        if commands == "keyboard" and self._keyboard is None:
            raise UserError("there is no terminal to read keys from; give --command, or --commands driver")
        patience_s = patience_s or (LOCKSTEP_PATIENCE_S if lockstep else 0.0)
        if auto and seconds is None and not file.info.commands:
            seconds = file.info.duration
        path = _log_path(log, file.info)
        job = Job(file.info, file.inputs, path, dry_run, auto, seconds, excite, lockstep, patience_s)
        if Path(file.name).is_file():
            job = job._replace(policy_path=str(Path(file.name).resolve()))
        source = commands if isinstance(commands, CommandSource) else self._keyboard if commands else None
        self._job = job = job._replace(watched=viewer is not None)
        self._runner = runner = PolicyRunner(file, job, self._robot, source, inputs)
        self._session = Session(driver, job, runner, self._tell, status, self._watch if viewer else None)
        self._stream: LiveStream | None = None
        self._fault = ""
        self._used = False
        held = [command.name for command in file.info.commands if command.on_timeout is None]
        if held and (file.info.balances or self._robot.needs_support):
            logger.warning("with no on_timeout, %s will stay as last set, even in a stop", ", ".join(held))
        if keys and not (self._keyboard or auto):
            logger.warning(
                "there is no terminal for keys, so only the robot's remote can start it; see --auto"
            )

    def signal(self, signal: Signal | str) -> None:
        """Send stand, run, stop or emergency, from any thread."""
        self._session.signal(Signal(signal))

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
            if self._keyboard:
                stack.enter_context(self._keyboard.listening(self.signal, self._session.stop_unattended))
            return self._session.run()

    def _watch(self, request: Request, reply: Reply, status: str) -> None:
        """Pass a step on to the viewer. Whatever goes wrong there is no reason to stop a robot."""
        try:
            if self._stream and self._stream.closed:
                raise self._stream.drawing.receive() or UserError("it was closed")
            if self._stream:
                readings = _readings_of(request, reply, self._info, self._runner.command)
                self._stream.send(Frame(request.time_s, readings, status + self._fault))
        except Exception as error:
            self._stream = None
            self._session.note(f"the viewer has gone ({error}), and the run goes on")

    def _tell(self, event: Event) -> None:
        if event.kind == "fault":
            self._fault = self._fault or f" | {self._words(event)}"
        logger.log(logging.WARNING if event.kind == "fault" else logging.INFO, "%s", self._words(event))
        if self._on_event:
            self._on_event(event)

    def _words(self, event: Event) -> str:
        if event.kind == "fault":
            return f"FAULT {event.name}: {event.detail}"
        hints = "; ".join(self._hints(event.name)) if event.kind == "mode" else ""
        return f"{event.name}: {hints}" if hints else event.name

    def _hints(self, mode: str) -> Iterator[str]:
        clips = self._info.clips
        if mode == "passive" and self._keyboard:
            first = (
                "gets ready, with no ramp"
                if self._info.starts_from == "anywhere"
                else "ramps to the start pose"
            )
            yield f"Enter {first}, x stops in order, and the space bar is the emergency stop"
        if mode == "ready" and self._keyboard:
            yield "Enter starts the policy"
        if mode == "run" and len(clips) > 1:
            yield "the clips are " + ", ".join(f"{i} {x.name}" for i, x in enumerate(clips, 1))
        if mode == "settle" and clips:
            yield "any clip is played to its end"
        if mode == "settle" and self._robot.needs_support:
            yield "it stands until you hold it up and ask for the stop again, and then goes slack"


def deploy(policy: PolicyFile | Path | str, driver: Driver, **options: object) -> Result:
    """Run a policy on a robot until it has stopped. The options are those of `Deployment`."""
    return Deployment(policy, driver, **options).run()  # type: ignore[arg-type]


def _readings_of(
    request: Request, reply: Reply, info: PolicyInfo, command: list[float] | None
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
        "command": np.array(command or [np.nan] * len(info.commands)),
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
