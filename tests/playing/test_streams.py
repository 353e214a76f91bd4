"""Live streams and their background processes, from `play`, `emulate` and `deploy`."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager

import numpy as np
import pexpect
import pytest

import footwork
from footwork import robots
from footwork.cli import emulate_command, main
from footwork.formats.deploy_log import read_log
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.runtime.driver import MotorCommand
from footwork.workflows import deploying
from footwork.workflows.background import MAX_BACKLOG_BYTES, Background
from footwork.workflows.emulating import PlantStream
from footwork.workflows.playing import play_live
from footwork.workflows.playing_checkpoints import PolicySource
from footwork.workflows.streaming import Destination
from tests.playing.watching import Drawn, drawing_process, free_ports, has_ended, listening, until
from tests.runtime import processes
from tests.runtime.processes import ROOT, WAIT_S
from tests.sim2real.arm import reach
from tests.workflows.runs import newest, train_arm


def test_a_frozen_process_only_loses_messages_and_is_ended_all_the_same():
    background = Background("builtins:print")
    background.process.send_signal(signal.SIGSTOP)
    taken = [background.post(bytes(1 << 20)) for _ in range(20)]  # any of them would fill the socket
    background.close(0.05)
    assert taken == sorted(taken, reverse=True) and sum(taken) in (MAX_BACKLOG_BYTES >> 20) + np.arange(2)
    assert background.process.returncode == -signal.SIGKILL


@pytest.mark.slow
def test_a_saved_stream_holds_every_step_of_the_makers_model(tmp_path):
    model = robots.load("go2").mjcf
    played = play_live("go2-walk", save=tmp_path / "a.rrd", seconds=1, command=[0.5, 0, 0], model=model)
    drawn, recording = Drawn(tmp_path / "a.rrd"), played.recording
    base_w = drawn.column("/world/bodies", f"_{recording.base_name}", "translation")
    np.testing.assert_array_equal(base_w, recording.body_pos_w[:, recording.base])
    assert len(base_w) == 50 and "vx +0.50" in drawn.column("/status", "", "text")[-1]


@pytest.mark.slow
def test_a_port_that_is_taken_gets_one_line(capsys):
    with socket.create_server(("127.0.0.1", (port := free_ports()) + 1)):
        assert main(f"play so101-reach --viewer web --viewer-port {port}".split()) == 2
    assert "in use; choose another --viewer-port" in capsys.readouterr().err


@contextmanager
def in_a_terminal(*args):
    env = os.environ | {"PYTHONPATH": str(ROOT), "SSH_CONNECTION": "192.0.2.1 50000 192.0.2.7 22"}
    words = ["-m", "footwork", *map(str, args)]
    terminal = pexpect.spawn(sys.executable, words, env=env, timeout=WAIT_S, encoding="utf-8")
    try:
        yield terminal
    finally:
        terminal.close(force=True)


@pytest.mark.slow
def test_in_a_terminal_it_serves_a_page_on_loopback_and_outlives_a_frozen_viewer():
    port = free_ports()
    with in_a_terminal("play", "g1-walk", "--viewer", "web", "--viewer-port", port, "--json") as terminal:
        terminal.expect(r"Watch at (\S+)")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(terminal.match[1]) as page:
            assert b"rerun" in page.read().lower()
        terminal.expect(rf"ssh -N -L \S+:{port} -L \S+:{port + 1} \S+@192.0.2.7\r")
        assert listening(terminal.pid) == {("127.0.0.1", port), ("127.0.0.1", port + 1)}
        terminal.expect(r"run [\d.]+ s \| vx \+0.00")
        (drawing := drawing_process(terminal.pid)).suspend()
        terminal.send("wcp")
        terminal.expect(r"run [4-9]\.\d s \| vx \+0.[1-9]")  # by when the socket has long been full
        terminal.sendintr()
        terminal.expect(pexpect.EOF)
        report = json.loads(re.search(r"\{.*\}", terminal.before, re.DOTALL)[0])
        assert terminal.wait() == 0 and (report["pushes"], report["falls"]) == (1, 0) and has_ended(drawing)


@pytest.mark.slow
def test_a_kill_leaves_no_server_behind():
    with in_a_terminal("play", "so101-reach", "--viewer", "web", "--viewer-port", free_ports()) as terminal:
        terminal.expect(r"run \d")
        drawing = drawing_process(terminal.pid)
        terminal.kill(signal.SIGKILL)
        until(lambda: has_ended(drawing))


@pytest.mark.slow
def test_it_follows_a_run_past_a_damaged_checkpoint_and_writes_nothing_into_it(tmp_path, caplog):
    run, task = tmp_path / "run", reach()
    train_arm(run, task, steps=32)
    (run / "policy.onnx").unlink()
    with PolicySource(run, task) as source:
        assert source.first.info.training.steps == 32 and not (run / "policy.onnx").exists()
        (damaged := newest(run).with_stem("step-000000000040")).write_bytes(b"half")
        until(lambda: source.newer() is None and "the policy stays as it is" in caplog.text)
        damaged.unlink()
        footwork.train(task, out=run, resume=True, steps=96, progress=False)
        until(lambda: (file := source.newer()) and file.info.training.steps == 96)


@pytest.mark.slow
def test_a_users_task_is_played_while_it_trains(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from tests.sim2real.arm import reach\ndef make():\n    return reach()\n"
    )
    task, run = f"{tmp_path}/mine.py:make", tmp_path / "run"
    tiny = [
        "--backend",
        "mujoco",
        "--threads",
        "1",
        "--envs",
        "4",
        "--steps",
        "100000000",
        "--checkpoint-steps",
        "256",
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with processes.footwork("train", task, "--out", run, *tiny, **quiet):
        until((run / "settings.json").exists)
        with in_a_terminal("play", run, "--task", task, "--viewer", "none") as terminal:
            terminal.expect(r"step ([\d,]+)\r")
            terminal.expect(rf"step (?!{terminal.match[1]}\r)[\d,]+\r")
            terminal.send("x")
            terminal.expect(r"Played .*checkpoints: [1-9]")


@pytest.mark.slow
def test_an_emulator_streams_its_true_motion_and_the_ground_carries_its_weight(tmp_path):
    plant = Plant(robot := robots.load("go2"))
    plant.command(MotorCommand(robot.default_joint_pos, 3 * robot.kp, 3 * robot.kd))
    with PlantStream(plant, Destination(None, save=tmp_path / "a.rrd")) as stream:
        for _ in range(1000):
            plant.advance(0.002)
            stream.follow()
    drawn = Drawn(tmp_path / "a.rrd")
    base_w = drawn.column("/world/bodies", f"_{robot.base}", "translation")
    np.testing.assert_allclose(base_w[-1], plant.data.xpos[plant.base], atol=1e-6)
    force_n = sum(drawn.column("/contacts", foot.removesuffix("_foot"), "scalars")[-1] for foot in robot.feet)
    assert len(base_w) == 101 and force_n == pytest.approx(9.81 * plant.model.body_mass.sum(), rel=0.2)


@pytest.mark.slow
def test_an_emulator_draws_the_revision_that_it_plays(tmp_path, monkeypatch):
    pytest.importorskip("cyclonedds")
    destination = Destination(None, save=tmp_path / "a.rrd")
    monkeypatch.setattr(emulate_command, "destination_of", lambda *_: destination)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    line = "emulate g1 --mode-machine 4 --domain 46 --seconds 0.2 --viewer web"  # 23 joints
    assert main(line.split()) == 0
    assert len(Drawn(destination.save).column("/world/bodies", "_pelvis", "translation")) > 5


@pytest.mark.slow
def test_a_deployed_robot_is_drawn_as_its_log_replays(tmp_path, monkeypatch):
    pytest.importorskip("cyclonedds")
    from footwork.workflows.log_playback import recording_of

    monkeypatch.setattr(deploying, "destination_of", lambda *_: Destination(None, save=tmp_path / "a.rrd"))
    with processes.emulator("go2", "--domain", 47, "--lockstep") as emulator:
        line = "deploy go2-walk --release --lockstep --auto --seconds 2 --command 0.5 0 0 --viewer web --log"
        assert main([*line.split(), str(tmp_path / "a.mcap"), *map(str, emulator.flags)]) == 0
        walked_m = np.hypot(*emulator.report()["base_pos_w"][:2])
    drawn, replayed = Drawn(tmp_path / "a.rrd"), recording_of(tmp_path / "a.mcap")
    base_w = drawn.column("/world/bodies", f"_{replayed.base_name}", "translation")
    np.testing.assert_allclose(base_w[-1], replayed.body_pos_w[-1, replayed.base], atol=0.1)
    assert np.hypot(*base_w[-1, :2]) == pytest.approx(walked_m, rel=0.35)
    assert any(text.startswith("run | vx +0.50") for text in drawn.column("/status", "", "text"))


DEPLOY = """
import sys
from footwork.workflows.deploying import deploy
from tests.runtime.bench import Mock, toy

if __name__ == "__main__":
    options = {"viewer": "web", "viewer_port": int(sys.argv[2]), "patience_s": 1.0, "seconds": 20}
    result = deploy(toy(), Mock(), log=sys.argv[1], auto=True, **options)
    print(result.fault, result.steps, sorted({"torch", "mujoco", "rerun"} & set(sys.modules)))
"""


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL])
def test_a_frozen_or_dead_viewer_does_not_disturb_a_robot(tmp_path, blow):
    (tmp_path / "run.py").write_text(DEPLOY.replace("20", "12" if blow == signal.SIGSTOP else "2"))
    with processes.python(tmp_path / "run.py", tmp_path / "a.mcap", free_ports()) as run:
        processes.await_line(run, "Watch at")
        (drawing := drawing_process(run.pid)).send_signal(blow)
        fault, _, imported = run.communicate(timeout=WAIT_S)[0].split()
    assert (fault, imported) == ("None", "[]") and has_ended(drawing)
    assert np.diff(read_log(tmp_path / "a.mcap").ticks["time_s"]).max() < 1.0
