"""A user's own task goes the whole way, by the command line."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from footwork.cli import main
from footwork.formats.deploy_log import read_log
from footwork.robots import go2
from tests.runtime.processes import WAIT_S, emulator, footwork

ROOT = Path(__file__).parents[2]
EXAMPLE, MAKERS = ROOT / "examples/three_legs.py", ROOT.parent / "shared/robots/go2/scene.xml"
TASK = ["--task", f"{EXAMPLE}:make"]
MODEL = ["--model", str(MAKERS if MAKERS.exists() else go2().mjcf)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("three") / "run")
    assert main(["train", "--steps", "1e6", "--threads", "1", TASK[1], "--out", folder]) == 0
    return folder


def test_the_example_is_short_and_uses_only_documented_names():
    text, manual = EXAMPLE.read_text(), "".join(x.read_text("utf-8") for x in ROOT.glob("docs/*.md"))
    used = re.findall(r"\b(?:legged|observations|rewards|world|w)\.(\w+)", text)
    used += re.findall(r"\w+", " ".join(re.findall(r"from footwork\S* import (.*)", text)))
    assert len(text.splitlines()) <= 60
    assert not [name for name in used if not re.search(rf"`[^`\n]*\b{name}\b[^`\n]*`", manual)]


def test_it_lifts_its_foot_on_another_model(run, capsys):
    assert main(["eval", run, *TASK, *MODEL, "--episodes", "20", "--json"]) == 0
    metrics = json.loads(capsys.readouterr().out)
    assert metrics["success_rate"] >= 0.7 and metrics["lift_m"] > 0.06


def test_it_passes_its_check(run):
    assert main(["check", run, *TASK, *MODEL, "--levels", "0"]) == 0


def test_it_is_replayed(run, tmp_path):
    assert main(["replay", run, *TASK, "--seconds", "1", "--save", str(tmp_path / "three.rrd")]) == 0
    assert (tmp_path / "three.rrd").stat().st_size > 10_000


def test_it_is_deployed_on_the_emulator(run, tmp_path):
    pytest.importorskip("cyclonedds")
    flags = ["--lockstep", "--release", "--auto", "--json", "--timeout", WAIT_S, "--seconds", 2]
    with (
        emulator("go2", "--domain", 17, "--lockstep", *MODEL) as robot,
        footwork("deploy", run, *robot.flags, *flags, "--log", tmp_path / "a.mcap") as process,
    ):
        out, err = process.communicate(timeout=WAIT_S)
        assert process.returncode == 0 and json.loads(out)["fault"] is None, err
    log = read_log(tmp_path / "a.mcap")
    assert [x.name for x in log.events if x.name in ("run", "rest", "damp")] == ["run", "rest", "damp"]
    # The foot's height follows from the joint angles: at the end of the run, one is well above the others.
    joint_pos = log.states["joint_pos"][np.searchsorted(log.states["time_s"], log.ticks["time_s"][90])]
    thigh, calf = joint_pos.reshape(4, 3)[:, 1:].T
    drops_m = dict(zip(log.info.joint_names[::3], 0.213 * (np.cos(thigh) + np.cos(thigh + calf))))
    assert min(drops_m, key=drops_m.get) == "FL_hip_joint"
