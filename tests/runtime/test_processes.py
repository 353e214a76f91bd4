"""The two real processes, in real time, under signals and keys."""

import os
import pty
import signal
import sys
import termios
import time

import numpy as np
import pytest

from footwork.cli import main
from footwork.formats.deploy_log import read_log
from footwork.workflows.deploying import deploy
from tests.runtime.bench import Mock, toy
from tests.runtime.processes import ROOT, WAIT_S, await_line, await_log, python, sender_of


def toy_run(log, patience_s=WAIT_S, kind="", **options):
    return python("-m", "tests.runtime.toy_run", log, patience_s, kind, start_new_session=True, **options)


def story(log):
    return [event.name for event in log.events]


def test_ctrl_c_stops_in_order(tmp_path):
    with toy_run(tmp_path / "run.mcap") as run:
        await_line(run, "run")
        os.killpg(run.pid, signal.SIGINT)  # as a terminal does, to the group that this test started
        assert run.communicate(timeout=WAIT_S)[0] == "None\n"
    assert story(read_log(tmp_path / "run.mcap"))[-4:] == ["run", "settle", "rest", "damp"]


def test_a_second_ctrl_c_is_the_emergency_stop(tmp_path):
    terminal, ours = pty.openpty()
    with python("-m", "tests.runtime.toy_run", tmp_path / "run.mcap", WAIT_S, stdin=ours) as run:
        await_line(run, "passive")
        run.send_signal(signal.SIGINT)
        await_line(run, "damp")
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=WAIT_S)[0] == "emergency_stop\n"
    os.close(terminal), os.close(ours)


def test_keys_start_steer_and_stop_it_and_the_terminal_is_put_back(tmp_path):
    terminal, ours = pty.openpty()
    before = termios.tcgetattr(ours)
    with toy_run(tmp_path / "run.mcap", stdin=ours) as run:
        for mode in ("passive", "ready"):
            await_line(run, mode)
            os.write(terminal, b"\n")
        await_log(tmp_path / "run.mcap", lambda log: os.write(terminal, b"w") and log.ticks["command"].any())
        os.write(terminal, b" ")
        assert run.communicate(timeout=WAIT_S)[0] == "emergency_stop\n"
    assert story(read_log(tmp_path / "run.mcap"))[-3:] == ["run", "emergency_stop", "damp"]
    assert termios.tcgetattr(ours) == before
    os.close(terminal), os.close(ours)


def test_a_slow_listener_and_output_that_nobody_reads_hold_nothing_up(tmp_path):
    with toy_run(tmp_path / "run.mcap", 2, "rude") as run:
        log = await_log(tmp_path / "run.mcap", lambda log: log.complete)
        assert story(log) == ["passive", "ramp", "ready", "run", "settle", "rest", "damp"]
        assert "None\n" in run.communicate(timeout=WAIT_S)[0]


def test_a_listener_that_fails_gets_the_orderly_stop_and_then_its_error(tmp_path):
    def listener(event):
        if event.name == "run":
            raise KeyError("the listener's")

    with pytest.raises(KeyError, match="listener"):
        deploy(toy(), Mock(), log=tmp_path / "run.mcap", auto=True, lockstep=True, on_event=listener)
    assert story(read_log(tmp_path / "run.mcap"))[-4:] == ["run", "settle", "rest", "damp"]


def test_a_biped_shows_its_status_and_keeps_standing_when_its_terminal_goes(tmp_path):
    (terminal, ours), path, shown = pty.openpty(), tmp_path / "run.mcap", b""
    with toy_run(path, kind="biped", stdin=ours, stdout=ours, stderr=ours) as run:
        os.close(ours)
        for words, keys in ((b"passive: ", b"\x13\n"), (b"ready: ", b"\n"), (b"run | vx +0.00", b"x")):
            while words not in shown:  # which Ctrl-S, the first key, must not hold up
                shown += os.read(terminal, 4096)
            os.write(terminal, keys)
        assert b" Hz | tilt 0 deg\r" in shown
        await_log(path, lambda log: story(log)[-1] == "settle" and np.ptp(log.ticks["time_s"]) > 2.5)
        os.close(terminal)
        for number in (signal.SIGHUP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGQUIT):
            run.send_signal(number)
        time.sleep(0.7)
        assert story(read_log(path))[-1] == "settle" and read_log(path).sent["kp"][-1].all()
        run.send_signal(signal.SIGINT)  # from another terminal, by one who now holds it
        assert story(await_log(path, lambda log: log.complete))[-3:] == ["settle", "rest", "damp"]


def test_a_frozen_policy_process_gets_the_robot_damped(tmp_path):
    with toy_run(tmp_path / "run.mcap", patience_s=3) as run:
        await_line(run, "ramp")
        run.send_signal(signal.SIGSTOP)
        log = await_log(tmp_path / "run.mcap", lambda log: log.complete)
        assert story(log)[-2:] == ["policy_lost", "damp"] and not log.sent["kp"][-1].any()
        run.send_signal(signal.SIGCONT)
        assert run.communicate(timeout=WAIT_S)[0] == "policy_lost\n"


@pytest.mark.skipif(sys.platform != "linux", reason="the sender is found through /proc")
@pytest.mark.parametrize(
    ("number", "patience_s", "fault"),
    [(signal.SIGSTOP, 3, "sender_lost"), (signal.SIGTERM, WAIT_S, "emergency_stop")],
)
def test_a_frozen_or_terminated_sender_is_a_fault(number, patience_s, fault, tmp_path):
    with toy_run(tmp_path / "run.mcap", patience_s) as run:
        await_line(run, "ramp")
        os.kill(sender_of(run), number)
        assert run.communicate(timeout=WAIT_S)[0] == f"{fault}\n"


def test_the_example_driver_runs_with_neither_torch_nor_mujoco(tmp_path):
    for name in ("torch", "mujoco"):  # found first, in the sender too
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('{name} was imported')")
    (tmp_path / "example.py").write_text((ROOT / "examples/own_driver.py").read_text() + _EVERY_DRIVER)
    with python("example.py", cwd=tmp_path) as run:
        out, err = run.communicate(timeout=WAIT_S)
    assert run.returncode == 0 and "fault: None" in out, err
    assert read_log(next(tmp_path.glob("logs/go2-walk-*.mcap"))).ticks["command"][0].tolist() == [0.5, 0, 0]


_EVERY_DRIVER = """
    from footwork.cli.deploy_command import DRIVERS, INPUTS, importlib
    for module in (*DRIVERS.values(), *INPUTS):
        importlib.import_module(module)
"""


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("deploy go2-walk", "needs --driver"),
        ("deploy go2-walk --driver unitre", "did you mean 'unitree'"),
        ("deploy go2-walk --driver unitree", "no default network"),
        ("deploy go2-walk --driver unitree --domain 11", "no default network"),
        ("deploy go2-walk --driver unitree --interface lo", "no default network"),
        ("deploy go2-walk --driver=unitree --interface lo --domain 11 --command 1 0", "give vx vy yaw_rate"),
        ("deploy go2-walk --driver unitree --interface lo --domain 11 --commands keyboard", "no terminal"),
        ("deploy go2-walk --driver unitree --interface lo --domain 999", "--domain cannot be"),
        ("emulate", "needs a robot"),
        ("emulate go3", "unknown robot"),
        ("emulate leap --protocol booster", "does not speak Booster's protocol"),
        ("emulate go2 --domain 11 --protocol can", "unknown protocol"),
        ("emulate go2 --domain 11 --delay-ms -1", "--delay-ms cannot be"),
        ("emulate go2 --domain 11 --fault fire", "unknown fault"),
        ("emulate go2 --domain 11 --lockstep --loss 0.1", "leave out --loss"),
    ],
)
def test_mistakes_get_one_line(line, words, capsys):
    pytest.importorskip("cyclonedds")
    assert main(line.split()) == 2
    error = capsys.readouterr().err
    assert words in error and error.count("\n") == 1
