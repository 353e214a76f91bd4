"""The control loop: the only process that talks to the robot.

It outlives the policy's process, so that its watchdogs can leave the robot safe.
"""

import gc
import os
import signal
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import numpy as np

from footwork.errors import UserError
from footwork.formats.deploy_log import Event
from footwork.sim2real.runtime.clocks import CycleClock, WallClock
from footwork.sim2real.runtime.console import shielded_output
from footwork.sim2real.runtime.driver import (
    Driver,
    Fault,
    MotorCommand,
    OperatorInput,
    Signal,
    State,
    Status,
)
from footwork.sim2real.runtime.guards import JointMap, readings_of, tilt_of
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
    floats,
)
from footwork.sim2real.runtime.modes import Modes
from footwork.sim2real.runtime.recorder import Recorder
from footwork.sim2real.runtime.switching import blaming, check_policies, guards_of

EMULATOR_ONLY = "--lockstep and --patience slacken the guards; use them with an emulator only"
FIRST_STATE_S = 5.0
POLICY_WATCHDOG_S = 0.1
"""The policy is lost after this much silence, or three control periods if that is longer."""
_REPORT_S = 0.2
_MAX_NOTES = 1000


def serve(driver: Driver, job: Job, link: Link) -> None:
    """Run the control loop's process, which sends events and then a `Result` or a `Refusal`."""
    os.setsid()  # out of reach of the terminal's Ctrl-C, Ctrl-Z and hang-up
    with shielded_output(), closing(driver):
        try:
            loop = ControlLoop(driver, job, link)
        except (UserError, OSError) as error:
            link.send(Refusal(str(error)))
            return
        signal.signal(signal.SIGTERM, lambda *_: loop.signals.append(Signal.EMERGENCY))
        gc.freeze()  # a full collection of all that was imported would take several cycles
        loop.run()
    link.flush()


def first_state(driver: Driver, timeout_s: float) -> State:
    """Wait for the driver's first state, or raise `UserError` after the time-out."""
    deadline_s = time.monotonic() + timeout_s
    while time.monotonic() < deadline_s:
        if state := driver.read(0.1):
            return state
        time.sleep(driver.description.period_s)
    clue = "".join(f" ({detail})" for detail in driver.faults().values())
    raise UserError(f"no state came from the robot in {timeout_s:g} s{clue}; check its power and its cable")


class ControlLoop:
    """Reads each state, runs the guards and watchdogs, asks the policy, and writes the motor command."""

    def __init__(self, driver: Driver, job: Job, link: Link) -> None:
        """Connects, and takes control unless there is a reason to refuse."""
        self._driver, self._job, self._link = driver, job, link
        self.signals: list[Order] = []
        hoped_for_emulator = driver.description.allows_lockstep
        driver.open()
        self._robot = driver.description
        check_policies(job, self._robot)
        self._map, self._guards = JointMap(job.info, self._robot), guards_of(job, self._robot)
        self._control_dts = [member.info.control_dt for member in job.policies]
        first = self._valid_state()
        emulated = self._robot.allows_lockstep and driver.is_emulator()
        if (job.lockstep or job.patience_s) and hoped_for_emulator and not emulated:
            raise UserError(EMULATOR_ONLY)
        self._robot = replace(self._robot, allows_lockstep=emulated)
        warnings: list[str] = []
        for member in job.policies:
            with blaming(member, job):
                warnings += driver.check_policy(member.info)
        self._recorder = Recorder(job, driver, first)
        try:
            if not job.dry_run:
                driver.take_control()
                first = self._valid_state()  # that took time, and may have let the robot sink
        except BaseException:
            self._recorder.close(keep=False)
            raise
        self._clock = CycleClock(driver, job.patience_s) if job.lockstep else WallClock(driver)
        self._modes = Modes(job, self._robot, first.joint_pos, self._tell)
        slack_s = 0.0 if job.lockstep else job.patience_s
        self._stale_s = max(self._robot.stale_s, slack_s)
        self._watchdog_s = max(POLICY_WATCHDOG_S, 3 * max(self._control_dts), slack_s)
        self._state_s = self._tick_s = self._reply_due_s = 0.0
        self._request: Request | None = None
        self._step: tuple[Request, Reply] | None = None
        self._unlogged: State | None = None
        self._imu_quat = first.imu_quat
        self._operator = OperatorInput()
        self._sent: MotorCommand | None = None
        self._wire: MotorCommand | None = None
        self._noted: set[str] = set()
        self._steps = self._late_steps = self._cycles = 0
        self._report_due_s, self._reported_at_s = _REPORT_S, time.monotonic()
        self._tell(Event(0.0, "mode", "passive"))
        if job.dry_run:
            self._note("this is a dry run: nothing is sent, so no key moves or stops the robot")
        for text in warnings:
            self._note(text)
        if finding := self._guards[0].check_readings(readings_of(first)):  # it lies there, and can recover
            self._modes.trip(*finding)

    def run(self) -> Result:
        """Cycle until a stop has latched, and report how the run ended."""
        while not self._modes.over:
            self.cycle()
        fault, detail = next(iter(self._modes.faults.items()), (None, ""))
        counts = self._steps, self._late_steps
        result = Result(self._modes.mode, fault, detail, *counts, self._job.log, self._modes.recoveries)
        self._link.send(result)
        self._recorder.close()
        return result

    def cycle(self) -> None:
        """Run one cycle. Each part catches its own errors, so the command goes out whatever failed before."""
        for part in (self._sense, self._hear_driver, self._hear_policy, self._send, self._log):
            self._guarded(part)

    def _guarded(self, part: Callable[[], None]) -> None:
        try:
            part()
        except Exception as error:
            self._modes.time_s = max(self._modes.time_s, self._clock.now())
            self._modes.trip(Fault.EXCEPTION, f"{type(error).__name__}: {error}")
            time.sleep(self._robot.period_s)  # a read that fails at once no longer paces the loop

    def _valid_state(self) -> State:
        state = self._map.for_policy(first_state(self._driver, max(FIRST_STATE_S, self._job.patience_s)))
        lacks_imu = state.imu_quat is None or state.imu_gyro is None
        if lacks_imu and {"imu_quat", "imu_gyro"} & set(self._job.all_inputs):
            raise UserError("the policy needs an IMU, and the driver reads none; use another policy")
        finding = self._guards[0].check_readings(readings_of(state))
        if finding and finding[0] is Fault.TILT and self._job.recovers:
            finding = None
        for fault, detail in (*([finding] if finding else []), *self._driver.faults().items()):
            raise UserError(f"the robot is not fit to start ({fault}: {detail}); put that right first")
        try:  # a start that was asked for before there was a robot to see is dropped
            called_off = {Signal.STOP, Signal.EMERGENCY, UNATTENDED_STOP} & set(self._link.signals())
        except EOFError:
            called_off = {Signal.STOP}
        if called_off:
            raise UserError("stopped before the robot was sent anything")
        return state

    def _sense(self) -> None:
        modes = self._modes
        state, time_s = self._clock.next_state()
        modes.time_s = max(modes.time_s, time_s)
        if state is None:
            if modes.time_s - self._state_s > self._stale_s:
                modes.trip(Fault.STALE_STATE, f"no state came for {self._stale_s:g} s")
            return
        self._unlogged = state = self._map.for_policy(state)
        self._state_s = modes.time_s
        readings = readings_of(state)
        if finding := self._guards[modes.switching.active].check_readings(readings):
            modes.trip(*finding)
        if finding is None or finding[0] is not Fault.NOT_FINITE:
            modes.joint_pos = state.joint_pos
            if self._job.recovers and state.imu_quat is not None:
                modes.tilt = tilt_of(*state.imu_quat)
            driven = modes.powered and not modes.latched and modes.mode != "fallen"
            if driven and (finding := self._guards[0].check_speed(state)):
                modes.trip(*finding)
            # The state nearest to the step's time, which may be a little before it.
            if self._request is None and modes.time_s >= self._tick_s - self._robot.period_s / 2:
                self._ask(readings.tobytes(), state.joint_torque if self._job.watched else None)

    def _ask(self, readings: bytes, joint_torque: np.ndarray | None) -> None:
        modes, incoming = self._modes, self._modes.incoming
        policy = modes.switching.active if incoming is None else incoming
        starts, idle = incoming is not None, modes.switching.idles(modes.time_s)
        control_dt = self._control_dts[policy]
        torque = None if joint_torque is None else np.asarray(joint_torque, np.float32).tobytes()
        _, command, sticks = self._operator
        self._request = Request(
            modes.time_s, modes.mode, modes.drives, readings, command, sticks, torque, policy, starts, idle
        )
        self._link.send(self._request)
        self._operator, self._reply_due_s = OperatorInput(), time.monotonic() + self._clock.reply_wait_s()
        # After a hold-up, steps go on from now. They never come in a burst.
        on_time = modes.time_s - self._tick_s < control_dt / 2
        self._tick_s = (self._tick_s if on_time else modes.time_s) + control_dt

    def _hear_driver(self) -> None:
        """While the policy computes."""
        for fault, detail in self._driver.faults().items():
            self._modes.trip(fault, detail)
        operator = self._driver.orders()
        self.signals += operator.signals
        if operator.command is not None:
            self._operator = operator

    def _hear_policy(self) -> None:
        modes, request, reply = self._modes, self._request, None
        try:
            self.signals += self._link.signals()
            if request is not None:
                urgent = modes.latched or self.signals
                reply = self._link.receive(0.0 if urgent else self._reply_due_s - time.monotonic())
        except EOFError:
            modes.trip(Fault.POLICY_LOST, "the policy's process has ended")
        while self.signals:
            modes.signal(self.signals.pop(0))
        if request is not None and reply is not None:
            self._request = None
            self._take(request, reply)
        elif request is not None and not modes.latched:
            silence_s = modes.time_s - request.time_s
            if silence_s > self._watchdog_s:
                modes.trip(Fault.POLICY_LOST, f"the policy's process has not answered for {silence_s:.2f} s")

    def _take(self, request: Request, reply: Reply) -> None:
        modes = self._modes
        if reply.error:
            modes.trip(Fault.EXCEPTION, reply.error)
        elif not (request.drive and modes.drives):
            return
        elif request.policy != (modes.incoming if request.starts else modes.switching.active):
            return  # a stop or another order has overtaken this step
        elif reply.target is None and modes.mode == "ready":
            self._note(f"waiting for {reply.lacking}")
        elif reply.target is None and request.starts:
            modes.call_off(f"{self._job.policies[request.policy].name} cannot start without {reply.lacking}")
        elif reply.target is None:
            modes.trip(Fault.INPUT_LOST, f"there is no fresh {reply.lacking}")
        elif finding := self._guards[request.policy].check_target(floats(reply.target)):
            modes.trip(*finding)
        else:
            command = floats(reply.inputs.get("command", b"")).tolist()
            modes.follow(floats(reply.target), reply.playing, command, request.starts)
            self._step = request, reply

    def _send(self) -> None:
        command, step, self._step = self._modes.command(), self._step, None
        fresh = command is not self._sent
        if command is not None and not self._job.dry_run:
            if fresh or self._wire is None:
                self._wire, self._sent = self._map.for_driver(command), command
            self._driver.write(self._wire)
        sent_s = self._clock.now()
        if fresh and self._sent is not None:
            self._recorder.add("sent", sent_s, self._sent._asdict() | {"velocity": self._sent.speeds})
        if step is not None:
            request, reply = step
            self._steps += 1
            self._late_steps += sent_s - request.time_s > self._control_dts[request.policy] / 2
            values = {name: floats(x) for name, x in reply.inputs.items()}
            row = {"joint_target": floats(reply.target or b""), "latency_s": sent_s - request.time_s}
            self._recorder.tick(request.time_s, request.policy, values | row)

    def _log(self) -> None:
        state, self._unlogged = self._unlogged, None
        if state is not None:
            self._recorder.add("states", self._state_s, state._asdict())
            self._imu_quat = state.imu_quat  # a report may fall due in a cycle that has no state
        self._cycles += 1
        if self._modes.time_s >= self._report_due_s:
            self._report()
        if self._recorder.failure:
            self._note(f"the log has stopped ({self._recorder.failure}), and the run goes on")

    def _report(self) -> None:
        now_s, status = time.monotonic(), Status()
        loop_hz = self._cycles / (now_s - self._reported_at_s)
        self._cycles, self._reported_at_s, self._report_due_s = 0, now_s, self._modes.time_s + _REPORT_S
        try:
            for text in self._driver.warnings():
                self._note(text)
            status = self._driver.status()
        except Exception as error:  # no reason to drop a robot
            self._note(f"the driver cannot report its status ({type(error).__name__}: {error})")
        if Fault.POLICY_LOST not in self._modes.faults:
            tilt = None if self._imu_quat is None else tilt_of(*self._imu_quat)
            self._link.send(Report(self._modes.mode, loop_hz, tilt, status))

    def _note(self, text: str) -> None:
        if text not in self._noted and len(self._noted) < _MAX_NOTES:
            self._noted.add(text)
            self._tell(Event(self._modes.time_s, "note", text))

    def _tell(self, event: Event) -> None:
        self._link.send(event)
        self._recorder.event(event)
