"""How often policies solve their tasks on the emulated SO-101, by the printed `deploy` line, in lock step.

python benchmarks/so101_tasks.py POLICY... [--task FILE.py:FUNCTION] [--tracker markers] [--episodes 10]
"""

import argparse
import io
import shlex
import sys
import tempfile
import threading
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any

from footwork.cli import deploy_command


def episode(choice: Any, args: argparse.Namespace, seed: int, log: Path) -> dict[str, Any]:
    """The emulator's report after one run."""
    # Here, since each control loop's process imports this file again, and these bring torch.
    from footwork.sim2real.emulator.plant import PlantSettings
    from footwork.sim2real.emulator.so101 import server
    from footwork.workflows.emulating import Emulation
    from footwork.workflows.rehearsing import Rehearsal

    task, physical = choice.make(seed=seed), PlantSettings(seed=seed, model=args.model)
    rehearsal = Rehearsal(task, choice.policy_for(task), physical, by_markers=args.tracker == "markers")
    settings = server.Settings(picture_height=args.picture_height, camera_delay_ms=args.camera_delay_ms)
    with closing(rehearsal.serve(server.create(settings, rehearsal.plant), settings)) as arm:
        emulation = Emulation(rehearsal.plant, arm, lockstep=True)
        thread = threading.Thread(target=emulation.run)
        thread.start()
        try:
            words = shlex.split(rehearsal.deploy_line(arm, lockstep=True))[2:]
            with redirect_stdout(io.StringIO()):
                status = deploy_command.run([*words, "--auto", "--log", str(log)])
        finally:
            emulation.tell("quit")
            thread.join()
        report = dict(arm.report())
    print(
        f"seed {seed}: {rehearsal.in_words(report)}{'; a fault stopped it' * bool(status)}", file=sys.stderr
    )
    return report


def main() -> None:
    from runs import header, row

    from footwork.workflows.rehearsing import Choice

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="+")
    parser.add_argument("--task")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--tracker", choices=("perfect", "markers"), default="perfect")
    parser.add_argument("--picture-height", type=int, default=720)
    parser.add_argument("--camera-delay-ms", type=float, default=0.0)
    parser.add_argument("--episodes", type=int, default=10)
    args = parser.parse_args()
    header("Policy", "Episodes that succeed")
    for policy in args.policies:
        choice = Choice(args.task, policy, "so101")
        with tempfile.TemporaryDirectory() as folder:
            reports = [episode(choice, args, i, Path(folder, f"{i}.mcap")) for i in range(args.episodes)]
        row(f"`{policy}`", f"{sum(bool(x['success']) for x in reports)} of {args.episodes}")


if __name__ == "__main__":
    main()
