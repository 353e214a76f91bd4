"""The whole `footwork train go2-walk` command against another trainer's, by the clock on the wall.

    python benchmarks/training.py --baseline "python other.py {policy} {seed}" \\
        --judge "footwork check {policy}"

In those commands, {policy} becomes the path of the policy file and {seed} the seed. A judge passes a policy
by its exit status of 0. The two trainers take turns, so that a change in the machine's load meets both.
"""

import argparse
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

TASK, SEEDS, TARGET = "go2-walk", (0, 1, 2, 3, 4), 2.0


@dataclass(frozen=True)
class Timed:
    seed: int
    seconds: float
    policy: Path
    passed: bool | None
    """None without a judge."""


@dataclass(frozen=True)
class Comparison:
    ours: list[Timed]
    baseline: list[Timed]

    @property
    def ratio(self) -> float | None:
        """The baseline's mean time over ours."""
        if not self.baseline:
            return None
        theirs, ours = (statistics.fmean(run.seconds for run in runs) for runs in (self.baseline, self.ours))
        return theirs / ours

    @property
    def passed(self) -> int:
        return sum(bool(run.passed) for run in self.ours)


def compare(
    seeds: Sequence[int] = SEEDS,
    baseline: str | None = None,
    judge: str | None = None,
    *,
    baseline_seeds: Sequence[int] | None = None,
    keep: Path | None = None,
    flags: Sequence[str] = (),
) -> Comparison:
    """Print a row for each run, and then the ratio. Runs and verdicts stay in `keep`, if it is given."""
    theirs = [] if not baseline else list(seeds if baseline_seeds is None else baseline_seeds)
    result = Comparison([], [])
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        print("| Trainer | Seed | Seconds | Judge |\n" + "|---" * 4 + "|")
        for seed in dict.fromkeys([*seeds, *theirs]):
            if seed in seeds:
                out = folder / f"{TASK}-{seed}"
                train = [sys.executable, "-m", "footwork", "train", TASK, "--seed", str(seed), *flags]
                result.ours.append(
                    _timed("footwork", [*train, "--out", str(out)], seed, out / "policy.onnx", judge)
                )
            if baseline and seed in theirs:
                policy = folder / f"baseline-{seed}.onnx"
                result.baseline.append(
                    _timed("baseline", _words(baseline, policy, seed), seed, policy, judge)
                )
    if result.ratio:
        print(f"\n{result.ratio:.2f} times as fast as the baseline; the target is {TARGET:g}.")
    if judge:
        print(f"The judge passes {result.passed} of our {len(result.ours)} policies.")
    return result


def _timed(trainer: str, command: list[str], seed: int, policy: Path, judge: str | None) -> Timed:
    began_s = time.perf_counter()
    done = _run(command)
    seconds = time.perf_counter() - began_s
    if done.returncode:
        raise SystemExit(f"{shlex.join(command)} failed:\n{done.stdout}")
    passed = None
    if judge:
        verdict = _run(_words(judge, policy, seed))
        if verdict.returncode not in (0, 1):
            raise SystemExit(f"the judge could not judge {policy}:\n{verdict.stdout}")
        policy.with_suffix(".txt").write_text(verdict.stdout)
        passed = not verdict.returncode
    said = {None: "", True: "passes", False: "fails"}[passed]
    print(f"| {trainer} | {seed} | {seconds:.1f} | {said} |", flush=True)
    return Timed(seed, seconds, policy, passed)


def _words(command: str, policy: Path, seed: int) -> list[str]:
    words = shlex.split(command)
    return [word.replace("{policy}", str(policy)).replace("{seed}", str(seed)) for word in words]


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        )
    except OSError as error:
        raise SystemExit(f"cannot run {command[0]}: {error.strerror}") from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--baseline", help="the other trainer's command")
    parser.add_argument("--baseline-seeds", nargs="+", type=int, help="by default, the same as ours")
    parser.add_argument("--judge", help="the command that judges each policy")
    parser.add_argument("--keep", type=Path, help="a new folder for the runs and the judge's reports")
    parser.add_argument("--flags", type=shlex.split, default=(), help="for ours, as in --flags='--threads 1'")
    compare(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
