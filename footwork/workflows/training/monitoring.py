"""A run's contact with the outside: its logs, the progress bar, and requests to stop."""

import datetime
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from time import monotonic
from typing import Any, Self

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from footwork.formats.files import naming
from footwork.signals import handling
from footwork.workflows.training.wandb_logs import wandb_run

LINE_INTERVAL_S = 10.0
_NOT_SHOWN = ("return", "seconds", "steps", "faulty")


class Logs:
    """TensorBoard logs, written directly: torch's writer is slow to import and starts a thread."""

    def __init__(self, folder: Path, steps: int) -> None:
        """Points after `steps`, from a run that died before its next checkpoint, are marked as void."""
        folder.mkdir(parents=True, exist_ok=True)
        # A name of its own, since the last file may end in half a record.
        self._path = folder / f"events.out.tfevents.{time.time():.6f}.{steps:012d}"
        self._mirror: Callable[[int, Mapping[str, float]], None] | None = None
        self._append(file_version="brain.Event:2")
        self._append(step=steps + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, steps: int, metrics: Mapping[str, float]) -> None:
        """Log scalars at a step count."""
        values = [Summary.Value(tag=name, simple_value=value) for name, value in metrics.items()]
        self._append(step=steps, summary=Summary(value=values))
        if self._mirror:
            self._mirror(steps, metrics)

    @contextmanager
    def mirrored(self, project: str | None, config: Mapping[str, Any]) -> Iterator[None]:
        """Within the block, also log to this Weights & Biases project. With None, wandb is not imported."""
        try:
            with wandb_run(project, self._path.parent, config) if project else nullcontext() as self._mirror:
                yield
        finally:
            self._mirror = None

    def _append(self, **fields: object) -> None:
        with naming(self._path), self._path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())


class Progress:
    """A progress bar on standard error, or a plain line now and then if that is no terminal."""

    def __init__(self, first: int, total: int, *, shown: bool = True) -> None:
        self._first, self._total, self._shown = first, total, shown
        self._began = self._printed = monotonic()
        self._bar = None
        self._episodes: dict[str, float] = {}
        if shown and sys.stderr.isatty():
            from rich import console, progress, table

            self._bar = progress.Progress(
                progress.BarColumn(bar_width=20),
                progress.TextColumn("{task.description}", markup=False, table_column=table.Column()),  # wraps
                console=console.Console(stderr=True),
                auto_refresh=False,  # a drawing thread would take the interpreter from the learner
            )
            self._row = self._bar.add_task("starting", total=total, completed=first)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def update(
        self, steps: int, episode_return: float | None, logged: Mapping[str, float] | None = None
    ) -> None:
        """Show the steps, speed, time left and return, and the newest `logged` falls and task metrics."""
        for key, value in (logged or {}).items():
            group, _, name = key.partition("/")
            if group == "episode" and name not in _NOT_SHOWN:
                self._episodes[name] = value
        now = monotonic()
        due = steps >= self._total or now - self._printed >= (0.2 if self._bar else LINE_INTERVAL_S)
        if not (self._shown and due):
            return
        self._printed = now
        speed = (steps - self._first) / max(now - self._began, 1e-9)
        left = datetime.timedelta(seconds=round(min(max(self._total - steps, 0) / speed, 1e9)))
        text = f"{min(steps / self._total, 1):4.0%}  {steps:,} steps  {speed:,.0f} steps/s  {left} left"
        if episode_return is not None:
            text += f"  return {episode_return:.2f}"
        text += _episode_text(self._episodes)
        if self._bar:
            self._bar.update(self._row, completed=steps, description=text, refresh=True)
        else:
            print(text, file=sys.stderr, flush=True)


def _episode_text(episodes: Mapping[str, float]) -> str:
    """Falls are the episodes that end in one of the task's terminations."""
    rates = {"failed": "falls", "success": "success"}
    parts = [f"  {label} {episodes[name]:.0%}" for name, label in rates.items() if name in episodes]
    return "".join(parts + [f"  {name} {x:.3g}" for name, x in episodes.items() if name not in rates])


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C, SIGTERM, SIGHUP and closed output into an event, so that work can save first."""
    stop, numbers = threading.Event(), [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    with handling(lambda *_: stop.set(), *numbers), ExitStack() as stack:
        if threading.current_thread() is threading.main_thread() and sys.stdout and sys.stderr:
            stack.enter_context(redirect_stdout(_Output(sys.stdout, stop)))  # type: ignore[type-var]
            stack.enter_context(redirect_stderr(_Output(sys.stderr, stop)))  # type: ignore[type-var]
        yield stop


class _Output:
    """A stream that requests a stop, in place of raising, when its pipe or terminal has gone."""

    def __init__(self, stream: Any, stop: threading.Event) -> None:
        self._stream, self._stop = stream, stop

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._try(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._try(self._stream.flush)

    def _try(self, call: Any, *arguments: str) -> None:
        try:
            call(*arguments)
        except OSError:
            self._stop.set()
            with suppress(OSError), Path(os.devnull).open("wb") as null:  # or the last message would fail
                os.dup2(null.fileno(), self._stream.fileno())
