"""Drivers and protocol servers from outside footwork, named on the command line."""

import json
import sys

import pytest

from footwork.cli import main
from footwork.formats.deploy_log import read_log
from tests.runtime.bench import toy_bytes

DRIVER = """
from tests.runtime.bench import Mock
from footwork.formats import settings

class Settings(settings.Settings):
    first_angle: float = 0.0

class Own(Mock):
    pass

def create(settings, info):
    driver = Own()
    driver.pos[0] = settings.first_angle
    return driver
"""
SERVER = """
from footwork.sim2real.emulator.server import ProtocolServer

class Quiet(ProtocolServer):
    period_s, deploy_flags = 0.01, {"driver": "quiet"}

    def serve(self, timeout_s):
        return False

def create(settings, plant):
    return Quiet()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "toy.onnx").write_bytes(toy_bytes())
    return tmp_path


@pytest.mark.parametrize("way", ["file", "module", "entry_point"])
def test_an_outside_driver_runs_with_its_own_flags(way, folder):
    (path := folder / f"driver_by_{way}.py").write_text(DRIVER)
    (package := folder / "acme-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[footwork.drivers]\nacme = {path.stem}\n")
    sys.path += [str(folder)] * (way != "file")
    name, log = {"file": path, "module": path.stem, "entry_point": "acme"}[way], folder / "run.mcap"
    line = f"deploy {folder}/toy.onnx --driver {name} --first-angle 0.75 --auto --seconds 0.1 --lockstep"
    assert main([*line.split(), "--log", str(log)]) == 0
    assert read_log(log).run["driver"] == "Own" and read_log(log).states["joint_pos"][0, 0] == 0.75


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("json", DRIVER, "rename it"),
        ("a.b", DRIVER, "rename it"),
        ("hollow", "", "offers no driver"),
        ("odd", "Settings = 3", "subclass"),
    ],
)
def test_a_file_that_cannot_be_a_driver_gets_one_line(name, text, words, folder, capsys):
    (folder / f"{name}.py").write_text(text)
    assert main(["deploy", str(folder / "toy.onnx"), "--driver", str(folder / f"{name}.py")]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--protocol", "--front"])
def test_an_outside_protocol_server_plays_a_robot(flag, folder, capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (path := folder / f"server_{flag[2:]}.py").write_text(SERVER)
    assert not main(["emulate", "go2", f"{flag}={path}", "--seconds", "0.05", "--json"])
    first, last = map(json.loads, capsys.readouterr().out.splitlines())
    assert first["deploy"] == {"driver": "quiet"} and last["seconds"] == pytest.approx(0.05, abs=0.011)
