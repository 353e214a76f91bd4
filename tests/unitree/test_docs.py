import re
from pathlib import Path

from footwork.sim2real.drivers.unitree.robots import MODELS
from footwork.sim2real.runtime.driver import Fault


def test_the_manuals_fault_table_is_the_codes():
    page = (Path(__file__).parents[2] / "docs/deploying-unitree.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \|.*\| (stop|damp) \| (stop|damp) \|$", page, re.MULTILINE)
    tables = [MODELS[robot].description.responses for robot in ("go2", "g1")]
    assert sorted(rows) == sorted(
        (fault, *(table[fault].name.lower() for table in tables)) for fault in Fault
    )
