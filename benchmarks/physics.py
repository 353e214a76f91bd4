"""The lane engine against MuJoCo at its fastest: python benchmarks/physics.py

Both sides step the same model, with its randomized parameters, for one control period from the same states.
Lanes is timed through its public `step`; `mujoco.batch` as one call, with no Python between its steps. That
leaves out the motor model on both sides. MuJoCo gets every setting that makes it faster and leaves it as
accurate as lanes. Repeats are interleaved, and the median of their ratios is given. An error is the
largest in an environment's qvel after 4 steps, against MuJoCo run to convergence.
"""

import importlib.util
import time
from dataclasses import dataclass

import numpy as np
import torch
import tyro
from fastest_mujoco import Rival, converged, fastest
from workloads import GYMNASIUM, Frame, Workload, record

from footwork import physics
from footwork.physics import Simulator

TARGETS = {"go2-walk": 14, "g1-walk": 9, "so101-pick": 3, "leap-spin": 3, "ant": 6, "half_cheetah": 6}
THREADS_TARGET = 1.8
ERROR_STEPS, SEARCH_ENVS = 4, 128


@dataclass(frozen=True)
class Settings:
    work: tuple[str, ...] = (*TARGETS, "go2-rough")
    """Tasks, and Gymnasium's models."""
    envs: int = 1024
    repeats: int = 9
    """Each is from another moment."""
    threads_envs: int = 4096
    """For two threads against one."""
    sizes: tuple[int, ...] = ()
    """Also time lanes alone at these numbers of environments."""


def tiled(frame: Frame, count: int) -> Frame:
    rows = torch.arange(count) % len(frame["qpos"])
    return {name: x[rows] for name, x in frame.items()}


def step(sim: Simulator, frame: Frame, substeps: int) -> float:
    """From the frame; the seconds taken."""
    sim.restore(tiled(frame, sim.num_envs))
    qpos, qvel, ctrl = sim.qpos.clone(), sim.qvel.clone(), sim.snapshot()["ctrl"].to(sim.device)
    sim.step(ctrl, 1)  # brings derived constants up to date
    sim.set_state(qpos, qvel)
    start = time.perf_counter()
    sim.step(ctrl, substeps)
    return time.perf_counter() - start


def errors(qvel: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The median and the 99th percentile."""
    return np.quantile(np.abs(qvel - truth).max(-1), [0.5, 0.99])


def tuned(work: Workload) -> tuple[object, list[str]]:
    frame = tiled(work.frames[len(work.frames) // 2], SEARCH_ENVS)
    lanes = physics.create("lanes", work.model, SEARCH_ENVS, 1)
    step(lanes, frame, ERROR_STEPS)
    truth = Rival(converged(work.model), frame, 1).step(ERROR_STEPS)[1]
    allowed = np.maximum(
        errors(lanes.qvel.numpy(), truth), errors(Rival(work.model, frame, 1).step(ERROR_STEPS)[1], truth)
    )

    def accurate(rival: Rival) -> bool:
        return bool((errors(rival.step(ERROR_STEPS)[1], truth) <= 2 * allowed).all())

    return fastest(work.model, frame, work.substeps, accurate)


def compare(name: str, work: Workload, settings: Settings) -> list[str]:
    model, edits = tuned(work)
    lanes = [physics.create("lanes", work.model, settings.envs, threads) for threads in (1, 2)]
    many = [physics.create("lanes", work.model, settings.threads_envs, threads) for threads in (1, 2)]
    times, qvels = [], []
    for frame in work.frames:
        rivals = [Rival(model, frame, threads) for threads in (1, 2)]
        step(lanes[0], frame, ERROR_STEPS)
        theirs, _ = (rival.step(ERROR_STEPS)[1] for rival in rivals)  # which also warms them up
        truth = Rival(converged(work.model), frame, 2).step(ERROR_STEPS)[1]
        qvels.append([lanes[0].qvel.numpy().copy(), theirs, truth])
        pairs = [(step(sim, frame, work.substeps), x.step(work.substeps)[0]) for sim, x in zip(lanes, rivals)]
        times.append([*pairs, [step(sim, frame, work.substeps) for sim in many[::-1]]])
    ours_us, theirs_us = np.median(times, axis=0)[0] * 1e6 / settings.envs / work.substeps
    one, two, threaded = np.median([[b / a for a, b in row] for row in times], axis=0)
    ours, theirs, truth = np.swapaxes(qvels, 0, 1)
    accuracy = (", ".join(f"{x:.0e}" for x in errors(qvel, truth)) for qvel in (ours, theirs))
    speeds = f"{ours_us:.2f}", f"{theirs_us:.1f}", f"{one:.1f}", f"{two:.1f}", str(TARGETS.get(name, ""))
    return [f"`{name}`", *speeds, f"{threaded:.2f}", *accuracy, ", ".join(edits)]


def against_warp(name: str, work: Workload, envs: int) -> str:
    """On Warp's device, which is one core of the CPU unless there is a GPU."""
    lanes, warp = (physics.create(backend, work.model, envs, 1) for backend in ("lanes", "warp"))
    times = [[step(sim, frame, work.substeps) for sim in (lanes, warp)] for frame in work.frames[:3]]
    ours, theirs = np.median(times, axis=0) * 1e6 / envs / work.substeps
    return f"{name}: MuJoCo Warp on {warp.device} takes {theirs:.1f} µs, {theirs / ours:.0f} times lanes"


def by_size(name: str, work: Workload, sizes: tuple[int, ...]) -> str:
    sims = [physics.create("lanes", work.model, size, 1) for size in sizes]
    times = np.median([[step(sim, frame, work.substeps) for sim in sims] for frame in work.frames], axis=0)
    return f"{name}: " + ", ".join(
        f"{x * 1e6 / n / work.substeps:.2f} us at {n:,}" for x, n in zip(times, sizes)
    )


def main(settings: Settings) -> None:
    torch.set_num_threads(1)
    headings = ["Work", "Lanes, µs", "MuJoCo, µs", "Ratio", "On two threads", "Target"]
    headings += [
        f"Two threads over one ({THREADS_TARGET})",
        "Lanes' error",
        "MuJoCo's error",
        "MuJoCo's settings",
    ]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    notes = []
    for name in settings.work:
        work = record(name, settings.envs, settings.repeats)
        print(f"| {' | '.join(compare(name, work, settings))} |", flush=True)
        if name in GYMNASIUM and importlib.util.find_spec("mujoco_warp"):
            notes.append(against_warp(name, work, settings.envs))
        if settings.sizes:
            notes.append(by_size(name, work, settings.sizes))
    print("", *notes, sep="\n", flush=True)


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
