"""How often so101-pick succeeds through `deploy`, the serial bus and the emulator's cameras, in lock step.

python benchmarks/so101_serial.py [--policy FILE] [--scene markers] [--episodes 30]
"""

import argparse
import tempfile
import threading
from contextlib import closing
from functools import partial
from pathlib import Path

from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.drivers.feetech import driver
from footwork.sim2real.runtime.vision.sources import Vision
from footwork.workflows.deploying import deploy

COLOURS = ("red", "green", "blue")


def episode(policy: PolicyFile, scene: str, seed: int, seconds: float, log: Path) -> bool:
    """Whether the named cube, and no other, lies on the target when the arm has parked."""
    # Here, since each sender process imports this file again, and these bring torch.
    from footwork import robots
    from footwork.sim2real.emulator.plant import Plant, PlantSettings
    from footwork.sim2real.emulator.so101 import server
    from footwork.workflows.emulating import Emulation

    settings, colour = server.Settings(scene=scene), COLOURS[seed % 3]
    plant = Plant(robots.load("so101"), PlantSettings(seed=seed), partial(server.furnish, settings))
    with closing(server.create(settings, plant)) as arm:
        emulation, flags = Emulation(plant, arm, lockstep=True), arm.deploy_flags
        thread = threading.Thread(target=emulation.run)
        thread.start()
        try:
            bus = driver.create(
                driver.Settings(port=flags["port"], calibration=flags["calibration"]), policy.info
            )
            vision = Vision(policy, flags["rig"], f"put the {colour} cube on the target")
            result = deploy(policy, bus, inputs=[vision], auto=True, lockstep=True, seconds=seconds, log=log)
        finally:
            emulation.tell("quit")
            thread.join()
        return result.fault is None and arm.report()["on_target"] == [f"{colour}_cube"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", default="so101-pick")
    parser.add_argument("--scene", choices=("cubes", "markers"), default="cubes")
    parser.add_argument("--episodes", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=6.0)
    args = parser.parse_args()
    policy, failed = PolicyFile(find_policy(args.policy)), []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(args.episodes):
            if not episode(policy, args.scene, seed, args.seconds, Path(folder, f"{seed}.mcap")):
                failed.append(seed)
    print(f"{args.episodes - len(failed)} of {args.episodes} succeeded; these seeds failed: {failed}")


if __name__ == "__main__":
    main()
