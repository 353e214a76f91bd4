"""A real-time run on the mock: python -m tests.runtime.toy_run LOG PATIENCE [KIND]"""

import logging
import sys
import time
from dataclasses import replace

from footwork.sim2real.runtime.commands import has_terminal
from footwork.workflows.deploying import deploy
from tests.runtime.bench import BIPED, Mock, toy


class Chatty(Mock):
    """It prints in the control loop, far more than a pipe holds."""

    def write(self, command):
        print("x" * 5000, flush=True)
        super().write(command)


def dawdle(event):
    print("y" * 200_000, flush=True)
    time.sleep(1.5 * float(sys.argv[2]) * (event.name == "run"))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    options = {"commands": "keyboard"} if has_terminal() else {"auto": True}
    robot = Mock()
    if "rude" in sys.argv:
        robot, options = Chatty(), options | {"on_event": dawdle, "seconds": 0.5}
    elif "biped" in sys.argv:
        robot, options = Mock(replace(BIPED, allows_lockstep=True)), options | {"status": True}
    print(deploy(toy(), robot, log=sys.argv[1], patience_s=float(sys.argv[2]), **options).fault)
