"""Choosing the command, and turning what goes wrong into one line."""

import atexit
import errno
import gc
import importlib
import io
import logging
import os
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from footwork.cli import help_cache
from footwork.errors import UserError, require_posix, unknown
from footwork.tasks.registry import TASKS
from footwork.version import VERSION

COMMANDS = {
    "train": "Train a task and export its policy file",
    "list": "Show the tasks, robots, learners and backends",
    "sweep": "Train over a grid or a search of settings, and rank the runs",
    "eval": "Score a policy file in simulation, or compare several",
    "play": "Run a policy live, and steer it",
    "replay": "Watch a policy or a recording in Rerun, or save it as a video",
    "export": "Write a checkpoint as a verified policy file",
    "import": "Turn a URDF or an MJCF into a robot to train",
    "import-policy": "Turn another stack's network into a policy file",
    "retarget": "Turn human motion, in BVH or SMPL, into a robot's clip",
    "demos": "Record demonstrations as a LeRobot dataset",
    "imitate": "Train the built-in VLA on datasets, by behaviour cloning",
    "finetune": "Improve a base policy: by a residual, by PPO through its flow, or by DAgger",
    "check": "Test a policy sim-to-sim in plain MuJoCo, and find its margins",
    "deploy": "Run a policy file on a robot",
    "emulate": "Emulate a robot in MuJoCo, over its real protocol",
    "identify": "Fit the simulation to a robot's log (system identification)",
    "markers": "Write the ArUco markers to print for an arm's objects",
    "inspect": "Check an SO-101's zero, gripper and camera",
}
_POSIX_COMMANDS = ("play", "deploy", "emulate", "inspect")
_REMEDIES = {
    errno.ENOSPC: "free some space on the disk",
    errno.EDQUOT: "free some space on the disk",
    errno.EACCES: "check its permissions, or choose another path",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # a path may have letters that its encoding lacks
    succeeded = _exit_quickly() if argv is None and _trains_a_built_in_task() else threading.Event()
    try:
        with _plain_log_lines():
            status = _run(list(sys.argv[1:] if argv is None else argv), own_process=argv is None)
        with suppress(BrokenPipeError):
            sys.stdout.flush()
    except UserError as error:
        return _report(f"error: {error}", 2)
    except BrokenPipeError:  # as from `| head`
        return 141
    except OSError as error:
        place = error.filename2 or error.filename
        remedy = _REMEDIES.get(error.errno or 0, "choose another path")
        return _report(f"error: {f'{place}: ' if place else ''}{error.strerror or error}; {remedy}", 2)
    except (MemoryError, RuntimeError) as error:
        # torch has no class of its own for this on a CPU.
        if not isinstance(error, MemoryError) and not any(
            words in str(error) for words in ("can't allocate memory", "out of memory")
        ):
            raise
        return _report("error: out of memory; use fewer environments or smaller networks", 2)
    except ModuleNotFoundError as error:
        if not _is_ours(error):
            raise
        remedy = "a robot's computer has only what `deploy` needs, so for the rest, in the clone, run"
        return _report(f"error: this needs the package {error.name}; {remedy}: pip install .", 2)
    except KeyboardInterrupt as error:
        return _report(str(error) or "interrupted", 130)
    finally:
        drop_unwritable_output()
    if not status:
        succeeded.set()
    return status


def _trains_a_built_in_task() -> bool:
    """Whether this process runs no code of the user's, which might leave a file open until the exit."""
    program = Path(sys.argv[0])
    is_footwork = program.name == "footwork" or program.parts[-2:] == ("footwork", "__main__.py")
    return is_footwork and sys.argv[1:2] == ["train"] and "".join(sys.argv[2:3]) in list(TASKS)


def _exit_quickly() -> threading.Event:
    """Once the event is set, skip taking torch apart at the exit, which takes a quarter of a second.

    The exit handlers of the libraries that load from here on still run first.
    """
    succeeded = threading.Event()
    atexit.register(lambda: succeeded.is_set() and os._exit(0))
    return succeeded


def drop_unwritable_output() -> None:
    """Discard what a closed or full stream holds, since Python's flush at exit would change the status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _run(args: list[str], own_process: bool = False) -> int:
    if not args or args[0] in ("-h", "--help", "help"):
        rows = "".join(f"  {name:15}{summary}\n" for name, summary in COMMANDS.items())
        print(f"usage: footwork COMMAND [OPTIONS]\n\n{rows}\n`footwork COMMAND --help` shows its options.")
    elif args[0] == "--version":
        print(f"footwork {VERSION}")
    elif args[0] not in COMMANDS:
        raise unknown("command", args[0], COMMANDS)
    elif own_process and help_cache.is_cacheable(args):
        help_cache.show(args, lambda: _run_command(args, own_process))
    else:
        return _run_command(args, own_process)
    return 0


def _run_command(args: list[str], own_process: bool) -> int:
    if args[0] in _POSIX_COMMANDS:
        require_posix(f"`footwork {args[0]}`")
    with _never_collected() if own_process else nullcontext():
        command = importlib.import_module(f"footwork.cli.{args[0].replace('-', '_')}_command")
    return command.run(args[1:]) or 0


@contextmanager
def _never_collected() -> Iterator[None]:
    """What imports make lives to the end. Searching it for garbage, again and again, takes about a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _is_ours(error: ModuleNotFoundError) -> bool:
    """An import that fails in a user's own task keeps its traceback."""
    *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
    return frame.f_globals.get("__name__", "").startswith("footwork.")


def _report(message: str, status: int) -> int:
    """Names come from users and from files, so line breaks and terminal codes in them are spelt out."""
    line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    with suppress(OSError):  # the reader or the terminal may have gone
        print(f"footwork: {line}", file=sys.stderr)
    return status


class _Stderr(logging.Handler):
    """Looks the stream up for each line, since a progress bar swaps it to keep lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a lost line must not end a run that is saving itself
            print(record.getMessage(), file=sys.stderr, flush=True)


@contextmanager
def _plain_log_lines() -> Iterator[None]:
    logger, handler = logging.getLogger("footwork"), _Stderr()
    before = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before[0])
        logger.propagate = before[1]
