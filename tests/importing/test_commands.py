"""From the command line: import, train, and all that follows."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from footwork import PolicyFile, UserError, robots
from footwork.cli import main
from footwork.formats.recording import Recording
from footwork.robots.importing import importer
from tests.importing.files import arm, imported, mesh, walker, write, write_brick

TINY = "--envs 8 --threads 1 --learner.horizon 8 --learner.minibatch 64 --env.episode-s 0.4"


@pytest.fixture
def run(capsys):
    def command(line, status=0):
        code, printed = main([*line.split(), "--json"]), capsys.readouterr()
        assert code == status, printed.err
        return printed.err if status == 2 else json.loads(printed.out)

    return command


def test_a_run_outlives_the_robots_folder(run):
    write_brick("source/trunk.stl")
    # It has a built-in robot's name, which must not bring that robot in.
    write("source/bot.urdf", walker(look=mesh("trunk.stl")).replace('"bot"', '"go2"'))
    report = run("import source/bot.urdf --out bot")
    assert (report["stands"], report["mass_kg"]) == (True, pytest.approx(7.4))
    assert {
        "kind": "guess",
        "text": "The base floats, since the robot has legs. --base says otherwise",
    } in report["notes"]
    run(f"train walk --robot bot --out run --steps 64 --backend lanes {TINY}")
    kp = robots.load("bot").kp
    shutil.rmtree("source")
    shutil.rmtree("bot")
    Path("run").rename("moved")

    run("train walk --out moved --resume --steps 128")
    run("export moved --out alone.onnx")
    info = PolicyFile("alone.onnx").info
    assert (info.joint_names, info.training.steps) == (tuple(report["joints"]), 128)
    assert info.kp == pytest.approx(kp)
    assert str(Path.cwd()).encode() not in Path("alone.onnx").read_bytes()

    score = run("eval moved --episodes 2")
    assert score["return"] > 0
    assert "give its folder as --robot" in run("eval alone.onnx", 2)
    assert run("eval alone.onnx --episodes 2 --robot moved/robot") == score

    # It stands, and has not learned to walk.
    checked = run("check moved --levels 0 --trials 1 --command 0.3 0.4 0 --each 1.5", 1)["nominal"]
    assert "for a command of" in checked["failure"]
    assert [x["command"] for x in checked["tracking"]] == [[0, 0, 0], [0.3, 0.4, 0]]
    assert [x["speed_error_m_s"] for x in checked["tracking"]] == pytest.approx([0, 0.5], abs=0.05)
    assert "give one with --model" in run("check alone.onnx", 2)
    assert "in threes" in run("check moved --command 0.3 0", 2)

    run("replay moved --seconds 0.1 --record run.rollout --save run.rrd")
    (shown,) = Recording.load(Path("run.rollout")).scene.meshes
    assert sorted(np.ptp(shown.vertices, axis=0)) == pytest.approx([0.1, 0.2, 0.3], abs=1e-5)
    assert b"mesh_" in Path("run.rrd").read_bytes()


def test_mistakes_name_the_remedy(run):
    imported(arm())
    assert "needs --out" in run("import bot.urdf", 2)
    assert "is a folder" in run("import out --out new", 2)
    assert "Menagerie's unitree_go1" in run("import go1 --out new", 2)
    assert "name one with --robot" in run("train walk", 2)
    assert "`footwork import` makes one" in run("train walk --robot bot.urdf", 2)
    assert "such as unitree_go1" in run("train walk --robot go1", 2)
    assert "two feet" in run("train walk --robot out", 2)


@pytest.fixture
def cached(monkeypatch):
    """The cache of robots, with a clone of Menagerie in which the Go1 is a small arm."""
    write("clone/unitree_go1/go1.xml", arm())
    monkeypatch.setenv("MENAGERIE_ROOT", str(Path("clone").absolute()))
    monkeypatch.setenv("FOOTWORK_CACHE", str(Path("cache").absolute()))
    return Path("cache/robots")


def test_what_a_killed_import_left_in_the_cache_is_cleared_away(cached, monkeypatch):
    def killed(_):
        shutil.copytree(cached, "at_the_kill")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(importer, "try_standing", killed)
        robots.load("unitree_go1")
    shutil.copytree("at_the_kill", cached, dirs_exist_ok=True)
    assert list(cached.iterdir())
    assert [robots.load("unitree_go1").mjcf.parent.name] == [x.name for x in cached.iterdir()]


def test_two_runs_may_import_the_same_menagerie_robot_at_once(cached, monkeypatch):
    def overtaken(robot, usual=importer.try_standing):
        monkeypatch.setattr(importer, "try_standing", usual)
        robots.load("unitree_go1")
        return usual(robot)

    monkeypatch.setattr(importer, "try_standing", overtaken)
    assert robots.load("unitree_go1").joint_names == ["wrist"] and len(list(cached.iterdir())) == 1


def test_menagerie_robots_load_by_name(run, monkeypatch):
    imported(walker())
    write("clone/unitree_go1/go1.xml", Path("out/robot.xml").read_text())
    monkeypatch.setenv("MENAGERIE_ROOT", str(Path("clone").absolute()))
    monkeypatch.setenv("FOOTWORK_CACHE", str(Path("cache").absolute()))
    assert run("import unitree_go1 --out unitree")["mass_kg"] == pytest.approx(7.4, abs=1e-4)
    with pytest.raises(UserError, match=r"cannot get unitree_a1.*MENAGERIE_ROOT"):
        robots.load("unitree_a1")
    assert len(robots.load("unitree_go1").feet) == 4
    shutil.rmtree("clone")  # it is imported only once
    run(f"train walk --robot unitree_go1 --out run --steps 64 --backend mujoco {TINY}")
    shutil.rmtree("cache")
    assert run("eval run --episodes 1 --backend mujoco")["return"] > 0
