"""The speed of training, as whole commands and as ratios within one run. It needs a quiet Linux machine.

    python benchmarks/speed.py [ROW...] --baseline "old/bin/footwork" --judge "footwork check {policy}"

The baseline is an older footwork, and T is its `train go2-walk`. In a judge's or a rival's command, {policy}
becomes the path of the policy file and {seed} the seed. A judge passes a policy by its exit status of 0.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

OURS = (sys.executable, "-m", "footwork")
THRIFTY = f"{Path(__file__).parents[1] / 'examples/thrifty_walk.py'}:make"
SHORT = ("--steps", "20000")
SHORT_COMPILED = (*SHORT, "--compiled", "True")
SURVIVABLE_PUSHES = ("--env.randomization.push-speed", "0.9")
BUSY_RUNS = (
    "go2-walk --algo ppo --steps 400000",
    "go2-walk --algo sac --steps 60000",
    "go2-walk --algo td3 --steps 60000",
    "go2-walk --algo distill --steps 300000",
    "gym:InvertedDoublePendulum-v5 --algo ppo --steps 6000",
    "gym:InvertedDoublePendulum-v5 --algo sac --steps 2000",
    "gym:InvertedDoublePendulum-v5 --algo sb3-ppo --steps 6000",
)
EDITED_TASK = """
from dataclasses import replace

from footwork.tasks import registry
from footwork.tasks.task import Reward


def make():
    task = registry.make("go2-walk")
    own = Reward({weight}, lambda world: world.joint_vel.{function}().sum(1))
    return replace(task, rewards={{**task.rewards, "own": own}})
"""


class Failed(Exception):
    """A command failed. The other rows still run."""


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_gb: float
    status: int
    output: str


def timed(command: Sequence[str], allowed: Sequence[int] = (0,), **variables: str) -> Timed:
    with tempfile.TemporaryFile("w+") as output:
        began_s = time.perf_counter()
        child = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | variables)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - began_s, os.waitstatus_to_exitcode(status)
        output.seek(0)
        result = Timed(seconds, usage.ru_maxrss * 1024 / 1e9, child.returncode, output.read())
    if result.status not in allowed:
        raise Failed(f"{shlex.join(command)}: {result.output.strip()[-600:]}")
    return result


def filled(command: str, policy: Path, seed: int) -> list[str]:
    return [x.replace("{policy}", str(policy)).replace("{seed}", str(seed)) for x in shlex.split(command)]


def evaluated(policy: Path, *flags: str) -> dict[str, Any]:
    output = timed([*OURS, "eval", str(policy), *flags, "--json"]).output
    return json.JSONDecoder().raw_decode(output[output.index("{\n") :])[0]


def _call(name: str, *arguments: Any) -> Any:
    return getattr(importlib.import_module("probes"), name)(*arguments)


def prober() -> ProcessPoolExecutor:
    """A process for `_call`. With torch in this one, its memory would count in every command's peak."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def show(work: str, measured: str, value: float | None = None, target: str = "", met: bool = True) -> None:
    verdict = "" if value is None or not target else "met" if met else "MISSED"
    print(
        f"| {work} | {measured} | {'' if value is None else f'{value:.2f}'} | {target} | {verdict} |",
        flush=True,
    )


class Bench:
    """Runs the commands, and prints a row for each figure."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.peaks_gb: dict[str, float] = {}
        self._baseline_s: dict[tuple[str, ...], float] = {("go2-walk",): options.t} if options.t else {}

    def train(self, *args: str, prefix: Sequence[str] = OURS, **variables: str) -> tuple[Timed, Path]:
        out = Path(tempfile.mkdtemp(prefix=re.sub(r"\W+", "-", Path(args[0]).name) + "-", dir=self.folder))
        result = timed([*prefix, "train", *args, *self.options.flags, "--out", str(out)], **variables)
        if prefix is OURS:
            self.peaks_gb[shlex.join(args)] = result.peak_gb
        return result, out / "policy.onnx"

    def warm(self, *args: str) -> None:
        if self.options.warm_up:
            self.train(*args, *SHORT_COMPILED)

    def baseline_s(self, *args: str) -> float | None:
        """The baseline's time for a command, which runs once."""
        if args not in self._baseline_s and (prefix := self.options.baseline):
            if self.options.warm_up and not self._baseline_s:
                self.train("go2-walk", *SHORT, prefix=prefix)
            result = self.train(*args, prefix=prefix)[0]
            self._baseline_s[args] = result.seconds
            show(f"baseline: {shlex.join(args)}", f"{result.seconds:.1f} s, {result.peak_gb:.2f} GB")
        return self._baseline_s.get(args)

    def judged(self, policy: Path, seed: int) -> tuple[bool, str]:
        if not self.options.judge:
            return True, "not judged"
        verdict = timed(filled(self.options.judge, policy, seed), allowed=(0, 1))
        policy.with_suffix(".txt").write_text(verdict.output)
        return not verdict.status, "fails" if verdict.status else "passes"

    def scored(self, policy: Path, _seed: int) -> tuple[bool, str]:
        score = evaluated(policy, "--episodes", "16")["return"]
        return score >= 4500, f"return {score:,.0f}"

    def whole(
        self,
        args: Sequence[str],
        most: float,
        seeds: int = 1,
        over: Sequence[str] = ("go2-walk",),
        judge: Callable[[Path, int], tuple[bool, str]] | None = None,
    ) -> None:
        """The mean time of a command over the baseline's for `over`. Every policy must pass."""
        unit_s, work = self.baseline_s(*over), " ".join(Path(x).name for x in args)
        self.warm(*args)
        times_s, passed = [], []
        for seed in range(min(seeds, self.options.seeds or seeds)):
            result, policy = self.train(*args, "--seed", str(seed))
            passes, said = (judge or self.judged)(policy, seed)
            show(f"{work}, seed {seed}", f"{result.seconds:.1f} s, {result.peak_gb:.2f} GB, {said}")
            times_s.append(result.seconds)
            passed.append(passes)
        mean_s = statistics.fmean(times_s)
        ratio, unit = mean_s / unit_s if unit_s else None, "T" if over == ("go2-walk",) else "of the baseline"
        passes = f", {sum(passed)} of {len(passed)} pass" if judge or self.options.judge else ""
        show(work, f"{mean_s:.1f} s{passes}", ratio, f"{most} {unit}", (ratio or 0) <= most and all(passed))

    def short(self) -> None:
        self.warm("go2-walk")
        theirs_s = self.baseline_s("go2-walk", *SHORT)
        ours_s = statistics.median(self.train("go2-walk", *SHORT)[0].seconds for _ in range(3))
        ratio = ours_s / theirs_s if theirs_s else None
        show("20,000 steps", f"{ours_s:.2f} s", ratio, "0.5 of the baseline", (ratio or 0) <= 0.5)

    def go2(self) -> None:
        self.whole(["go2-walk"], 0.43, seeds=5)

    def thrifty(self) -> None:
        self.whole([THRIFTY], 0.55, judge=self._evaluated("--task", THRIFTY))

    def imported(self) -> None:
        if not self.options.go2_model:
            return show("walk on the imported Go2", "left out: give --go2-model")
        robot = str(Path(tempfile.mkdtemp(dir=self.folder), "go2"))
        timed([*OURS, "import", str(self.options.go2_model), "--out", robot])
        return self.whole(["walk", "--robot", robot], 0.55, judge=self._evaluated())

    def _evaluated(self, *flags: str) -> Callable[[Path, int], tuple[bool, str]]:
        """For a policy that an outside judge may not know how to run."""

        def judge(policy: Path, _seed: int) -> tuple[bool, str]:
            scores = evaluated(policy, *flags, "--episodes", "64", *SURVIVABLE_PUSHES)
            return scores[
                "success_rate"
            ] >= 0.9, f"return {scores['return']:.1f}, success {scores['success_rate']:.2f}"

        return judge

    def g1(self) -> None:
        self.whole(["walk", "--robot", "g1"], 2.7, seeds=3)

    def sac(self) -> None:
        self.whole(args := ("go2-walk", "--algo", "sac"), 0.5, over=args)

    def ant(self) -> None:
        self.whole(["gym:Ant-v5", "--backend", "lanes"], 3, seeds=3, judge=self.scored)

    def step(self) -> None:
        with prober() as pool:
            for task in pool.submit(_call, "tasks").result():
                whole_s, physics_s, has_cameras = pool.submit(_call, "step_over_physics", task).result()
                ratio, measured = whole_s / physics_s, f"{1e6 * whole_s:.2f} over {1e6 * physics_s:.2f} us"
                show(
                    f"Env.step over physics, {task}",
                    measured,
                    ratio,
                    "" if has_cameras else "1.35",
                    ratio <= 1.35,
                )

    def threads(self) -> None:
        with prober() as pool:
            one, two = pool.submit(_call, "collection_rates", "go2-walk", (1, 2), 2.0).result().values()
        measured = f"{two:,.0f} over {one:,.0f} steps/s"
        show("collection on two threads over one", measured, two / one, "1.85", two / one >= 1.85)

    def gil(self) -> None:
        with prober() as pool:
            share = pool.submit(_call, "gil_share", "go2-walk", 4.0).result()
        show("the training loop's CPU time that holds the GIL", f"{share:.1%}", share, "0.15", share < 0.15)

    def busy(self) -> None:
        self.warm("go2-walk")
        rival = subprocess.Popen(
            [sys.executable, "-c", f"import os\nwhile os.getppid() == {os.getpid()}: pass"]
        )
        try:
            for line in BUSY_RUNS:
                usual, one = (self.train(*line.split(), *more)[0] for more in ((), ("--threads", "1")))
                speeds = " and ".join(re.findall(r"([\d,]+) steps/s", x.output)[-1] for x in (usual, one))
                ratio = usual.seconds / one.seconds
                measured = f"{usual.seconds:.1f} over {one.seconds:.1f} s; {speeds} steps/s"
                show(f"beside a busy process: {line}", measured, ratio, "1.15", ratio <= 1.15)
        finally:
            rival.kill()
            rival.wait()

    def cache(self) -> None:
        file, cache = self.folder / "edited.py", Path(tempfile.mkdtemp(dir=self.folder))

        def run(function: str, weight: float) -> tuple[float, int]:
            file.write_text(EDITED_TASK.format(function=function, weight=weight))
            before = set(cache.rglob("*"))
            result = self.train(f"{file}:make", *SHORT_COMPILED, FOOTWORK_CACHE=str(cache))[0]
            return result.seconds, sum(x.is_file() for x in set(cache.rglob("*")) - before)

        empty, (warm_s, _) = run("square", -1e-4), run("square", -1e-4)
        cases = ("an empty cache", empty, 12), ("an edited reward function", run("abs", -1e-4), 5)
        for work, (seconds, files), most in (*cases, ("a changed weight", run("abs", -2e-4), 0)):
            met = seconds - warm_s <= most if most else not files
            measured = f"{seconds:.1f} against {warm_s:.1f} s; {files} new files"
            show(work, measured, seconds - warm_s, f"{most} s more" if most else "nothing compiled", met)

    def rival(self) -> None:
        for seed in range(self.options.seeds or 2) if self.options.rival else ():
            seconds = timed(
                filled(self.options.rival, policy := self.folder / f"rival-{seed}.onnx", seed)
            ).seconds
            show(f"the rival, seed {seed}", f"{seconds:.1f} s, {self.judged(policy, seed)[1]}")

    def memory(self) -> None:
        if not self.peaks_gb:
            self.train("go2-walk")
        work, peak_gb = max(self.peaks_gb.items(), key=lambda item: item[1])
        show("peak memory of the commands above", work, peak_gb, "1 GB", peak_gb < 1)


ROWS = "short go2 step threads gil cache thrifty imported g1 ant sac busy rival memory".split()  # noqa: SIM905


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default, all: {' '.join(ROWS)}")
    parser.add_argument("--baseline", type=shlex.split, help="the older footwork's command, before `train`")
    parser.add_argument("--t", type=float, help="T in seconds, if it was just measured")
    parser.add_argument("--judge", help="the command that judges each policy of go2-walk and g1-walk")
    parser.add_argument("--rival", help="another trainer's command for the Go2")
    parser.add_argument("--go2-model", type=Path, help="Unitree's URDF or MJCF of the Go2, to import")
    parser.add_argument("--seeds", type=int, help="at most this many; by default 5 for go2, 3 for g1 and ant")
    parser.add_argument("--no-warm-up", dest="warm_up", action="store_false", help="the caches are warm")
    parser.add_argument("--keep", type=Path, help="a folder for the runs and the judge's reports")
    parser.add_argument("--flags", type=shlex.split, default=(), help="for every run: --flags='--steps 1e4'")
    options = parser.parse_args()
    if strays := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {min(strays)}; choose from {' '.join(ROWS)}")
    failed = False
    with nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as name:
        (folder := Path(name).resolve()).mkdir(parents=True, exist_ok=True)
        bench = Bench(options, folder)
        print("| Work | Measured | Figure | Target | |\n" + "|---" * 5 + "|", flush=True)
        for row in options.rows or ROWS:
            try:
                getattr(bench, row)()
            except Exception as error:  # quiet minutes are dear, so the other rows go on
                failed = True
                show(row, f"FAILED: {' '.join(str(error).split()) or repr(error)}")
    sys.exit(failed)


if __name__ == "__main__":
    main()
