"""What a live stream leaves behind, and the processes and sockets that it opens."""

import socket
import time
from contextlib import suppress

import numpy as np
import psutil
import rerun as rr

from tests.runtime.processes import WAIT_S


def free_ports():
    """The first of two neighbouring ports that nothing listens on."""
    while True:
        with suppress(OSError, OverflowError), socket.create_server(("127.0.0.1", 0)) as first:
            port = first.getsockname()[1]
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port


def listening(pid):
    family = [process := psutil.Process(pid), *process.children(recursive=True)]
    return {tuple(x.laddr) for member in family for x in member.net_connections() if x.status == "LISTEN"}


def drawing_process(pid):
    (found,) = (x for x in psutil.Process(pid).children() if "workflows.background" in " ".join(x.cmdline()))
    return found


def until(is_there):
    deadline_s = time.monotonic() + WAIT_S
    while not is_there():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


class Drawn:
    def __init__(self, path):
        self.chunks = list(rr.chunk.RrdReader(path).stream())

    def column(self, start, end, name):
        """The rows of the one entity whose path starts and ends so."""
        chosen = [x for x in self.chunks if x.entity_path.startswith(start) and x.entity_path.endswith(end)]
        assert len({x.entity_path for x in chosen}) == 1
        batches = [x.to_record_batch() for x in chosen]
        columns = [x[key] for x in batches for key in x.schema.names if key.endswith(f":{name}")]
        return np.array([row[0] for column in columns for row in column.to_pylist()])
