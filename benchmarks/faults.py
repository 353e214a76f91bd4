"""The long checks of robustness: random kills, memory through a long run, and ten times the usual sizes.

    python benchmarks/faults.py [kills] [memory] [scaling] [--only WORK...]

The exit status is 1 if one fails. It needs Linux, and the dev extra. Each run is a forked
process on one thread, which spares it the imports. benchmarks/kills.py kills the other commands.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import footwork
from footwork import replay, robots
from footwork.formats.dataset import Dataset, write_dataset
from footwork.formats.dataset.layout import Demonstration
from footwork.formats.deploy_log import Event, LogWriter, layout_of
from footwork.formats.locating import find_policy
from footwork.formats.motion import read_human
from footwork.workflows.loading import arm_of
from footwork.workflows.log_playback import recording_of
from footwork.workflows.vla.demos import DEMONSTRATIONS

sys.path.insert(0, str(ROOT := Path(__file__).resolve().parents[1]))
from tests.manipulation.conftest import make_encoder
from tests.motions import rigs

KILLS, MOST_GROWTH_MB, MOST_RATIO = 20, 10.0, 15.0
RESOLUTION = (0.1, 2.0)
"""Of CPU time in s, and of peak memory in MB: two runs of one size differ by about this much."""
SMALL = {"network.hidden_sizes": (32, 32), "critic_hidden_sizes": (32, 32)}
LEARNERS = {
    "ppo": SMALL | {"horizon": 2, "minibatch": 64},
    "sac": SMALL | {"horizon": 2, "warmup": 8, "batch": 64, "replay_ratio": 1.0, "buffer_size": 2048},
}
ENVS, STEPS_PER_ITERATION = 32, 64


def walk(out: Path, algo: str, iterations: int, resume: bool = False, save_every: int = 2) -> None:
    footwork.train(
        "go2-walk",
        out=out,
        resume=resume,
        progress=False,
        threads=1,
        algo=algo,
        envs=ENVS,
        learner=LEARNERS[algo],
        env={"episode_s": 0.4},  # many resets, and an export that is soon verified
        steps=iterations * STEPS_PER_ITERATION,
        log_steps=STEPS_PER_ITERATION,
        checkpoint_steps=save_every * STEPS_PER_ITERATION,
    )


def started(work: Callable[..., object], *args: Any) -> Any:
    process = multiprocessing.get_context("fork").Process(target=work, args=args)
    process.start()
    return process


def succeeds(work: Callable[..., object], *args: Any) -> bool:
    process = started(work, *args)
    process.join()
    return bool(process.exitcode == 0)


def megabytes(key: str, pid: int | str = "self") -> float:
    found = re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else np.nan


def kills(folder: Path, iterations: int = 16) -> bool:
    """Every other kill waits, from its random moment on, until a checkpoint is being written."""
    lengths_s, chance, good, mid_write = {}, random.Random(0), 0, 0
    for algo in LEARNERS:
        began = time.monotonic()
        assert succeeds(walk, folder / algo, algo, iterations)
        lengths_s[algo] = time.monotonic() - began
    for number in range(KILLS):
        algo, out, aimed = list(LEARNERS)[number // 2 % 2], folder / f"killed-{number}", number % 2
        while not _killed(out := out.with_name(out.name + "'"), algo, iterations, chance, lengths_s, aimed):
            pass
        mid_write += any(out.glob("checkpoints/.*"))
        resumed = succeeds(walk, out, algo, iterations, (out / "settings.json").exists())
        same = resumed and (out / "policy.onnx").read_bytes() == (folder / algo / "policy.onnx").read_bytes()
        good += same and not any(out.rglob(".*"))
    print(
        f"kills: {good} of {KILLS} runs went on to the unbroken run's policy file, byte for byte, and left "
        f"no stray file; {mid_write} died inside a checkpoint's write"
    )
    return good == KILLS


def _killed(
    out: Path, algo: str, iterations: int, chance: random.Random, lengths_s: dict[str, float], aimed: int
) -> bool:
    """False if the run finished first."""
    process = started(walk, out, algo, iterations)
    process.join(chance.uniform(0, lengths_s[algo]))
    while aimed and process.is_alive() and not any(out.glob("checkpoints/.*")):
        time.sleep(0.0005)
    process.kill()
    process.join()
    return bool(process.exitcode)


def memory(folder: Path, iterations: int = 1000) -> bool:
    """Four times the iterations of go2-walk's recipe, each of them logged, with 100 checkpoints."""
    flat = True
    for algo in LEARNERS:
        process, samples = started(walk, folder / algo, algo, iterations, False, iterations // 100), []
        while process.is_alive():
            samples.append(megabytes("RssAnon", process.pid))
            process.join(0.1)
        early, late = (np.nanmedian(np.array_split(samples, 10)[i]) for i in (1, 8))
        print(f"memory, {algo}: {early:.0f} MB in the run's second tenth, {late:.0f} MB in its ninth")
        flat &= process.exitcode == 0 and late - early < MOST_GROWTH_MB
    return flat


def environments(folder: Path, count: int) -> None:
    footwork.train(
        "go2-walk",
        out=folder,
        progress=False,
        threads=1,
        envs=count,
        steps=64 * count,
        env={"episode_s": 0.4},
    )


def log_seconds(folder: Path, seconds: int) -> None:
    """Write a Go2's log at 500 Hz, read it, and draw it."""
    info, path = footwork.PolicyFile(find_policy("go2-walk")).info, folder / "run.mcap"
    pose = np.array(info.default_joint_pos)
    with path.open("wb") as file:
        sizes = {"joint_pos": 12, "joint_vel": 12, "joint_torque": 12, "imu_quat": 4}
        log = LogWriter(file, info, {}, layout_of(info, sizes, {}))
        log.event(Event(0.0, "mode", "run"))
        for step in range(500 * seconds):
            angles = pose + 0.1 * np.sin(step / 40)
            log.add("states", step / 500, dict.fromkeys(sizes, angles) | {"imu_quat": [1, 0, 0, 0]})
            if step % 10 == 0:
                log.add("sent", step / 500, {"target": angles, "kp": info.kp, "kd": info.kd, "torque_on": 1})
                log.add("ticks", step / 500, {"joint_target": angles, "latency_s": 0.0})
        log.finish()
    replay.show(recording_of(path), folder / "run.rrd")


def episodes(folder: Path, count: int, steps: int = 30) -> None:
    """Write a dataset with two cameras, and take it through `imitate`, with one update."""
    arm, chance = arm_of(robots.so101()), np.random.default_rng(0)

    def episode() -> Demonstration:
        angles, blocks = chance.uniform(0, 1, (steps, 6)), chance.integers(256, size=(steps, 4, 4, 3))
        images = blocks.astype(np.uint8).repeat(16, 1).repeat(16, 2)
        return Demonstration("go", angles, angles, {"scene": images, "wrist": images})

    write_dataset(folder / "demos", (episode() for _ in range(count)), fps=10, arm=arm)
    (folder / "encoder").mkdir()
    small = {
        "updates": 1,
        "head_updates": 1,
        "threads": 1,
        "text_encoder": str(make_encoder(folder / "encoder")),
    }
    footwork.imitate(folder / "demos", out=folder / "base", progress=False, **small)


def state_episodes(folder: Path, count: int, steps: int = 200) -> None:
    """Write and read a dataset without images, whose episodes all share one file."""
    arm, angles = arm_of(robots.so101()), np.random.default_rng(0).uniform(0, 1, (steps, 6))
    write_dataset(folder / "demos", [Demonstration("go", angles, angles, {})] * count, fps=10, arm=arm)
    assert sum(1 for _ in Dataset(folder / "demos", arm).episodes()) == count


def demonstrations(folder: Path, count: int) -> None:
    """They are recorded 25 at a time, so the tiny size costs as much as 25."""
    footwork.demonstrate("so101-pick", folder / "demos", episodes=count, image_size=16)


def _bvh(folder: Path, seconds: int) -> Path:
    """A step and a hop, played forwards and backwards."""
    head, _, rest = rigs.human().bvh().decode().partition("Frames:")
    _, period, *rows = rest.splitlines()
    frames, loop = seconds * rigs.FPS, rows + rows[::-1]
    with (folder / "take.bvh").open("w") as file:
        file.write(f"{head}Frames: {frames}\n{period}\n")
        file.writelines(loop[frame % len(loop)] + "\n" for frame in range(frames))
    return folder / "take.bvh"


def bvh_seconds(folder: Path, seconds: int) -> None:
    """Read it five times, since one reading of the smaller size is too short to time."""
    path = _bvh(folder, seconds)
    for _ in range(5):
        read_human(path)


def retargeted_seconds(folder: Path, seconds: int) -> None:
    footwork.retarget(_bvh(folder, seconds), "g1", folder / "clip.npz")


def sweep_runs(folder: Path, count: int) -> None:
    """A grid of runs of a small arm, each trained for one iteration, exported and evaluated."""
    over, task = {"learner.gamma": np.linspace(0.5, 0.99, count)}, f"{ROOT}/tests/workflows/dial.py:make"
    small = {"algo": "ppo", "envs": 4, "steps": 8, "learner": LEARNERS["ppo"], "threads": 1}
    assert footwork.sweep(task, over, out=folder, episodes=2, progress=False, **small).best


SIZES = (
    (environments, 32, 2048),
    (log_seconds, 1, 60),
    (episodes, 2, DEMONSTRATIONS),
    (state_episodes, 2, 150),
    (demonstrations, 1, 100),
    (bvh_seconds, 1, 60),
    (retargeted_seconds, 1, 20),
    (sweep_runs, 1, 5),
)


def _measure(work: Callable[[Path, int], None], folder: Path, size: int) -> None:
    folder.mkdir()
    work(folder, size)
    (folder / "cost").write_text(json.dumps([time.process_time(), megabytes("VmHWM")]))


def scaling(folder: Path, only: list[str]) -> bool:
    """The ratios leave out what a tiny size costs too, which would flatter them."""
    proportional = True
    for work, tiny, usual in (x for x in SIZES if not only or x[0].__name__ in only):
        costs = []
        for size in (tiny, usual, 10 * usual):
            place = folder / f"{work.__name__}-{size}"
            assert succeeds(_measure, work, place, size)
            costs.append(json.loads((place / "cost").read_text()))
        once, tenfold = np.array(costs[1:]) - costs[0]
        print(
            f"{work.__name__}, {usual} to {10 * usual}: CPU time {once[0]:.1f} to {tenfold[0]:.1f} s, "
            f"peak memory {once[1]:.0f} to {tenfold[1]:.0f} MB"
        )
        proportional &= bool((tenfold < MOST_RATIO * np.maximum(once, RESOLUTION)).all())
    return proportional


CHECKS = ("kills", "memory", "scaling")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checks", nargs="*", choices=[*CHECKS, []], metavar="CHECK")
    works = [work.__name__ for work, *_ in SIZES]
    parser.add_argument("--only", nargs="+", choices=works, metavar="WORK", help=f"scale: {', '.join(works)}")
    args = parser.parse_args()
    names, checks = (
        args.checks or CHECKS,
        dict(zip(CHECKS, (kills, memory, partial(scaling, only=args.only)))),
    )
    sys.stdout.reconfigure(line_buffering=True)  # or each fork would print what is waiting again
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # for what takes no count of threads
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        walk(Path(scratch, "warm-up"), "ppo", 1)
        for name in names:
            Path(scratch, name).mkdir()
        failed = [name for name in names if not checks[name](Path(scratch, name))]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
