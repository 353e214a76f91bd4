"""`import`, `train`, `export`, `eval` and `replay` need nothing that only POSIX has."""

import json
from pathlib import Path

import pytest

from footwork import PolicyFile
from tests.importing.files import arm, mesh, walker, write_brick
from tests.runtime.processes import WAIT_S, python

TOY = "from tests.tasks import toys\ndef make(): return toys.crawl(episode_s=0.1)"
SMALL = "--backend lanes --envs 8 --threads 1 --learner.horizon 4 --learner.minibatch 32"
LIVE = ["play go2-walk", "deploy go2-walk", "emulate go2", "inspect"]


def run_without_posix(lines, folder):
    """The exit statuses, and standard error."""
    script = Path(__file__).with_name("without_posix.py")
    with python("-X", "warn_default_encoding", script, *lines, cwd=folder) as run:
        out, err = run.communicate(timeout=WAIT_S)
    assert run.returncode == 0, err
    return json.loads(out.splitlines()[-1]), err


def test_from_training_to_a_video(tmp_path):
    (tmp_path / "bot.urdf").write_text(arm())
    (tmp_path / "toy.py").write_text(TOY)
    task, saves = "toy.py:make", ("rrd", "mp4 --video.height 72", "gif --video.height 72")
    lines = [
        "import bot.urdf --out bot",
        f"train {task} --steps 32 {SMALL} --out run",
        f"train {task} --resume --out run --steps 64",
        f"export run --task {task} --out again.onnx",
        f"eval run --task {task} --episodes 2",
        *(f"replay run --task {task} --seconds 0.1 --save replay.{x}" for x in saves),
    ]
    statuses, err = run_without_posix(lines + LIVE, tmp_path)
    assert statuses == [0] * len(lines) + [2] * len(LIVE), err
    assert err.count("needs Linux or macOS") == len(LIVE)
    assert PolicyFile(tmp_path / "again.onnx").info.training.steps == 64
    assert [x.stat().st_size > 500 for x in tmp_path.glob("replay.*")] == [True] * 3


@pytest.mark.slow
def test_from_a_urdf_to_a_walking_task(tmp_path):
    write_brick(tmp_path / "trunk.stl")
    (tmp_path / "bot.urdf").write_text(walker(look=mesh("trunk.stl")))
    lines = [
        "import bot.urdf --out bot",
        f"train walk --robot bot --steps 32 {SMALL} --env.episode-s 0.2 --out run",
        "eval run --episodes 2",
        "replay run --seconds 0.1 --save replay.rrd",
        "list",
    ]
    statuses, err = run_without_posix(lines, tmp_path)
    assert statuses == [0] * len(lines), err
