"""The progress line, and Weights & Biases in its offline mode."""

import json
import sys
from pathlib import Path

import pytest

from footwork.errors import UserError
from footwork.workflows.training.monitoring import Logs, Progress
from tests.workflows.runs import curves, train_arm


@pytest.mark.parametrize("terminal", [False, True])
def test_the_progress_line_keeps_the_newest_falls_and_metrics(terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("COLUMNS", "80")
    with Progress(0, 9000) as progress:
        progress.update(10, 1.0, {"episode/failed": 0.9, "episode/slip": 0.01234, "reward/hidden": 1.0})
        progress.update(9000, 1.5, {"episode/failed": 0.25, "episode/success": 0.5, "episode/seconds": 3.0})
    text = " ".join(capsys.readouterr().err.split())
    assert all(x in text for x in ("return 1.50", "falls 25%", "success 50%", "slip 0.0123"))
    assert "hidden" not in text and "seconds" not in text


@pytest.fixture
def offline(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / "home"))
    yield
    if wandb := sys.modules.get("wandb"):
        wandb.teardown()


def records(path):
    """A .wandb file is a LevelDB log: a header, then blocks of 32 KiB, of pieces with 7-byte headers."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pieces = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        pieces, at = pieces + data[at + 7 : at + 7 + size], at + 7 + size
        at += -at % 32768 if -at % 32768 < 7 else 0
        if kind in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""


@pytest.mark.slow
def test_wandb_gets_tensorboards_curves_and_a_resumed_run_keeps_its_id(offline, tmp_path):
    train_arm(tmp_path / "run", wandb="arms", steps=64)
    train_arm(tmp_path / "run", wandb="arms", steps=128, resume=True)
    found = [x for path in sorted(tmp_path.glob("run/logs/wandb/offline-*/*.wandb")) for x in records(path)]
    runs = [x.run for x in found if x.HasField("run")]
    assert len(runs) >= 2 and len({(x.project, x.run_id) for x in runs}) == 1 and runs[0].project == "arms"
    items = (x.history.item for x in found if x.HasField("history"))
    rows = [{x.key or "/".join(x.nested_key): json.loads(x.value_json) for x in row} for row in items]
    steps, values = zip(*curves(tmp_path / "run")["reward/near"])
    assert tuple(row["steps"] for row in rows) == steps == (32, 64, 96, 128)
    assert [row["reward/near"] for row in rows] == pytest.approx(values)
    config = {y.key: y.value_json for x in found if x.HasField("config") for y in x.config.update}
    assert config["steps"] == "128" and json.loads(config["learner"])["horizon"] == 4


def test_wandb_is_needed_only_when_a_project_is_named(offline, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    logs = Logs(tmp_path / "logs", 0)
    with logs.mirrored(None, {}):
        logs.write(1, {"a": 2.0})
    assert curves(tmp_path) == {"a": [(1, 2.0)]}
    for project, cause in (("arms", r"\[wandb\]"), ("team/arms", "WANDB_ENTITY")):
        with pytest.raises(UserError, match=cause):
            train_arm(tmp_path / "run", wandb=project)
    assert not Path(tmp_path, "run").exists()
