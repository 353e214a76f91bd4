"""How far a run has come, on standard error."""

import datetime
import sys
from time import monotonic
from typing import Self

LINE_INTERVAL_S = 10.0


class Progress:
    """A bar on a terminal, and elsewhere a plain line now and then."""

    def __init__(self, first: int, total: int, *, shown: bool = True) -> None:
        self._first, self._total, self._shown = first, total, shown
        self._began = self._printed = monotonic()
        self._bar = None
        if shown and sys.stderr.isatty():
            from rich import console, progress

            self._bar = progress.Progress(
                progress.BarColumn(),
                progress.TextColumn("{task.description}", markup=False),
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

    def update(self, steps: int, episode_return: float | None) -> None:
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
        if self._bar:
            self._bar.update(self._row, completed=steps, description=text, refresh=True)
        else:
            print(text, file=sys.stderr, flush=True)
