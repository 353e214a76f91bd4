"""`footwork play`, in this process."""

import json
import math
import os
import pty
import sys
import termios
import threading
import time
from dataclasses import replace

import mujoco
import numpy as np
import pytest

import footwork
from footwork.cli import main
from footwork.formats.recording import Recording
from footwork.physics import Parameter
from footwork.replay.live import ssh_line
from footwork.workflows import playing
from footwork.workflows.loading import open_file, task_for
from footwork.workflows.playing_simulation import Simulation
from tests.playing.watching import until
from tests.tasks.toys import crawl, standing

FAST = {"live": True, "viewer": "none", "speed": 1000}


def test_left_alone_it_is_the_rollout_that_replay_records():
    options = {"seconds": 0.5, "seed": 3, "env": {"episode_s": 0.3}}
    played, recorded = footwork.play("go2-walk", **FAST, **options), footwork.record("go2-walk", **options)
    np.testing.assert_array_equal(played.recording.body_pos_w, recorded.body_pos_w)
    assert (played.seconds, played.resets, played.falls) == (0.5, 1, 0)


def test_it_never_runs_ahead_of_the_clock(tmp_path, capsys):
    line = f"play so101-reach --viewer none --seconds 0.2 --speed 0.25 --record {tmp_path}/a.rollout --json"
    began_s = time.monotonic()
    assert main([*line.split(), "--env.episode-s", "0.1"]) == 0
    report = json.loads(capsys.readouterr().out)
    # The first of its two steps is taken before the clock starts.
    assert time.monotonic() - began_s >= 0.4 and report["wall_seconds"] >= 0.79
    assert Recording.load(tmp_path / "a.rollout").episode_start.sum() == 2


def test_keys_in_a_terminal_steer_push_pause_reset_and_quit(monkeypatch):
    (terminal, ours), shown = pty.openpty(), [""]
    before = termios.tcgetattr(ours)
    monkeypatch.setattr(playing, "show_status", shown.append)

    def operate():
        try:
            until(lambda: "vx +0.00" in shown[-1])
            os.write(terminal, b"5wc")
            until(lambda: "vx +0.60" in shown[-1] and float(shown[-1].split()[1]) > 1.5)
            os.write(terminal, b" ")
            until(lambda: shown[-1].startswith("paused"))
            count = len(shown)
            until(lambda: len(shown) > count)
            os.write(terminal, b"zr\x1b[D ")
            until(lambda: shown[-1].startswith("run") and "vx +0.00" in shown[-1])
        finally:
            os.write(terminal, b"x")

    with os.fdopen(ours) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        (operator := threading.Thread(target=operate)).start()
        played = footwork.play("go2-walk", **FAST | {"speed": 3}, env={"episode_s": 0.5})
        operator.join()
        assert termios.tcgetattr(ours) == before
    os.close(terminal)
    assert (played.pushes, played.resets, played.falls) == (1, 1, 0)  # and so no time-out cut the walk short
    assert len({line.split()[1] for line in shown if line.startswith("paused")}) == 1
    walk = played.recording.cut(0, np.flatnonzero(played.recording.episode_start)[1])
    assert walk.actuals["vx"][-20:].mean() == pytest.approx(0.6, abs=0.15)


def test_a_push_is_its_impulse_from_the_robots_heading_and_leaves_no_force_behind():
    def facing_y(world, ids):
        qpos, qvel = standing(world, ids)
        qpos[:, 2], qpos[:, 3], qpos[:, 4:6], qpos[:, 6] = 50.0, 0.5**0.5, 0.0, 0.5**0.5  # in free fall
        return qpos, qvel

    simulation = Simulation(None, crawl(start=facing_y), "mujoco", 0)
    simulation.push(0.7, math.pi / 2)  # to its left
    for _ in range(8):
        simulation.step()
    sim = simulation.env.sim
    data = mujoco.MjData(sim.model)
    data.qpos, data.qvel = sim.qpos[0], sim.qvel[0]
    mujoco.mj_forward(sim.model, data)
    mujoco.mj_subtreeVel(sim.model, data)
    np.testing.assert_allclose(data.subtree_linvel[1, :2], [-0.7, 0], atol=0.01)
    assert not sim.parameter(Parameter.EXTERNAL_WRENCH).any()


def test_a_fall_counts_once_and_stays_in_view_for_a_second():
    task = crawl(terminations={"fell": lambda world: world.episode_steps >= 3})
    simulation = Simulation(None, task, "mujoco", 0)
    for _ in range(55):
        simulation.step()
    assert np.flatnonzero(simulation.recorder.take().episode_start).tolist() == [0, 53]
    assert simulation.counts == {"falls": 1, "resets": 1}


def test_another_checkpoint_takes_over_in_mid_stride_and_a_misfit_does_not(caplog):
    task, paths = replace(task_for(open_file("go2-walk"), None, None, 0), randomizers={}), []
    for later in (None, "go2-walk", "go2-rough"):
        simulation = Simulation(open_file("go2-walk"), task, "mujoco", 0)
        simulation.hold([0.5, 0, 0])
        for step in range(12):
            if step == 6 and later:
                simulation.switch_to(open_file(later))
            simulation.step()
        paths.append(simulation.recorder.take().joint_target)
        assert simulation.counts["checkpoints"] == (later == "go2-walk")
    np.testing.assert_array_equal(paths[1:], [paths[0]] * 2)
    assert "for another task or robot" in caplog.text


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("go2-walk --viewer rerun", "use --viewer web"),
        ("go2-walk --viewer mujoco", "use --viewer web"),
        ("go2-walk --viewer none --viewer-port 9000", "add --viewer web"),
        ("go2-walk --viewer web --viewer-port 80", "from 1024"),
        ("go2-walk --save a.mp4", "end in .rrd"),
        ("go2-walk --record a.rrd", "end in .rollout"),
        ("go2-walk --viewer none --command 1", "3 finite numbers"),
        ("go2-walk --viewer none --speed 0", "--speed"),
        ("go2-wlak --viewer none", "go2-walk"),
    ],
)
def test_a_mistake_gets_one_line(line, words, monkeypatch, capsys):
    monkeypatch.setattr("footwork.replay.has_display", lambda: False)
    assert main(["play", *line.split()]) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert words in error


def test_the_ssh_line_goes_back_the_way_that_the_session_came(monkeypatch):
    monkeypatch.setenv("LOGNAME", "ada")
    monkeypatch.setattr("socket.gethostname", lambda: "lab")
    forward = "ssh -N -L 127.0.0.1:9090:127.0.0.1:9090"
    assert ssh_line([9090], {}) == f"{forward} ada@lab"
    assert ssh_line([9090], {"SSH_CONNECTION": "192.0.2.1 50000 192.0.2.7 2222"}) == (
        f"{forward} -p 2222 ada@192.0.2.7"
    )
