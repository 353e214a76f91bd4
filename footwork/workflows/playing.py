"""Running a policy in real time, to watch it, steer it and push it."""

import logging
import math
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from signal import SIG_IGN, SIGHUP, SIGINT, SIGTERM, getsignal
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from footwork import replay
from footwork.errors import UserError, unknown
from footwork.formats.recording import Recording
from footwork.policies.algorithms.overlap import torch_threads
from footwork.replay.live import NO_DISPLAY
from footwork.signals import handling
from footwork.sim2real.runtime.commands import has_terminal
from footwork.sim2real.runtime.console import line_of, shielded_output, show_status
from footwork.sim2real.runtime.gamepad import Gamepad
from footwork.sim2real.runtime.link import BLEND_S
from footwork.tasks.randomization import Pushes
from footwork.tasks.task import Task
from footwork.workflows.deploying import job_of, open_policies, with_all_commands
from footwork.workflows.loading import task_for
from footwork.workflows.playing_checkpoints import PolicySource
from footwork.workflows.playing_controls import PUSH_ANGLES, Controls
from footwork.workflows.playing_simulation import Simulation
from footwork.workflows.replaying import hold_command
from footwork.workflows.streaming import Destination, Frame, LiveStream, destination_of, joined

if TYPE_CHECKING:
    from footwork.workflows.playing_window import MujocoWindow

log = logging.getLogger(__name__)

PlayViewer = Literal["auto", "rerun", "web", "mujoco", "none"]
KEPT_S = 60.0
"""The length of the recording that is returned."""
MAX_LAG_S = 0.25  # beyond it the simulation's time slips, in place of racing to catch up
CHUNK_S = 0.04
STATUS_S = 0.2
DRAFT_SHOWN = 60  # characters, so that the end of a long instruction fits on the status line
_ENDLESS_S = 86_400.0


@dataclass(frozen=True)
class Played:
    """What happened in a live run."""

    seconds: float
    """Simulated time."""
    wall_seconds: float
    """Without pauses."""
    late_steps: int
    """The control steps that ended more than a period after they were due."""
    max_lag_s: float
    """The most that any step was overdue."""
    falls: int
    """The episodes that ended in one of the task's terminations."""
    resets: int
    pushes: int
    checkpoints: int
    """The newer checkpoints that took over."""
    dropped_frames: int
    recording: Recording = field(repr=False)
    """The last `KEPT_S` seconds."""
    switches: int = 0
    """The times that one of several policies took over from another."""
    recoveries: int = 0


def play_live(
    policy: Path | str | PolicySource | Sequence[Path | str | PolicySource],
    *,
    viewer: PlayViewer = "auto",
    viewer_port: int | None = None,
    save: Path | str | None = None,
    seconds: float | None = None,
    speed: float = 1.0,
    push: float = 0.5,
    gamepad: bool = False,
    seed: int = 0,
    backend: str = "mujoco",
    task: str | Task | None = None,
    env: Mapping[str, Any] | None = None,
    command: Sequence[float] | None = None,
    base: Path | str | None = None,
    robot: Path | str | None = None,
    model: Path | str | None = None,
    recover: Path | str | None = None,
    blend: float = BLEND_S,
    base_settings: Mapping[str, Any] | None = None,
) -> Played:
    """Run a policy in real time, for `seconds` or until you quit. The options are `footwork play`'s.

    Several policies take turns in the first one's task. Keys are read from standard input, if that
    is a terminal.
    """
    for name, value in {"seconds": 1 if seconds is None else seconds, "speed": speed, "push": push}.items():
        if not 0 < value < math.inf:
            raise UserError(f"{name} must be a positive number, not {value}")
    destination = check_viewer(viewer, viewer_port, save)
    if not (given := [policy] if isinstance(policy, Path | str | PolicySource) else list(policy)):
        raise UserError("the list of policies is empty; give one or more")
    policy = given[0]
    with ExitStack() as stack:
        stack.enter_context(torch_threads(1))
        pad = stack.enter_context(Gamepad()) if gamepad else None
        if isinstance(policy, PolicySource):
            source = policy
        else:
            source = stack.enter_context(PolicySource(policy, task, robot, base_settings))
        chosen = task_for(source.first, task, env, seed, base, robot, model, base_settings)
        keys = has_terminal()
        operated = keys or gamepad or viewer == "mujoco"
        info, several = source.first.info, None
        if given[1:] or recover is not None:
            sources = [x.first if isinstance(x, PolicySource) else x for x in (source, *given[1:])]
            files = open_policies(sources, recover)
            several = files, job_of(files, recover is not None)._replace(blend_s=blend)
        played_task = _for_operator(chosen, bool(several)) if operated else chosen
        simulation = Simulation(source.first, played_task, backend, seed, several)
        if command is not None:
            hold_command(simulation.env, command)
        if several:
            info = with_all_commands(several[0])
        elif [x.name for x in info.commands] != list(chosen.command_ranges):  # it reads none of this task's
            info = info.model_copy(update={"commands": (), "clips": ()})
        controls = Controls(info, command, pad)
        controls.takes_instructions = keys and simulation.takes_instructions
        controls.job = several[1] if several else None
        controls.steered |= operated and bool(chosen.command_axes)
        player = Player(simulation, source, controls, push)
        legend = " | ".join(f"{key}: {meaning}" for key, meaning in controls.legend())
        if viewer == "mujoco":
            from footwork.workflows.playing_window import MujocoWindow  # which loads GLFW

            player.window = stack.enter_context(MujocoWindow(simulation.env, controls))
        if destination:
            hint = f"Keys in the terminal | {legend}" if keys else ""
            player.stream = stack.enter_context(LiveStream(destination, player.first_steps, hint))
        hang_up = [SIGHUP] * (getsignal(SIGHUP) != SIG_IGN)  # it is ignored under nohup
        stack.enter_context(handling(player.interrupt, SIGINT, SIGTERM, *hang_up))
        stack.enter_context(shielded_output())
        if keys:
            stack.enter_context(controls.listening(player.quit))
            log.info("%s", legend)
        played = player.run(seconds, speed)
    if player.stream and player.stream.error:
        raise player.stream.error
    return played


def check_viewer(viewer: str, port: int | None, save: Path | str | None) -> Destination | None:
    """Refuse a viewer that cannot be opened, and return where the Rerun stream goes, if there is one."""
    if viewer not in get_args(PlayViewer):
        raise unknown("viewer", viewer, get_args(PlayViewer))
    if viewer in ("rerun", "mujoco") and not replay.has_display():
        raise UserError(NO_DISPLAY)
    if viewer == "auto":
        viewer = "web" if port else "none" if save else "rerun" if replay.has_display() else "web"
    destination = destination_of(None if viewer in ("mujoco", "none") else viewer, port)
    if save is None:
        return destination
    if Path(save).suffix != ".rrd":
        raise UserError(f"a live run is saved for Rerun; make {save} end in .rrd, or use `footwork replay`")
    return (destination or Destination(None))._replace(save=Path(save))


def _for_operator(task: Task, several: bool = False) -> Task:
    """Leave the pushes to the operator, and never cut a walk short, or a run of several policies."""
    randomizers = {name: x for name, x in task.randomizers.items() if not isinstance(x, Pushes)}
    return replace(
        task,
        randomizers=randomizers,
        episode_s=_ENDLESS_S if task.command_axes or several else task.episode_s,
    )


class Player:
    """The real-time loop, which joins a simulation to its controls and its viewers."""

    def __init__(self, simulation: Simulation, source: PolicySource, controls: Controls, push: float) -> None:
        self._simulation, self._source, self._controls, self._push = simulation, source, controls, push
        self.stream: LiveStream | None = None
        self.window: MujocoWindow | None = None
        self._dt = simulation.env.task.control_dt
        self._chunk_steps = max(1, round(CHUNK_S / self._dt))
        self._paused = self._quitting = False
        self._interrupted_s = math.inf
        self._status, self._pace = "", 1.0
        self._operate()
        simulation.step()
        self.first_steps = simulation.recorder.take()
        """What a viewer is opened on."""
        self._chunks = deque([self.first_steps], math.ceil(KEPT_S / self._dt / self._chunk_steps))
        self._taken_steps = 1
        self._push_w: np.ndarray | None = None

    def quit(self, *_: object) -> None:
        """End the run, from any thread."""
        self._quitting = True

    def interrupt(self, *_: object) -> None:
        """End the run on a signal. If a step hangs, as on a base policy's server, a later one breaks out."""
        self._interrupted_s = min(self._interrupted_s, time.monotonic())
        if time.monotonic() > self._interrupted_s + 1.0:
            raise KeyboardInterrupt
        self.quit()

    def run(self, seconds: float | None, speed: float) -> Played:
        """Step at `speed` times real time, until told to quit or for `seconds` of simulated time."""
        simulation, period_s = self._simulation, self._dt / speed
        last_step = math.inf if seconds is None else round(seconds / self._dt)
        wall_s, late_steps, max_lag_s, status_due_s = period_s, 0, 0.0, 0.0
        due_s = began_s = time.monotonic()
        recent: deque[float] = deque(maxlen=max(1, round(2 / period_s)))
        while not self._quitting and simulation.steps < last_step:
            self._operate()
            dragged_w = self.window.show(self._status) if self.window else None
            if not self._paused:
                simulation.step(dragged_w)
                self._push_w = self._push_w if simulation.push_w is None else simulation.push_w
                if simulation.steps - self._taken_steps >= self._chunk_steps:
                    self._send_steps()
            if began_s >= status_due_s:
                status_due_s = began_s + STATUS_S
                self._pace = self._dt * len(recent) / sum(recent) if recent else speed
                self._tend()
            due_s += period_s
            lag_s = time.monotonic() - due_s
            late_steps, max_lag_s = late_steps + (lag_s > period_s), max(max_lag_s, lag_s)
            due_s += max(0.0, lag_s - MAX_LAG_S)
            time.sleep(max(0.0, -lag_s))
            now_s = time.monotonic()
            took_s, began_s = now_s - began_s, now_s
            if not self._paused:
                wall_s += took_s
                recent.append(took_s)
        if simulation.steps > self._taken_steps:
            self._send_steps()
        return Played(
            seconds=round(simulation.steps * self._dt, 6),
            wall_seconds=round(wall_s, 3),
            late_steps=late_steps,
            max_lag_s=round(max_lag_s, 4),
            **{name: simulation.counts[name] for name in ("falls", "resets", "pushes", "checkpoints")},
            dropped_frames=self.stream.dropped if self.stream else 0,
            recording=joined(list(self._chunks)),
            switches=simulation.counts["switches"],
            recoveries=simulation.counts["recoveries"],
        )

    def _operate(self) -> None:
        simulation, controls = self._simulation, self._controls
        robot, current = simulation.switched, simulation.env.world.command[0].tolist()
        command = controls.command(time.monotonic(), current + (robot.added_commands if robot else []))
        simulation.hold(command)
        if robot:
            controls.running(robot.job.policies[robot.modes.switching.active].info)
            robot.added_commands = command[len(current) :] if command else robot.added_commands
            while not controls.orders.empty():
                robot.modes.signal(controls.orders.get())
        while not controls.instructions.empty():
            simulation.say(controls.instructions.get())
        while not controls.actions.empty():
            match action := controls.actions.get():
                case "quit":
                    self.quit()
                case "reset":
                    simulation.reset()
                case "pause":
                    self._paused = not self._paused
                case _:
                    simulation.push(self._push, PUSH_ANGLES.get(action))

    def _send_steps(self) -> None:
        self._chunks.append(chunk := self._simulation.recorder.take())
        if self.stream:
            self.stream.send(Frame(self._taken_steps * self._dt, chunk, self._status, self._push_w))
        self._taken_steps, self._push_w = self._simulation.steps, None

    def _tend(self) -> None:
        """Do what is due only a few times a second."""
        if not self._simulation.switched and (newer := self._source.newer()):
            self._simulation.switch_to(newer)
        if any(viewer and viewer.closed for viewer in (self.stream, self.window)):
            self.quit()
        self._status = self._status_line()
        show_status(self._status)
        if self._paused and self.stream:
            self.stream.send(Frame(self._taken_steps * self._dt, None, self._status))

    def _status_line(self) -> str:
        simulation, env = self._simulation, self._simulation.env
        state = "paused" if self._paused else "fallen" if simulation.fallen else "run"
        if robot := simulation.switched:
            state = robot.modes.mode if state == "run" else state
            state += f" {robot.job.policies[robot.modes.switching.active].name}"
        parts = [f"{state} {simulation.steps * self._dt:.1f} s"]
        if (draft := self._controls.draft) is not None:
            return f"instruction: {draft[-DRAFT_SHOWN:]}_"
        if simulation.takes_instructions:
            parts.append(f'"{simulation.instruction}"')
        elif values := dict(zip(env.task.command_ranges, env.world.command[0].tolist())):
            words = [f"{name} {value:+z.2f}" for name, value in values.items()]
            parts.append(" ".join(words + ["(random)"] * (not self._controls.steered)))
        parts += [f"{self._pace:.2f}x", f"falls {simulation.counts['falls']}"]
        if self._source.following:
            parts.append(f"step {simulation.file.info.training.steps or 0:,}")
        return line_of(parts)
