"""`footwork emulate` and `footwork deploy` as processes of their own."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from footwork.errors import UserError
from footwork.formats.deploy_log import read_log

WAIT_S = 600
ROOT = Path(__file__).parents[2]


@contextmanager
def python(*args, **options):
    """The process is killed at the end, if it still runs."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": path}
    command = [sys.executable, *map(str, args)]
    with subprocess.Popen(command, text=True, env=env, **streams | options) as process:
        try:
            yield process
        finally:
            process.kill()


def footwork(*args, **options):
    return python("-m", "footwork", *args, **options)


def sender_of(process):
    """The id of the sender that this `footwork deploy` started. Linux only."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return next(int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes())


def await_line(process, start):
    """Read standard error up to a line that starts so."""
    seen = []
    for line in process.stderr:
        if line.startswith(start):
            return line
        seen.append(line)
    raise AssertionError(f"no line starts with {start!r}:\n{''.join(seen)}")


def await_log(path, is_there, process=None):
    deadline = time.monotonic() + WAIT_S
    while time.monotonic() < deadline:
        with suppress(UserError):
            if is_there(log := read_log(path)):
                return log
        assert not process or process.poll() is None, process.stderr and process.stderr.read()
        time.sleep(0.2)
    raise AssertionError(f"it never came: {read_log(path).events}")


class Emulator:
    def __init__(self, process):
        self.process = process
        line = next((x for x in process.stdout if x.startswith("{")), "")  # a plug-in's library may print too
        assert line, process.stderr.read()
        self.address = json.loads(line)["deploy"]
        self.flags = [word for key, x in self.address.items() for word in (f"--{key.replace('_', '-')}", x)]

    def tell(self, word):
        self.process.stdin.write(f"{word}\n")
        self.process.stdin.flush()

    def report(self):
        """Ends it."""
        out, err = self.process.communicate("quit\n", timeout=WAIT_S)
        assert self.process.returncode == 0, err
        return json.loads(out.splitlines()[-1])


@contextmanager
def emulator(*args):
    with footwork("emulate", *args, "--json") as process:
        yield Emulator(process)
