import os
import re
from pathlib import Path

import pytest
import torch

# Set on import, so that subprocesses and fixtures of every scope share the compiled models.
os.environ.setdefault("FOOTWORK_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "footwork"))
torch.set_num_threads(1)

SLOW = [x for x in Path(__file__).with_name("slow.txt").read_text("utf-8").splitlines() if x and x[0] != "#"]


def pytest_addoption(parser):
    parser.addoption(
        "--slow",
        action="store_true",
        help="also run the tests that are marked slow, or that tests/slow.txt lists",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if any(re.search(pattern, item.nodeid) for pattern in SLOW):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("slow") and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip("slow; run it with `.ci/integrations slow`"))
