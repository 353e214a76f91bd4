"""A real-time run on the mock, for tests that signal it: python -m tests.runtime.toy_run LOG PATIENCE"""

import logging
import sys

from footwork.sim2real.runtime.commands import has_terminal
from footwork.workflows.deploying import deploy
from tests.runtime.bench import Mock, toy

if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    options = {"commands": "keyboard"} if has_terminal() else {"auto": True}
    print(deploy(toy(), Mock(), log=sys.argv[1], patience_s=float(sys.argv[2]), **options).fault)
