"""Measurements inside one process, for speed.py and scaling.py. Rivals take turns, so load meets both."""

import ctypes
import signal
import struct
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import llvmlite.binding as llvm
import torch

from footwork import physics
from footwork.policies.algorithms.overlap import torch_threads
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.workflows.training.resolving import resolve
from footwork.workflows.training.run import CPU, Run

K = TypeVar("K")
SETTLING_STEPS, ACTION_STD = 40, 0.3
SAMPLE_NS = 11_000_000
"""Longer than the kernel's tick, or samples would be lost."""

_COUNTER = """
@counts = global [2 x i64] zeroinitializer
declare i32 @PyGILState_Check()
define void @count(i32 %signal) {
  %held = call i32 @PyGILState_Check()
  %slot = getelementptr [2 x i64], ptr @counts, i32 0, i32 %held
  %before = atomicrmw add ptr %slot, i64 1 monotonic
  ret void
}
"""


def seconds(work: Callable[[], object]) -> float:
    began_s = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - began_s


def rates(jobs: Mapping[K, Callable[[], int]], seconds_each: float) -> dict[K, float]:
    """Steps a second of each job, which returns how many steps it took."""
    steps, spent_s = dict.fromkeys(jobs, 0), dict.fromkeys(jobs, 0.0)
    for job in jobs.values():
        job()
    while min(spent_s.values()) < seconds_each:
        key = min(spent_s, key=spent_s.__getitem__)
        counts: list[int] = []
        spent_s[key] += seconds(lambda: counts.append(jobs[key]()))  # noqa: B023
        steps[key] += counts[0]
    return {key: steps[key] / spent_s[key] for key in jobs}


def flailing(task: str, envs: int, backend: str, threads: int) -> tuple[Env, Callable[[], int]]:
    """A settled training environment, and a job that steps it once with random actions."""
    env = Env(registry.make(task), envs, backend=backend, threads=threads, training=True, compiled=True)
    generator = torch.Generator().manual_seed(0)
    actions = (ACTION_STD * torch.randn(61, envs, env.spaces.action, generator=generator)).to(env.device)

    def step() -> int:
        env.step(actions[env.world.ticks % len(actions)])
        return envs

    for _ in range(SETTLING_STEPS):
        step()
    return env, step


def tasks() -> list[str]:
    return list(registry.TASKS)


def step_over_physics(task: str, envs: int = 1024, rounds: int = 16) -> tuple[float, float, bool]:
    """On one thread: the seconds of `Env.step` with resets and of its physics, and whether it has cameras."""
    with torch_threads(1):
        env, step = flailing(task, envs, "lanes", 1)
        sim = physics.create("lanes", env.task.model, envs, 1, env.task.motors)
        whole_s = physics_s = 0.0
        for _ in range(rounds):
            whole_s += sum(seconds(step) for _ in range(4)) / 4
            sim.restore(state := env.sim.snapshot())
            # The first step works out the restored parameters' constants, which is the work of a reset.
            times_s = [seconds(lambda: sim.step(state["ctrl"], env.task.decimation)) for _ in range(3)]
            physics_s += sum(times_s[1:]) / 2
    return whole_s / rounds / envs, physics_s / rounds / envs, bool(env.task.cameras)


def _run(task: str, threads: int, **learner: object) -> Run:
    with torch_threads(threads):
        return Run(resolve({"task": task, "learner": learner}), None, CPU, threads)


def collection_rates(task: str, threads: Sequence[int], seconds_each: float) -> dict[int, float]:
    """Steps a second of the default learner's collection, actor included, by the threads that collect."""

    def job(count: int) -> Callable[[], int]:
        run = _run(task, count, overlap=False)  # or the learner would keep some threads for itself
        run.learner.workers.threads = count
        return _counting(run, 1, run.learner._run_collect)  # as in `iterate`, torch itself has one thread

    return rates({count: job(count) for count in threads}, seconds_each)


def training_rates(task: str, threads: Sequence[int], seconds_each: float) -> dict[int, float]:
    """Steps a second of the default learner's whole loop, by the run's threads."""
    runs = {count: _run(task, count) for count in threads}
    return rates({n: _counting(run, n, run.learner.iterate) for n, run in runs.items()}, seconds_each)


def _counting(run: Run, threads: int, work: Callable[[], object]) -> Callable[[], int]:
    def job() -> int:
        before = run.learner.steps
        with torch_threads(threads):
            work()
        return run.learner.steps - before

    return job


def gil_share(task: str, duration_s: float) -> float:
    """The share of the training loop's CPU time in which the running thread holds the GIL."""
    threads = physics.available_cores()
    run = _run(task, threads)
    job = _counting(run, threads, run.learner.iterate)
    job(), job()
    with gil_samples() as counts:
        rates({task: job}, duration_s)
    return counts[1] / sum(counts)


@contextmanager
def gil_samples() -> Iterator[Sequence[int]]:
    """Sample the threads that exist now, and count how often one ran without the GIL, and with it.

    The handler is machine code, since one in Python would wait for the GIL.
    """
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.add_symbol("PyGILState_Check", ctypes.cast(ctypes.pythonapi.PyGILState_Check, ctypes.c_void_p).value)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(_COUNTER), machine)
    engine.finalize_object()
    libc = ctypes.CDLL(None)
    libc.signal(int(signal.SIGPROF), ctypes.c_void_p(engine.get_function_address("count")))
    # A timer for each thread: the ticks of one for the whole process go mostly to one core.
    counts: list[int] = []
    timers = [_start_timer(libc, int(x.name)) for x in Path("/proc/self/task").iterdir()]
    try:
        yield counts
    finally:
        for timer in timers:
            libc.timer_delete(timer)
        signal.signal(signal.SIGPROF, signal.SIG_IGN)
        counts += (ctypes.c_int64 * 2).from_address(engine.get_global_value_address("counts"))


def _start_timer(libc: ctypes.CDLL, thread: int) -> ctypes.c_void_p:
    """Have Linux send a thread SIGPROF after each `SAMPLE_NS` of its own CPU time."""
    cpu_clock, to_thread, timer = ~thread << 3 | 6, 4, ctypes.c_void_p()
    event = struct.pack("Piii44x", 0, signal.SIGPROF, to_thread, thread)
    if libc.timer_create(cpu_clock, event, ctypes.byref(timer)):
        raise OSError(f"cannot make a timer for the thread {thread}")
    libc.timer_settime(timer, 0, struct.pack("4l", 0, SAMPLE_NS, 0, SAMPLE_NS), None)
    return timer
