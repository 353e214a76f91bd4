"""The runs that the benchmarks share. Give them all one folder, and nothing is trained twice."""

import json
import resource
import shlex
import statistics
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from footwork.workflows.loading import open_file


class Run(NamedTuple):
    path: Path
    cpu_minutes: float
    """Of the whole command, from its start to the exported file."""

    @property
    def steps(self) -> int:
        return open_file(self.path).info.training.steps


def made(folder: Path, name: str, command: str) -> Run:
    """Run `footwork COMMAND --out NAME` in the folder, unless that was done."""
    words, receipt = shlex.split(command), folder / f"{name}.json"
    if not receipt.exists():
        folder.mkdir(parents=True, exist_ok=True)
        before_s = _children_cpu_s()
        done = subprocess.run(
            [sys.executable, "-m", "footwork", *words, "--out", name],
            cwd=folder,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"footwork {command} failed:\n{done.stderr[-2000:]}")
        receipt.write_text(json.dumps({"command": words, "cpu_s": _children_cpu_s() - before_s}))
    kept = json.loads(receipt.read_text())
    if kept["command"] != words:
        sys.exit(f"{folder / name} came from another command: footwork {shlex.join(kept['command'])}")
    return Run(folder / name, kept["cpu_s"] / 60)


def trained(folder: Path, task: str, seed: int, flags: str = "", name: str = "") -> Run:
    """A run of `footwork train` on one thread. Seed 0 without flags is the shipped policy's."""
    return made(folder, f"{name or task}-{seed}", f"train {task} {flags} --threads 1{seed_flag(seed)}")


def seed_flag(seed: int) -> str:
    return f" --seed {seed}" if seed else ""


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def spread(values: Iterable[float], form: str = ".2f") -> str:
    """The mean over seeds, with the lowest and the highest unless they print alike."""
    values = list(values)
    mean, low, high = (format(x, form) for x in (statistics.fmean(values), min(values), max(values)))
    return mean if low == high else f"{mean} ({low} to {high})"


def minutes(runs: Iterable[Run]) -> str:
    return f"{statistics.fmean(run.cpu_minutes for run in runs):.1f}"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|", flush=True)
