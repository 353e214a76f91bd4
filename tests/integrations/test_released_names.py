"""The last release's names in the modules that need LeRobot, MuJoCo Warp or Isaac Lab to be imported."""

import json
from pathlib import Path

import pytest

from tests.frozen import test_released

LISTED = dict(map(json.loads, Path(__file__).with_name("released.jsonl").read_text("utf-8").splitlines()))
PACKAGES = {"warp": "mujoco_warp", "isaaclab": "isaaclab", "bases": "lerobot"}


@pytest.mark.parametrize("path", LISTED)
def test_a_released_module_keeps_its_names(path, monkeypatch):
    pytest.importorskip(PACKAGES[path.split(".")[2]])
    monkeypatch.setattr(test_released, "LISTED", LISTED)
    test_released.test_a_released_module_keeps_its_names(path)
