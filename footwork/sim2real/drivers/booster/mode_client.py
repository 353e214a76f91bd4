"""The client of the robot's service for its modes. Import this inside `optional("booster")`."""

import json
import time
import uuid
from collections import deque
from contextlib import suppress

from footwork.sim2real.drivers import dds
from footwork.sim2real.drivers.booster import idl
from footwork.sim2real.drivers.booster.codec import CHANGE_MODE, GET_MODE, REQUEST_TOPIC, RESPONSE_TOPIC, Mode
from footwork.sim2real.drivers.booster.discovery import Participant

_DEPTH = 32
_RESEND_S = 0.1


class ModeClient:
    """Only `await_mode` waits. Otherwise, answers come in by `listen`."""

    def __init__(self, participant: Participant) -> None:
        self._participant = participant
        self._requests = participant.writer(REQUEST_TOPIC, idl.Request, _DEPTH)
        self._responses = participant.reader(RESPONSE_TOPIC, idl.Response, _DEPTH, wakes=False)
        self._pending: deque[str] = deque(maxlen=_DEPTH)
        self._change = ""
        self.mode: Mode | None = None
        """The last that the robot has reported since a change was asked for."""
        self.error = 0
        """The status with which it refused that change."""

    def ask(self) -> None:
        """Ask which mode the robot is in."""
        self._pending.append(self._call(GET_MODE, ""))

    def change(self, mode: Mode) -> None:
        """Ask for a mode. Answers to earlier questions no longer count."""
        self._pending.clear()
        self.mode, self.error = None, 0
        self._change = self._call(CHANGE_MODE, json.dumps({"mode": int(mode)}))

    def listen(self) -> None:
        """Take in the answers that have come. Other programs' answers come on the same topic."""
        for response in dds.take(self._responses, _DEPTH):
            with suppress(ValueError, KeyError, TypeError):
                status = int(json.loads(response.header)["status"])
                if response.uuid == self._change:
                    self.error = status
                elif response.uuid in self._pending and not status:
                    number = json.loads(response.body)["mode"]
                    self.mode = Mode(number) if number in tuple(Mode) else Mode.UNKNOWN

    def await_mode(self, timeout_s: float) -> Mode | None:
        """Ask until the robot tells its mode, or give None after the time-out."""
        deadline_s, again_s, self.mode = time.monotonic() + timeout_s, 0.0, None
        self._pending.clear()
        while self.mode is None and (now_s := time.monotonic()) < deadline_s:
            if now_s >= again_s:
                again_s = now_s + _RESEND_S
                self._participant.announce()
                self.ask()
            time.sleep(0.002)
            self.listen()
        return self.mode

    def _call(self, api_id: int, body: str) -> str:
        identity = str(uuid.uuid4())
        self._requests.write(idl.Request(identity, json.dumps({"api_id": api_id}), body))
        return identity
