"""The policy's process: it starts the control loop, answers it, and steps in if that is lost."""

import multiprocessing
import pickle
import signal
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np

from footwork.errors import UserError
from footwork.formats.deploy_log import Event
from footwork.signals import handling
from footwork.sim2real.runtime import control_loop
from footwork.sim2real.runtime.driver import Driver, Fault, Signal
from footwork.sim2real.runtime.guards import JointMap
from footwork.sim2real.runtime.link import Job, Link, Refusal, Request, Result
from footwork.sim2real.runtime.modes import LINGER_S, Modes
from footwork.sim2real.runtime.policy_runner import PolicyRunner

LOOP_WATCHDOG_S = 0.5
"""The control loop is lost after this much silence, beyond the time for which it may rightly be quiet."""
_WARM_UP_LEAD_S = 0.001


class Session:
    """One run, seen from the policy's process, which is also the control loop's watchdog."""

    def __init__(self, driver: Driver, job: Job, runner: PolicyRunner, tell: Callable[[Event], None]) -> None:
        try:
            pickle.dumps(driver)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise UserError(
                f"the driver cannot be sent to another process ({error}); "
                "define its class at the top of a module, and connect in open()"
            ) from error
        self._driver, self._job, self._runner, self._tell = driver, job, runner, tell
        self._link, self._far = Link.pair()
        self._mode: str | None = None
        self._steps = self._interrupts = 0
        self._stepping_in = False

    def signal(self, signal: Signal) -> None:
        """Send an operator's signal to the control loop, from any thread."""
        self._link.signal(signal)

    def run(self) -> Result:
        """Start the control loop's process, and answer it until the robot has stopped."""
        # Not a fork, which would copy the locks of ONNX Runtime's and the caller's threads.
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=control_loop.serve, args=(self._driver, self._job, self._far))
        with closing(self._far), handling(signal.SIG_IGN, signal.SIGINT):  # which the control loop inherits
            process.start()
        with handling(self._interrupt, signal.SIGINT, signal.SIGTERM):
            try:
                if result := self._converse():
                    return result
                process.kill()
                process.join()
                return self._step_in()
            finally:
                self._link.close()  # however this ended, the control loop now knows
                process.join()

    def _interrupt(self, *_: object) -> None:
        """First the orderly stop, then the emergency stop, and then a way out of a hang."""
        self._interrupts += 1
        self.signal(Signal.STOP if self._interrupts == 1 else Signal.EMERGENCY)
        if self._interrupts > 2 and not self._stepping_in:
            raise KeyboardInterrupt

    def _converse(self) -> Result | None:
        """None if the control loop dies or hangs."""
        job, robot = self._job, self._driver.description
        limit_s = LOOP_WATCHDOG_S + job.info.control_dt + robot.stale_s + 2 * job.patience_s
        lingering_s, warm_up_s = 0.0, None
        warms_up = not job.lockstep and self._runner.call_s < _WARM_UP_LEAD_S / 3
        while True:
            try:
                message = None if warm_up_s is None else self._link.receive(warm_up_s - time.monotonic())
                if message is None and warm_up_s is not None:
                    self._runner.warm_up()
                message, warm_up_s = message or self._link.receive(limit_s + lingering_s), None
            except EOFError:
                return None
            if isinstance(message, Request):
                if warms_up:
                    warm_up_s = time.monotonic() + job.info.control_dt - _WARM_UP_LEAD_S
                reply = self._runner.answer(message)
                self._link.send(reply)
                self._steps += reply.target is not None
            elif isinstance(message, Event):
                if message.kind == "mode":
                    self._mode = message.name
                elif message.kind == "fault":  # with no valid state, it asks nothing more
                    lingering_s = LINGER_S[robot.control_mode]
                self._tell(message)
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
        try:
            if not self._job.dry_run:
                mode = self._make_safe()
        except Exception as error:
            detail += f", and the robot could not be reached again ({error}): cut its power"
        self._tell(Event(0.0, "fault", str(Fault.SENDER_LOST), detail))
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
            modes.trip(Fault.SENDER_LOST, "")
            while not modes.over:
                if command := modes.command():
                    driver.write(joints.for_driver(command))
                time.sleep(robot.period_s)
                modes.time_s += robot.period_s
            return modes.mode
