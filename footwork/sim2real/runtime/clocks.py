"""What paces the control loop, and tells it the time."""

import time

from footwork.sim2real.runtime.driver import Driver, State


class WallClock:
    """The control loop's clock on a real robot, in seconds since the run began."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._robot = driver, driver.description
        self._origin_s, self._due_s = time.monotonic(), 0.0

    def now(self) -> float:
        """The present time, in seconds since the run began."""
        return time.monotonic() - self._origin_s

    def next_state(self) -> tuple[State | None, float]:
        """Wait for a cycle to begin. Gives its state, if one came, and its time."""
        period_s = self._robot.period_s
        if not self._robot.streams:
            self._due_s = max(self._due_s + period_s, self.now())
            time.sleep(max(0.0, self._due_s - self.now()))
        state = self._driver.read(2 * period_s)
        if state is None or state.arrived_s is None:
            return state, self.now()
        return state, state.arrived_s - self._origin_s

    def reply_wait_s(self) -> float:
        """How long a cycle's command may wait for the policy. A later target goes with the next."""
        return self._robot.period_s


class CycleClock(WallClock):
    """The clock for an emulator in lock step: each cycle counts as one period, however long it takes."""

    def __init__(self, driver: Driver, patience_s: float) -> None:
        super().__init__(driver)
        self._patience_s, self._cycles = patience_s, 0

    def now(self) -> float:
        return self._cycles * self._robot.period_s

    def next_state(self) -> tuple[State | None, float]:
        self._cycles += 1
        asked_s = time.monotonic()
        state = self._driver.read(self._patience_s)
        if state is None and time.monotonic() - asked_s >= self._patience_s:
            self._patience_s = self._robot.period_s  # the emulator has gone, so wait no more
        return state, self.now()

    def reply_wait_s(self) -> float:
        return self._patience_s
