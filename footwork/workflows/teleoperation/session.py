"""The real-time loop of `footwork demos --teleop`."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from signal import SIG_IGN, SIGHUP, SIGINT, SIGTERM, getsignal
from typing import Any, Literal, get_args

from footwork.errors import UserError, optional, unknown
from footwork.formats.dataset.layout import VERSION, Version
from footwork.formats.recording import Recording
from footwork.formats.settings import overrides
from footwork.policies.algorithms.overlap import torch_threads
from footwork.signals import handling
from footwork.sim2real.drivers.feetech.leader import Leader
from footwork.sim2real.runtime.commands import has_terminal, reading_keys
from footwork.sim2real.runtime.console import line_of, shielded_output, show_status
from footwork.sim2real.runtime.gamepad import Gamepad
from footwork.tasks.residual import require
from footwork.tasks.task import Task
from footwork.workflows.playing import MAX_LAG_S, check_viewer
from footwork.workflows.replaying import IMAGE_SIDE, Recorder
from footwork.workflows.streaming import Destination, Frame, LiveStream
from footwork.workflows.teleoperation import recording
from footwork.workflows.teleoperation.devices import Device, Hand, LeaderArm
from footwork.workflows.teleoperation.journal import SUFFIX, Journal
from footwork.workflows.teleoperation.recording import OperatedArm
from footwork.workflows.vla.demos import DEMONSTRATIONS, frame_rate, task_to_record

log = logging.getLogger(__name__)

Teleop = Literal["keyboard", "gamepad", "leader"]
TeleopViewer = Literal["auto", "rerun", "web", "none"]
_ORDERS = "Enter: keep | Backspace: discard | z: redo | x: quit"


@dataclass(frozen=True)
class Teleoperated:
    """The result of `teleoperate`. The counts include earlier sessions that it went on with."""

    folder: Path | None
    """The dataset, unless no episode has been kept."""
    journal: Path | None
    """What `resume` goes on with, unless nothing has been recorded."""
    episodes: int
    tries: int
    steps: int
    longest_s: float
    unfinished_steps: int
    """Those of an episode that was under way. They are in the journal, and not in the dataset."""


def teleoperate(
    task: str | Task,
    out: Path | str,
    *,
    teleop: Teleop = "keyboard",
    episodes: int = DEMONSTRATIONS,
    resume: bool = False,
    port: str | None = None,
    calibration: Path | str | None = None,
    viewer: TeleopViewer = "auto",
    viewer_port: int | None = None,
    seed: int = 0,
    image_size: int = 64,
    env: Mapping[str, Any] | None = None,
    robot: Path | str | None = None,
    dataset_version: Version = VERSION,
) -> Teleoperated:
    """Record a person's episodes in simulation, until they quit or have kept `episodes`.

    The options are those of `footwork demos --teleop`. Keys are read from standard input.
    """
    choices = {
        "device": (teleop, Teleop),
        "viewer": (viewer, TeleopViewer),
        "version": (dataset_version, Version),
    }
    for kind, (value, known) in choices.items():
        if value not in get_args(known):
            raise unknown(kind, value, get_args(known))
    if teleop != "leader" and (port or calibration):
        raise UserError(
            "--port and --calibration are a leader arm's; give --teleop leader, or leave them out"
        )
    if episodes < 1:
        raise UserError(f"episodes must be at least 1, not {episodes}")
    with optional("vla"):
        import pyarrow  # noqa: F401 (which writes the dataset, when the work has been done)
    destination, folder = check_viewer(viewer, viewer_port, None), Path(out).resolve()
    chosen = task_to_record(task, env or {}, robot, seed)
    require(chosen, "demonstrations", "cameras", "instructions")
    fps, changes = frame_rate(chosen), {key: str(x) for key, x in overrides.flatten(env or {}).items()}
    facts = {"task": chosen.name, "robot": chosen.robot.name, "env": changes, "seed": seed}
    facts |= {"nq": chosen.model.nq, "fps": fps}
    with torch_threads(1), Journal(folder.parent / (folder.name + SUFFIX), facts, resume) as journal:
        recording.check_folder(folder, journal)
        arm, failure = OperatedArm(chosen, journal, seed), None
        arm.images(image_size)  # a camera's error must show before the work, and not after it
        if len(journal.kept) < episodes:
            with ExitStack() as stack:
                device = _open(teleop, chosen, port, calibration and Path(calibration), stack)
                failure = _operate(arm, device, journal, episodes, destination, stack)
        if kept := journal.kept:
            log.info("rendering %d episodes", len(kept))
            recording.write(arm, journal, folder, fps, image_size, dataset_version, env or {})
    if failure:
        raise UserError(f"{failure}. What was recorded is safe; go on with --resume")
    longest_s = max((len(x.steps) for x in kept), default=0) / fps
    if longest_s > chosen.episode_s:
        log.warning(
            "episodes last up to %g s, and the task's %g s; give later commands a longer --env.episode-s",
            *(longest_s, chosen.episode_s),
        )
    return Teleoperated(
        folder=Path(out) if kept else None,
        journal=journal.path if journal.path.exists() else None,
        episodes=len(kept),
        tries=sum(bool(x.outcome and x.steps) for x in journal.episodes),
        steps=sum(len(x.steps) for x in kept),
        longest_s=longest_s,
        unfinished_steps=len(journal.unfinished.steps) if journal.unfinished else 0,
    )


def _open(teleop: Teleop, task: Task, port: str | None, calibration: Any, stack: ExitStack) -> Device:
    if teleop == "gamepad":
        return Hand(task, stack.enter_context(Gamepad("choose another --teleop")))
    if not has_terminal():
        raise UserError(f"--teleop {teleop} reads keys; run it in the foreground of a terminal")
    if teleop == "keyboard":
        return Hand(task)
    LeaderArm.check(task)
    return LeaderArm(task, stack.enter_context(Leader(port, calibration)))


def _operate(
    arm: OperatedArm,
    device: Device,
    journal: Journal,
    wanted: int,
    destination: Destination | None,
    stack: ExitStack,
) -> UserError | None:
    """Run in real time. What fails is returned, since the dataset is still to be written."""
    stop, keys, period_s = threading.Event(), has_terminal(), arm.env.task.control_dt
    legend = " | ".join([device.legend, *[_ORDERS] * keys])
    view = _View(arm, destination, legend, stack) if destination else None
    hang_up = [SIGHUP] * (getsignal(SIGHUP) != SIG_IGN)  # it is ignored under nohup
    stack.enter_context(handling(lambda *_: stop.set(), SIGINT, SIGTERM, *hang_up))
    stack.enter_context(shielded_output())
    if keys:
        stack.enter_context(reading_keys(device.type, stop.set))
    log.warning("%s", legend)  # a level that shows without any set-up
    due_s = time.monotonic()
    while not stop.is_set() and len(journal.kept) < wanted:
        try:
            arm.ask(device.target(arm.target))
        except UserError as error:
            return error
        show_status(status := _status(arm, device, len(journal.kept), wanted))
        view.step(status) if view else arm.step()
        if view and view.stream.closed:
            stop.set()
        while not (device.orders.empty() or stop.is_set()):
            if (order := device.orders.get()) == "quit":
                stop.set()
                continue
            before = arm.episode
            arm.end(order)
            if arm.episode is not before:
                device.begin()
        due_s = max(due_s + period_s, time.monotonic() - MAX_LAG_S)
        time.sleep(max(due_s - time.monotonic(), 0.0))
    return None


def _status(arm: OperatedArm, device: Device, kept: int, wanted: int) -> str:
    seconds = len(arm.episode.steps) * arm.env.task.control_dt
    state = "failed" if arm.failed else "solved" if arm.solved else "recording" if seconds else "waiting"
    parts = [f"{kept} of {wanted} kept", f"{state} {seconds:.1f} s", device.hint, arm.instruction]
    return line_of(filter(None, parts))


class _View:
    """The scene, the cameras' images and the instruction, live in Rerun."""

    def __init__(self, arm: OperatedArm, destination: Destination, hint: str, stack: ExitStack) -> None:
        self._arm, self._recorder, self._steps = arm, Recorder(arm), 1
        self.stream = stack.enter_context(LiveStream(destination, self._stepped(), hint))

    def step(self, status: str) -> None:
        self.stream.send(Frame(self._steps * self._arm.env.task.control_dt, self._stepped(), status))
        self._steps += 1

    def _stepped(self) -> Recording:
        self._recorder.step()
        seen = {"images": self._arm.images(IMAGE_SIDE), "instructions": (self._arm.instruction,)}
        return replace(self._recorder.take(), **seen)  # type: ignore[arg-type]
