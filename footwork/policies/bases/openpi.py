"""A base policy on a server that speaks openpi's protocol: msgpack over a websocket, and never pickle."""

import logging
import os
import re
import socket
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import msgpack
import numpy as np
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from footwork.errors import UserError, without_secrets
from footwork.formats.dataset.units import WHICH_UNITS, Arm
from footwork.formats.policy_file import Chain
from footwork.formats.vla.base import BaseFailure, Needs, Plan, View
from footwork.formats.vla.images import frames_for
from footwork.policies.bases.conventions import Convention
from footwork.policies.bases.settings import DEFAULT_RATE_HZ, NO_CAMERA, BaseSettings

API_KEY_VARIABLE = "FOOTWORK_BASE_API_KEY"
"""Not a setting, since settings are saved with every run."""
DEFAULT_CAMERAS = {"observation/image": "scene", "observation/wrist_image": "wrist"}
DROID_CAMERAS = {"observation/exterior_image_1_left": "scene", "observation/wrist_image_left": "wrist"}
NO_PROMPT = "none"
MAX_ANSWER_BYTES = 64 << 20


class RemoteBase:
    """A base policy on an openpi server. The protocol has no batches, so each robot is one request."""

    def __init__(
        self,
        address: str,
        arm: Arm,
        settings: BaseSettings,
        control_dt: float | None = None,
        chain: Chain | None = None,
    ) -> None:
        self.name = f"the server {without_secrets(address)}"
        self._convention = Convention(
            self.name, arm, settings, settings.units, DEFAULT_RATE_HZ, control_dt, chain
        )
        self.step_s, self.needs = self._convention.step_s, Needs(instruction=settings.prompt_key != NO_PROMPT)
        is_droid = settings.actions.startswith("droid")
        self._splits_state = is_droid and settings.state_key == BaseSettings().state_key
        chosen = settings.camera_for or (DROID_CAMERAS if is_droid else DEFAULT_CAMERAS)
        self._camera_for = {key: camera for key, camera in chosen.items() if camera != NO_CAMERA}
        self.cameras = dict.fromkeys(self._camera_for.values(), settings.camera_size or settings.image_size)
        keys = [*self._camera_for, settings.state_key, settings.prompt_key]
        if len(set(keys)) < len(keys):
            raise UserError(f"the images, state and prompt each need a key of their own: {', '.join(keys)}")
        self._settings = settings
        self._lines = [_Line(address, self.name) for _ in range(settings.concurrency)]
        self._lines[0].open(settings.timeout_s)
        if settings.units is None and not settings.needs_chain:
            logging.getLogger(__name__).warning(
                f"{self.name} is taken to work in degrees; state its units: {WHICH_UNITS}"
            )

    def __call__(self, view: View) -> Plan:
        chunks = [self._chunk(answer) for answer in self._answers(self._requests(view))]
        if other := [len(chunk) for chunk in chunks if len(chunk) != len(chunks[0])]:
            raise BaseFailure(
                f"{self.name} gave {len(chunks[0])} steps and then {other[0]}; make its chunks all one length"
            )
        return Plan(self._convention.targets(np.stack(chunks), view))

    def close(self) -> None:
        """Close the connections. The next call opens others."""
        for line in self._lines:
            line.close()

    def _requests(self, view: View) -> list[dict[str, Any]]:
        settings, state = self._settings, self._convention.proprio(view.joint_pos)
        columns: dict[str, Any] = {settings.state_key: state}
        if self._splits_state:
            columns = {
                "observation/joint_position": state[:, :-1],
                "observation/gripper_position": state[:, -1:],
            }
        if self.needs.instruction:
            columns[settings.prompt_key] = view.instructions
        for key, camera in self._camera_for.items():
            frames = frames_for(self.name, view, camera, settings.image_size, pad=True)
            columns[key] = self._convention.images(frames)
        return [dict(zip(columns, row)) for row in zip(*columns.values())]

    def _answers(self, requests: list[dict[str, Any]]) -> list[dict]:
        """Each line takes the next request as soon as it is free. After a failure, none is sent."""
        waiting = deque(enumerate(requests))
        answers: dict[int, dict] = {}
        failures: list[Exception] = []

        def work(line: _Line) -> None:
            while not failures:
                try:
                    index, request = waiting.popleft()
                except IndexError:
                    return
                try:
                    answers[index] = line.ask(pack(request), self._settings.timeout_s)
                except Exception as error:
                    failures.append(error)

        # Not an executor's threads, which would keep the process alive for as long as a server hangs.
        threads = [
            threading.Thread(target=work, args=(x,), daemon=True) for x in self._lines[1 : len(requests)]
        ]
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            on_failure.callback(waiting.clear)
            for thread in threads:
                thread.start()
            work(self._lines[0])
            for thread in threads:
                thread.join()
            if failures:
                raise failures[0]
            on_failure.pop_all()
        return [answers[index] for index in range(len(requests))]

    def _chunk(self, answer: dict) -> np.ndarray:
        if (key := self._settings.action_key) not in answer:
            raise BaseFailure(
                f"{self.name} answered without {key!r}; set the action key to one of {_line(list(answer))}"
            )
        try:
            chunk = numbers(answer[key])
        except ValueError as error:
            raise BaseFailure(f"{self.name} sent {error}; check that it speaks openpi's protocol") from error
        self._convention.check(chunk)
        return chunk


class _Line:
    """One connection to a server, which is opened when it is first needed and again after a failure."""

    def __init__(self, address: str, name: str) -> None:
        self._address, self.name, self._timeout_s = address, name, 0.0
        self._closing = ExitStack()
        self._connection: ClientConnection | None = None

    def open(self, timeout_s: float) -> ClientConnection:
        self._timeout_s = timeout_s
        with self._explaining():
            return self._connection or self._connect()

    def ask(self, request: bytes, timeout_s: float) -> dict:
        connection = self.open(timeout_s)
        with self._explaining():
            return self._exchange(connection, request)

    def close(self) -> None:
        self._connection = None
        self._closing.close()

    def _connect(self) -> ClientConnection:
        key = os.environ.get(API_KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise BaseFailure(f"{API_KEY_VARIABLE} must be one line of ASCII; set it again")
        try:
            # Given a socket, websockets follows no redirect to a server that the user did not name.
            uri = parse_uri(self._address)
            direct = socket.create_connection((uri.host, uri.port), self._timeout_s)
            self._closing.enter_context(direct).settimeout(None)
            opening = connect(
                self._address,
                sock=direct,
                additional_headers={"Authorization": f"Api-Key {key}"} if key else None,
                compression=None,
                proxy=None,
                open_timeout=self._timeout_s,
                close_timeout=1,
                ping_interval=None,  # openpi's server answers no pings while it infers
                max_size=MAX_ANSWER_BYTES,
            )
            connection = self._closing.enter_context(opening)
        except TimeoutError:
            raise
        except (OSError, ValueError, WebSocketException) as error:
            cause = _line(str(getattr(error, "strerror", None) or error).replace(self._address, "it"))
            raise BaseFailure(
                f"cannot connect to {self.name} ({cause}); check the address, and that it has started"
            ) from error
        self._exchange(connection, None)  # it speaks first, with metadata that has no fixed keys
        self._connection = connection
        return connection

    def _exchange(self, connection: ClientConnection, request: bytes | None) -> dict:
        with _deadline(connection, self._timeout_s):
            if request is not None:
                # If it has closed, it may have said why first, and `recv` gives that.
                with suppress(ConnectionClosed):
                    connection.send(request)
            answer = connection.recv()
        if isinstance(answer, str):  # a traceback, whose last line names the fault
            raise BaseFailure(
                f"{self.name} failed with: {_line(answer)}; see its log, and check the keys that it expects "
                "for the cameras, state and prompt"
            )
        return unpack(answer)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Any failure ends the connection, so that a late answer is never taken for the next request's."""
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            try:
                yield
            except UserError as error:
                raise BaseFailure(str(error)) from error
            except TimeoutError as error:
                raise BaseFailure(
                    f"{self.name} did not answer within {self._timeout_s:g} s; "
                    "check that it is running, or raise the timeout"
                ) from error
            except (ConnectionClosed, OSError) as error:
                raise BaseFailure(
                    f"{self.name} closed the connection ({_line(error)}); see its log, and start it again"
                ) from error
            except ValueError as error:
                raise BaseFailure(
                    f"{self.name} sent {error}; check that it speaks openpi's protocol"
                ) from error
            on_failure.pop_all()


@contextmanager
def _deadline(connection: ClientConnection, timeout_s: float) -> Iterator[None]:
    """Cuts the socket, since `send` has no timeout and hangs on a server that has stopped reading."""
    expired = threading.Event()

    def cut() -> None:
        expired.set()
        with suppress(OSError):
            connection.socket.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(timeout_s, cut)
    timer.daemon = True
    timer.start()
    try:
        yield
    except ConnectionClosed:
        if not expired.is_set():
            raise
    finally:
        timer.cancel()
    if expired.is_set():
        raise TimeoutError


def _line(text: object) -> str:
    """The last line of what a server said, short and without terminal codes."""
    last = str(text).strip().rpartition("\n")[2][:300]
    return "".join(letter if letter.isprintable() else " " for letter in last)


def pack(message: dict[str, Any]) -> bytes:
    """Encode a request, in which an array becomes a map with keys of bytes."""
    return bytes(msgpack.packb(message, default=_as_map))


def unpack(data: bytes) -> dict:
    """Decode an answer. Arrays stay maps until `numbers` reads one, so that nothing else sent does harm."""
    try:
        message = msgpack.unpackb(data, strict_map_key=False)
    except (msgpack.UnpackException, ValueError, TypeError) as error:
        raise ValueError("bytes that are not msgpack") from error
    if not isinstance(message, dict):
        raise ValueError(f"a msgpack {type(message).__name__} in place of a map")
    return message


def numbers(value: Any) -> np.ndarray:
    """Decode an array of numbers from its map, or from nested lists."""
    try:
        if isinstance(value, dict):
            if not re.fullmatch(r"[<>|=]?[fiu][1248]", value[b"dtype"]):
                raise TypeError(value[b"dtype"])
            value = np.frombuffer(value[b"data"], value[b"dtype"]).reshape(value[b"shape"])
        array = np.asarray(value)
        if array.dtype.kind not in "fiu":
            raise TypeError(array.dtype)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError("actions that are not an array of numbers") from error
    return array.astype(np.float64)


def _as_map(array: np.ndarray) -> dict[bytes, Any]:
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}
