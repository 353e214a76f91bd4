"""The policy's process: it starts the control loop, answers it, and steps in if that is lost."""

import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np

from footwork.errors import UserError
from footwork.formats.deploy_log import Event, append_events
from footwork.signals import handling
from footwork.sim2real.runtime import control_loop
from footwork.sim2real.runtime.console import shielded_output, show_status, status_line
from footwork.sim2real.runtime.driver import Driver, Fault, Signal
from footwork.sim2real.runtime.guards import JointMap
from footwork.sim2real.runtime.link import (
    UNATTENDED_STOP,
    Job,
    Link,
    Order,
    Refusal,
    Reply,
    Report,
    Request,
    Result,
)
from footwork.sim2real.runtime.modes import DOWN, LINGER_S, Modes
from footwork.sim2real.runtime.policy_runner import PolicyRunner

LOOP_WATCHDOG_S = 0.5
"""The control loop is lost after this much silence, beyond the time for which it may rightly be quiet."""
_WARM_UP_LEAD_S = 0.001
_ECHO_S = 0.05  # a wrapper such as `timeout` or `uv run` passes on a signal that also came directly
_INTERRUPTS = (signal.SIGINT, signal.SIGTERM)
_TERMINAL_STOPS = (signal.SIGHUP, signal.SIGTSTP, signal.SIGQUIT)
_BACKGROUND_STOPS = (signal.SIGTTIN, signal.SIGTTOU)
_starting = threading.Lock()


class _Courier:
    """Passes events on in a thread of its own, so that no listener can hold the policy up."""

    def __init__(self, tell: Callable[[Event], None], on_error: Callable[[], None], wait_s: float) -> None:
        self._tell, self._on_error, self._wait_s = tell, on_error, wait_s
        self._events: queue.SimpleQueue[tuple[Event, threading.Event] | None] = queue.SimpleQueue()
        self._error: BaseException | None = None

    def post(self, event: Event) -> None:
        self._events.put((event, told := threading.Event()))
        told.wait(self._wait_s)

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._deliver, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._events.put(None)
            thread.join()
        if self._error:
            raise self._error

    def _deliver(self) -> None:
        for event, told in iter(self._events.get, None):
            try:
                self._tell(event)
            except BaseException as error:
                self._error = self._error or error
                self._on_error()
            told.set()


@contextmanager
def _without_working_folder() -> Iterator[None]:
    """Keep a child interpreter from importing from the working folder, unless this one already has."""
    here, files = Path.cwd(), (getattr(x, "__dict__", {}).get("__file__") for x in list(sys.modules.values()))
    homes = {Path(file.removesuffix("/__init__.py")).parent for file in files if isinstance(file, str)}
    with _starting:
        path, safe = sys.path, os.environ.get("PYTHONSAFEPATH")
        os.environ["PYTHONSAFEPATH"] = "1"  # until it takes over our path, which is after its first imports
        if all(home.resolve() != here for home in homes):
            sys.path = [entry for entry in path if Path(entry).resolve() != here]
        try:
            yield
        finally:
            sys.path = path
            if safe is None:
                del os.environ["PYTHONSAFEPATH"]


class Session:
    """One run, seen from the policy's process, which is also the control loop's watchdog."""

    def __init__(
        self,
        driver: Driver,
        job: Job,
        runner: PolicyRunner,
        tell: Callable[[Event], None],
        status: bool = False,
        watch: Callable[[Request, Reply, str], None] | None = None,
    ) -> None:
        """`watch` is shown each step and the status line, once the targets have gone. It must never wait."""
        try:
            pickle.dumps(driver)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise UserError(
                f"the driver cannot be sent to another process ({error}); "
                "define its class at the top of a module, and connect in open()"
            ) from error
        self._driver, self._job, self._runner, self._status = driver, job, runner, status
        # An emulator in lock step can wait for a listener, whose signals then come at a known step.
        self._courier = _Courier(tell, self.stop_unattended, min(1.0, job.patience_s / 4) * job.lockstep)
        self._link, self._far = Link.pair()
        self._watch, self._status_line = watch, ""
        self._mode: str | None = None
        self._steps = self._interrupts = 0
        self._stepping_in = False
        self._signals: deque[Order] = deque(maxlen=100)  # for when this process has stepped in
        self._interrupted_at_s = self._heard_at_s = self._time_s = 0.0

    def signal(self, signal: Order) -> None:
        """Send an operator's signal to the control loop, from any thread."""
        (self._signals.append if self._stepping_in else self._link.signal)(signal)

    def note(self, text: str) -> None:
        """Tell the listener of something that stops nothing."""
        self._courier.post(Event(self._time_s, "note", text))

    def stop_unattended(self, *_: object) -> None:
        """Stop in order, with nobody known to be there. A robot that needs support keeps standing."""
        self.signal(UNATTENDED_STOP)

    def run(self) -> Result:
        """Start the control loop's process, and answer it until the robot has stopped."""
        # Not a fork, which would copy the locks of ONNX Runtime's and the caller's threads.
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=control_loop.serve, args=(self._driver, self._job, self._far))
        ignoring = handling(signal.SIG_IGN, signal.SIGINT, *_TERMINAL_STOPS)  # the control loop inherits this
        hang_up_ignored = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN  # as under nohup
        with closing(self._far), ignoring, _without_working_folder():
            process.start()
        with ExitStack() as stack:
            stack.enter_context(handling(self._interrupt, *_INTERRUPTS))
            stack.enter_context(handling(self.stop_unattended, *_TERMINAL_STOPS[hang_up_ignored:]))
            stack.enter_context(handling(signal.SIG_IGN, *_BACKGROUND_STOPS))
            stack.enter_context(shielded_output())
            stack.enter_context(self._courier.running())
            stack.callback(process.join)
            stack.callback(self._link.close)  # however this ends, the control loop then knows
            if result := self._converse():
                return result
            process.kill()
            process.join(LOOP_WATCHDOG_S)  # a dead disk can keep it from ending
            return self._step_in()

    def _interrupt(self, number: int, _: object) -> None:
        """First the orderly stop, then the emergency stop, and then a way out of a hang."""
        before_s, self._interrupted_at_s = self._interrupted_at_s, time.monotonic()
        if self._interrupted_at_s - before_s < _ECHO_S and self._mode not in ("damp", "hold", "limp"):
            return
        self._interrupts += 1
        orderly = Signal.STOP if number == signal.SIGINT else UNATTENDED_STOP
        self.signal(orderly if self._interrupts == 1 else Signal.EMERGENCY)
        if self._interrupts > 2 and not self._stepping_in:
            raise KeyboardInterrupt

    def _converse(self) -> Result | None:
        """None if the control loop dies or hangs."""
        job, robot = self._job, self._driver.description
        members = job.policies
        limit_s = (
            LOOP_WATCHDOG_S + max(x.info.control_dt for x in members) + robot.stale_s + 2 * job.patience_s
        )
        lingering_s, warm_up_s = 0.0, None
        warms_up = not job.lockstep and self._runner.call_s < _WARM_UP_LEAD_S / 3
        while True:
            try:
                message = None if warm_up_s is None else self._link.receive(warm_up_s - time.monotonic())
                if message is None and warm_up_s is not None:
                    self._runner.warm_up()
                    warm_up_s = None
                message = message or self._link.receive(limit_s + lingering_s)
            except EOFError:
                return None
            if isinstance(message, Request):
                if warms_up:
                    warm_up_s = time.monotonic() + members[message.policy].info.control_dt - _WARM_UP_LEAD_S
                self._time_s, self._heard_at_s = message.time_s, time.monotonic()
                reply = self._runner.answer(message)
                self._link.send(reply)
                self._steps += reply.target is not None
                if self._watch:
                    self._watch(message, reply, self._status_line)
            elif isinstance(message, Event):
                self._time_s, self._heard_at_s = message.time_s, time.monotonic()
                if message.kind == "mode":
                    self._mode = message.name
                    if self._mode == "recover":  # the fall is over, so this watchdog is as quick as before
                        lingering_s = 0.0
                elif message.kind == "fault":  # with no valid state, it asks nothing more
                    lingering_s = LINGER_S[robot.control_mode]
                self._courier.post(message)
            elif isinstance(message, Report):
                member = members[self._runner.policy]
                name = member.name if job.others else ""
                self._status_line = status_line(message, member.info, self._runner.command, name)
                if self._status:
                    show_status(self._status_line)
            elif isinstance(message, Refusal):
                raise UserError(message.message)
            elif message is not None:
                return Result(*message)
            elif self._mode is not None:  # connecting may take any time
                return None
            else:
                time.sleep(0.01)

    def _step_in(self) -> Result:
        if self._mode is None:
            raise UserError(
                "the control loop's process ended as it started; see its error above, and in a script "
                'call deploy under `if __name__ == "__main__":`'
            )
        self._stepping_in = True
        detail, mode = "the control loop's process died or hung", self._mode
        lost_s = self._time_s + time.monotonic() - self._heard_at_s
        try:
            if not self._job.dry_run:
                mode = self._make_safe()
        except Exception as error:
            detail += f", and the robot could not be reached again ({error}): cut its power"
        events = [Event(lost_s, "fault", str(Fault.SENDER_LOST), detail)]
        events += [Event(lost_s, "mode", mode)] * (mode != self._mode)
        try:  # only now, since the disk may be what held the control loop up
            if self._job.log:
                append_events(self._job.log, events)
        except Exception as error:
            events.append(Event(lost_s, "note", f"that could not be added to the log ({error})"))
        for event in events:
            self._courier.post(event)
        return Result(mode, Fault.SENDER_LOST, detail, self._steps, 0, self._job.log)

    def _make_safe(self) -> str:
        """The table's response, from this process."""
        with closing(self._driver) as driver:
            driver.open()
            driver.reclaim()
            robot, joints = driver.description, JointMap(self._job.info, driver.description)
            state = control_loop.first_state(driver, max(control_loop.FIRST_STATE_S, self._job.patience_s))
            pose = joints.for_policy(state).joint_pos
            if not np.isfinite(pose).all():
                raise UserError("its joints read NaN")
            modes = Modes(self._job._replace(auto=False), robot, pose, lambda _: None)
            modes.powered = self._mode not in ("passive", "limp")
            if self._mode in DOWN:
                modes.mode = self._mode
            modes.trip(Fault.SENDER_LOST, "")
            while not modes.over:
                if modes.mode == "settle":  # it is held up until the second stop
                    driver.read(0.0)
                    self._signals += driver.orders().signals
                while self._signals:
                    modes.signal(self._signals.popleft())
                if command := modes.command():
                    driver.write(joints.for_driver(command))
                time.sleep(robot.period_s)
                modes.time_s += robot.period_s
            return modes.mode
