"""Tasks from a file, a module or an entry point."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import footwork
from footwork.cli import main
from footwork.formats.policy_file import PolicyFile
from footwork.physics import Parameter
from footwork.tasks import entry as own
from footwork.tasks import registry
from footwork.tasks.env import Env
from tests.workflows.runs import curves, newest

TUTORIAL = Path(__file__).parents[2] / "examples/thrifty_walk.py"
TINY = "--backend mujoco --threads 1 --envs 4 --learner.horizon 4 --learner.network.hidden-sizes 8"
CRAWL = (
    'from tests.tasks.toys import crawl\n\ndef make():\n    "It crawls."\n    return crawl(episode_s=0.1)\n'
)


def forget():
    """As in a new process."""
    registry._named.clear()
    registry._given.clear()
    own.installed.cache_clear()


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    forget()
    sys.modules.pop("theirs", None)


def cli(line):
    forget()
    return main(line.split())


def test_the_tutorial_trains_resumes_exports_and_is_scored(capsys):
    task = f"{shutil.copy(TUTORIAL, 'mine.py')}:make"
    changes = "--env.worn-strength 0.5 --env.episode-s 0.2"
    assert cli(f"train {task} --out run --steps 32 {TINY} {changes}") == 0
    assert cli(f"train {task} --out run --steps 64 --resume") == 0
    assert min(value for _, value in curves(Path("run"))["reward/power"]) < 0

    policy = PolicyFile("run/policy.onnx")
    assert policy.inputs["foot_switches"] == (4,) and policy.info.training.steps == 64
    assert policy.info.task == "mine.py:make" and "--env.worn-strength 0.5" in policy.info.training.command
    assert policy.info.training.randomization["worn_motor"]["strength"] == [0.5, 1.0]

    assert cli(f"export run --out again.onnx --task {task}") == 0
    assert Path("again.onnx").read_bytes() == Path("run/policy.onnx").read_bytes()
    capsys.readouterr()
    assert cli(f"eval run --task {task} --episodes 2 --backend mujoco --json") == 0
    assert json.loads(capsys.readouterr().out)["power_w"] > 0
    assert cli(f"replay run --task {task} --backend mujoco --save run.rrd") == 0


def test_the_tutorial_wears_one_motor_and_keeps_the_symmetry():
    name = registry.named(f"{TUTORIAL}:make")
    settings = type(registry.default_settings(name))(randomization={"enabled": False})
    env = Env(registry.make(name, settings), 64, backend="mujoco", threads=1)
    strength = env.sim.parameter(Parameter.STRENGTH)
    assert ((strength < 1).sum(1) == 1).all() and 0.6 <= strength.min() < 0.65
    assert len(strength.argmin(1).unique()) == 12 and env.spaces.symmetry


@pytest.mark.parametrize(
    "command", ["eval run", "export run", "train --out run --resume", "replay run --save a.rrd"]
)
def test_code_that_only_a_file_names_is_not_run(command, capsys):
    Path("mine.py").write_text(f"open('ran', 'w').close()\n{CRAWL}")
    assert cli(f"train mine.py:make --out run --steps 16 {TINY}") == 0
    Path("ran").unlink()
    capsys.readouterr()
    assert cli(command) == 2 and "mine.py:make is code" in capsys.readouterr().err
    assert not Path("ran").exists()


def test_an_entry_point_is_listed_and_needs_no_naming(tmp_path, capsys):
    (tmp_path / "theirs.py").write_text(CRAWL)
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[footwork.tasks]\ncrawl = theirs:make\nbroken = nowhere:make\n")
    sys.path.append(str(tmp_path))
    assert cli("list --json") == 0
    tasks = json.loads(capsys.readouterr().out)["tasks"]
    assert tasks["crawl"] == "It crawls." and "nowhere" in tasks["broken"]
    assert cli(f"train crawl --out run --steps 16 {TINY}") == cli("eval run --episodes 1") == 0
    assert cli(f"train theirs:make --out by-module --steps 16 {TINY}") == 0


def test_a_file_imports_its_neighbours_and_may_lie_in_any_folder(tmp_path):
    (folder := tmp_path / "my tâches").mkdir()
    (folder / "theirs.py").write_text(CRAWL)
    (folder / "mine.py").write_bytes(b"\xef\xbb\xbffrom theirs import make\r\n")
    options = {"steps": 16, "envs": 4, "backend": "mujoco", "threads": 1, "learner": {"horizon": 4}}
    trained = footwork.train(f"{folder}/mine.py:make", out="run", **options)
    assert b"ches" not in trained.policy.read_bytes() + newest(trained.folder).read_bytes()


@pytest.mark.parametrize(
    ("code", "words", "cause"),
    [
        (CRAWL, "other.py:make", "there is no file other.py"),
        (CRAWL, "mine.py:mack", "mine.py has no function 'mack'"),
        (CRAWL, "mine.py", "mine.py:FUNCTION"),
        (CRAWL, "nowhere.tasks:make", "there is no module nowhere.tasks"),
        (CRAWL, "mine.py:make --robot go2", "makes its own robot"),
        ("def make(): return 1", "mine.py:make", "make it return a Task"),
        ("def make(speed): pass", "mine.py:make", "needs 'speed'"),
        ("def make(settings): pass", "mine.py:make", "need a default"),
        ("def make(robot): pass", "mine.py:make", "name one with --robot"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(code, words, cause, capsys):
    Path("mine.py").write_text(code)
    assert cli(f"train {words} --out run") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not Path("run").exists()


def test_an_error_in_the_users_code_keeps_its_traceback():
    Path("mine.py").write_text("import no_such_package\n")
    with pytest.raises(ModuleNotFoundError) as caught:
        footwork.train("mine.py:make")
    assert any(str(entry.path).endswith("mine.py") for entry in caught.traceback)
