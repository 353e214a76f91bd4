"""Whether `footwork identify` finds a delay and a payload that the emulator was given.

    python benchmarks/identification.py go2=go2/scene.xml g1=g1/scene.xml

Each row is a log of 30 s over DDS, in lock step, with --excite and twice the usual sensor noise.
"""

import argparse
import tempfile
from pathlib import Path

from rehearsal import deployed, following
from runs import header, row

import footwork

CASES = ((15, 2), (35, 4))
"""Delays in ms, with payloads in kg."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("robots", nargs="+", metavar="ROBOT=MODEL")
    args = parser.parse_args()
    header(
        "Robot",
        "Delay, true and found, ms",
        "Payload, true and found, kg",
        "Joint angles' error, after over before",
    )
    for robot, _, model in (x.partition("=") for x in args.robots):
        for seed, (delay_ms, payload_kg) in enumerate(CASES):
            with tempfile.TemporaryDirectory() as folder:
                log = str(Path(folder, "run.mcap"))
                truth = f"--delay-ms {delay_ms} --payload-kg {payload_kg} --noise 2 --seed {seed}".split()
                deployed(
                    robot, ["--model", model, *truth], ["--log", log, "--excite", "0.1", *following(3)], True
                )
                found = footwork.identify(log)
            delay, payload = (found.estimates[name].value for name in ("delay", "payload"))
            left = found.error_after["joint_pos"] / found.error_before["joint_pos"]
            row(robot, f"{delay_ms}, {delay:.1f}", f"{payload_kg}, {payload:.2f}", f"{left:.0%}")


if __name__ == "__main__":
    main()
