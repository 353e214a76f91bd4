"""Kill commands at random moments, run them again, and compare their files with an unbroken run's.

    python benchmarks/kills.py [COMMAND...] [--kills 8] [--seed 0]

SIGKILL and SIGTERM take turns. Three pairs in four come just before a call that makes, renames or deletes a
file, and the fourth at a random time. The exit status is 1 if one fails. It needs Linux and the dev extra.
Each run is a forked process on one thread, which spares it the imports.
"""

import argparse
import itertools
import logging
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from typing import Any

import torch

from footwork import UserError
from footwork.cli import main as footwork
from footwork.formats.locating import find_policy

sys.path.insert(0, str(ROOT := Path(__file__).resolve().parents[1]))
from tests.importing.files import arm
from tests.manipulation.conftest import make_encoder, make_tiny_base
from tests.motions import rigs

TUNE = "finetune so101-pick --base ../base --envs 4 --env.episode-s 0.6 --threads 1 --episodes 0 --out out"
LINES = {
    "sweep": "sweep ../dial.py:make --over learner.gamma=0.5,0.9 --algo ppo --threads 1 --envs 4 --steps 32 "
    "--checkpoint-steps 16 --learner.horizon 4 --learner.network.hidden-sizes 8 --episodes 3 --out out",
    "residual": f"{TUNE} --steps 48 --checkpoint-steps 24",
    "flow": f"{TUNE} --steps 72 --method flow --flow.critic-warmup 1",
    "dagger": f"{TUNE} --steps 72 --method dagger --dagger.updates 9 --dagger.batch 8",
    "demos": "demos so101-pick --episodes 2 --observations objects --out out",
    "retarget": "retarget ../take.bvh --end 0.5 --out out.npz",
    "import": "import ../arm.urdf --out out",
}
WRITES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir")
DIFFER = ("*/logs/*", "*/sweep.json", "*/study.journal", "*/checkpoints/*.safetensors")
"""They hold times or random names, or a stop adds one."""
WHOLE_COPY = "out/initial.onnx"
"""A kill between the last two deletions of `flow` or `dagger` leaves their copy of the base."""
FORK = multiprocessing.get_context("fork")


def run(line: str, folder: Path) -> int:
    with chdir(folder), redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        return footwork(line.split())


def started(line: str, folder: Path, number: int = 0, at_write: int = -1) -> tuple[Any, Any]:
    """A process that sends itself the signal `number` before this write, and its count of writes."""
    writes = FORK.RawValue("i")

    def watch(event: str, args: tuple[Any, ...]) -> None:
        if not (event in WRITES or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR))):
            return
        if str(args[0]).endswith(".lock") or (event == "os.mkdir" and os.path.lexists(args[0])):
            return
        writes.value += 1
        if writes.value == at_write:
            os.kill(os.getpid(), number)

    folder.mkdir(exist_ok=True)
    process = FORK.Process(target=lambda: (sys.addaudithook(watch), sys.exit(run(line, folder))))
    process.start()
    return process, writes


def contents(folder: Path) -> dict[str, bytes]:
    """Every file that is not empty, as locks are."""
    found = {str(x.relative_to(folder)): x for x in folder.rglob("*") if x.is_file() and x.stat().st_size}
    return {name: x.read_bytes() for name, x in found.items() if not any(map(x.match, DIFFER))}


def misleads(name: str, folder: Path, unbroken: dict[str, bytes]) -> bool:
    """Whether a reader would take what a kill left for the result, and get another without a warning."""
    if name in ("demos", "retarget", "import"):
        return {key: x for key, x in contents(folder).items() if key[0] != "."} not in ({}, unbroken)
    logger, warnings = logging.getLogger("footwork"), logging.StreamHandler(told := StringIO())
    logger.addHandler(warnings)
    try:
        for place in (folder / "out", *folder.glob("out/trial-*")):
            with suppress(UserError):
                found = find_policy(place)
                results = [f"{place.relative_to(folder)}/{x}.onnx" for x in ("policy", "base")]
                if found.read_bytes() != next(filter(None, map(unbroken.get, results))) and not told.tell():
                    return True
    finally:
        logger.removeHandler(warnings)
    return False


def survives(name: str, home: Path, kills: int, chance: random.Random) -> bool:
    line, place = LINES[name], home / f"{name}-unbroken"
    place.mkdir()
    assert run(line, place) == 0  # here, so that the forks have its imports
    unbroken, began = contents(place), time.monotonic()
    process, writes = started(line, home / f"{name}-counted")
    process.join()
    assert contents(home / f"{name}-counted") == unbroken
    length_s, good, inside = time.monotonic() - began, 0, 0
    for turn, number in zip(range(kills), itertools.cycle((signal.SIGKILL, signal.SIGTERM))):
        place, is_timed = home / f"{name}-{turn}", turn // 2 % 4 == 3
        at_write = -1 if is_timed else chance.randint(1, writes.value)
        process, _ = started(line, place, number, at_write)
        process.join(chance.uniform(0, 0.9 * length_s) if is_timed else None)
        if process.is_alive():
            os.kill(process.pid, number)
        process.join()
        left = any(place.rglob("*.partial"))
        faults = ["left a partial file"] * (left and number == signal.SIGTERM)
        faults += ["left what passes for the result"] * misleads(name, place, unbroken)
        started(line + " --resume" * (place / "out/settings.json").exists(), place)[0].join()
        after = contents(place)
        faults += sorted(x for x in {*after, *unbroken} - {WHOLE_COPY} if after.get(x) != unbroken.get(x))
        if faults:
            print(f"{name}, {number.name} at write {at_write}: {', '.join(faults)}")
        good, inside = good + (not faults), inside + left
    print(
        f"{name}: {good} of {kills} went on to the unbroken run's files, byte for byte; "
        f"{inside} died inside a write (it makes {writes.value} calls that write)"
    )
    return good == kills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", choices=[*LINES, []], metavar="COMMAND", help=", ".join(LINES))
    parser.add_argument("--kills", type=int, default=8, help="for each command")
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    args = parser.parse_args()
    names, chance = args.names or list(LINES), random.Random(args.seed)
    sys.stdout.reconfigure(line_buffering=True)  # or each fork would print what is waiting again
    sys.dont_write_bytecode = True
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # a fork hangs once torch has used several threads
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        (home / "take.bvh").write_bytes(rigs.human().bvh())
        (home / "arm.urdf").write_text(arm())
        (home / "dial.py").write_bytes((ROOT / "tests/workflows/dial.py").read_bytes())
        if any(LINES[name].startswith(TUNE) for name in names):
            (home / "encoder").mkdir()
            with redirect_stderr(StringIO()):
                make_tiny_base(home, make_encoder(home / "encoder"))
        failed = [name for name in names if not survives(name, home, args.kills, chance)]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
