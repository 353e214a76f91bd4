"""The long checks of robustness: random kills, memory through a long run, and ten times the usual sizes.

    python benchmarks/faults.py [kills] [memory] [scaling]

The exit status is 1 if one fails. It needs Linux and the vla extra. Each run is a forked process on one
thread, which spares it the imports.
"""

import argparse
import json
import multiprocessing
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable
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
from footwork.policies.vla.imitation import Frames, Imitation, ImitationSettings
from footwork.workflows.loading import arm_of
from footwork.workflows.log_playback import recording_of
from footwork.workflows.vla.demos import DEMONSTRATIONS

KILLS, MOST_GROWTH_MB, MOST_RATIO = 20, 10.0, 15.0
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
    """Write a dataset with two cameras, read it, and take it through each stage of imitation."""
    arm, chance = arm_of(robots.so101()), np.random.default_rng(0)

    def episode() -> Demonstration:
        angles, blocks = chance.uniform(0, 1, (steps, 6)), chance.integers(256, size=(steps, 4, 4, 3))
        images = blocks.astype(np.uint8).repeat(16, 1).repeat(16, 2)
        return Demonstration("go", angles, angles, {"scene": images, "wrist": images})

    write_dataset(folder / "demos", (episode() for _ in range(count)), fps=10, arm=arm)
    settings = ImitationSettings(tries=1, opening_updates=1, updates=1, head_updates=1)
    frames = Frames(Dataset(folder / "demos", arm).episodes((64, 64)), settings.network.chunk)
    list(Imitation(frames, torch.ones(1, 8), settings, seed=0, device=torch.device("cpu")).train())


SIZES = ((environments, 32, 2048), (log_seconds, 1, 60), (episodes, 2, DEMONSTRATIONS))


def _measure(work: Callable[[Path, int], None], folder: Path, size: int) -> None:
    folder.mkdir()
    work(folder, size)
    (folder / "cost").write_text(json.dumps([time.process_time(), megabytes("VmHWM")]))


def scaling(folder: Path) -> bool:
    """The ratios leave out what a tiny size costs too, which would flatter them."""
    proportional = True
    for work, tiny, usual in SIZES:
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
        proportional &= bool((tenfold < MOST_RATIO * once).all())
    return proportional


CHECKS = {check.__name__: check for check in (kills, memory, scaling)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checks", nargs="*", choices=[*CHECKS, []], metavar="CHECK")
    names = parser.parse_args().checks or CHECKS
    sys.stdout.reconfigure(line_buffering=True)  # or each fork would print what is waiting again
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        walk(Path(scratch, "warm-up"), "ppo", 1)
        for name in names:
            Path(scratch, name).mkdir()
        failed = [name for name in names if not CHECKS[name](Path(scratch, name))]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
