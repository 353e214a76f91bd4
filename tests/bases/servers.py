"""A policy server on the loopback interface, which shares no code with the client."""

import threading
from contextlib import contextmanager, suppress

import msgpack
import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve


def array(values, dtype="<f4"):
    values = np.asarray(values, dtype)
    return {b"__ndarray__": True, b"data": values.tobytes(), b"dtype": dtype, b"shape": values.shape}


def _decoded(entry):
    if b"__ndarray__" not in entry:
        return entry
    return np.frombuffer(entry[b"data"], entry[b"dtype"]).reshape(entry[b"shape"])


@contextmanager
def serving(handler, **options):
    """Yields the address at which `handler` gets each connection."""

    def quietly(connection):
        with suppress(ConnectionClosed):
            handler(connection)

    with serve(quietly, "127.0.0.1", 0, max_size=None, close_timeout=1, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def answering(policy):
    """A handler. `policy` gives a map to pack, a frame to send as it is, or None to close."""

    def handler(connection):
        connection.send(msgpack.packb({"anything": 1}))
        for frame in connection:
            answer = policy(msgpack.unpackb(frame, object_hook=_decoded))
            if answer is None:
                return
            connection.send(msgpack.packb(answer) if isinstance(answer, dict) else answer)

    return handler


def hold_still(question):
    return {"actions": array([question["observation/state"]] * 4), "server_timing": {"infer_ms": 1.0}}
