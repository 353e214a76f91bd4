"""Calls to the service that starts and stops the robot's built-in controller."""

import json
import time

from footwork.errors import UserError
from footwork.sim2real.drivers import dds
from footwork.sim2real.drivers.unitree import idl

REQUEST_TOPIC, RESPONSE_TOPIC = "rt/api/motion_switcher/request", "rt/api/motion_switcher/response"
CHECK, RELEASE = 1001, 1003
UNKNOWN_API = 3203
_RELEASES = 5
_RESEND_S = 1.0


class Switcher:
    def __init__(self, participant: dds.Participant, timeout_s: float) -> None:
        self._requests = participant.writer(REQUEST_TOPIC, idl.Request)
        self._responses = participant.reader(RESPONSE_TOPIC, idl.Response, depth=16, wakes=False)
        self._timeout_s = timeout_s

    def controller(self) -> str:
        """The name of the one that runs, which is empty if none does."""
        try:
            return str(json.loads(self._call(CHECK))["name"])
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise _by_hand("answers in a form that footwork does not know") from error

    def release(self) -> None:
        for _ in range(_RELEASES):
            self._call(RELEASE)
            if not self.controller():
                return
            time.sleep(_RESEND_S)
        raise _by_hand("does not let the built-in controller go")

    def _call(self, api_id: int) -> str:
        identity = idl.Identity(time.monotonic_ns(), api_id)
        header = idl.RequestHeader(identity, idl.Lease(0), idl.RequestPolicy(0, False))
        deadline_s, sent_s = time.monotonic() + self._timeout_s, -_RESEND_S
        while (now_s := time.monotonic()) < deadline_s:
            # Sent again, since the robot may not have discovered our reader by its first answer.
            if now_s - sent_s >= _RESEND_S and self._requests.get_matched_subscriptions():
                self._requests.write(idl.Request(header, "{}", []))
                sent_s = now_s
            for response in dds.take(self._responses, 16):
                if response.header.identity.id != identity.id:
                    continue
                if response.header.status.code:
                    raise _by_hand(f"answers with the error {response.header.status.code}")
                return str(response.data)
            time.sleep(0.01)
        raise _by_hand("does not answer")


def _by_hand(trouble: str) -> UserError:
    return UserError(
        f"the robot's motion_switcher {trouble}; switch its controller off by hand, and add --skip-release"
    )
