"""`footwork deploy` against `footwork emulate`, in lock step, so that a busy computer changes nothing."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from footwork.formats.deploy_log import read_log
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile
from footwork.workflows.replaying import load_or_record
from tests.runtime.processes import WAIT_S, await_line, await_log, emulator, footwork, sender_of

pytest.importorskip("cyclonedds")
MAKERS = Path(__file__).parents[3] / "shared/robots"


def playing(robot, *args):
    return emulator(robot, "--domain", 33, "--lockstep", *args)


def deploying(policy, robot, log, *args):
    usual = ("--lockstep", "--release", "--auto", "--json", "--timeout", WAIT_S, "--log", log)
    return footwork("deploy", policy, *robot.flags, *usual, *args)


@pytest.mark.parametrize("name", ["go2", "g1"])
def test_the_shipped_policy_gets_up_follows_commands_and_stops(name, tmp_path):
    """On the maker's model where that is here, and on ours otherwise."""
    model = MAKERS / name / "scene.xml"
    extras = ["--trace", tmp_path / "truth.npz", "--noise", 1, *(["--model", model] * model.exists())]
    script = ["--command", 0.5, 0, 0, 0, 0, 0.6, "--each", 2.5, "--seconds", 5]
    with (
        playing(name, *extras) as robot,
        deploying(f"{name}-walk", robot, tmp_path / "a.mcap", *script) as run,
    ):
        out, err = run.communicate(timeout=WAIT_S)
        assert run.returncode == 0 and json.loads(out)["fault"] is None, err
        end = robot.report()
    assert end["released"] and not any(end["kp"]) and all(end["kd"]) and not end["rejected_commands"]

    log, truth = read_log(tmp_path / "a.mcap"), np.load(tmp_path / "truth.npz")
    first = np.searchsorted(log.states["time_s"], log.ticks["time_s"][0])
    run_s = truth["time_s"] - log.states["robot_time_s"][first]
    assert not truth["on_gantry"][(run_s > 0.1) & (run_s < 6)].any()
    # The last span is one whole stride of the G1, whose pelvis sways to its clock even at rest.
    for from_s, to_s, command in ((1, 2.5, [0.5, 0, 0]), (3.5, 5, [0, 0, 0.6]), (5.85, 6.475, [0, 0, 0])):
        twist = truth["base_twist_h"][(run_s > from_s) & (run_s < to_s)]
        assert twist.mean(0) == pytest.approx(command, abs=0.2)

    recording = load_or_record(tmp_path / "a.mcap")
    forward = recording.commands["vx"] > 0
    true_vx = truth["base_twist_h"][(run_s > 0) & (run_s < 2.5), 0].mean()
    assert recording.actuals["vx"][forward].mean() == pytest.approx(true_vx, abs=0.15)


def test_killing_the_policy_process_damps_the_robot(tmp_path):
    with playing("go2") as robot, deploying("go2-walk", robot, tmp_path / "a.mcap") as run:
        await_line(run, "run")
        run.kill()
        run.communicate(timeout=WAIT_S)  # the sender holds these pipes until it is done
        end = robot.report()
    assert end["kp"] == [0] * 12 and end["kd"] == [3] * 12 and end["base_pos_w"][2] < 0.15
    log = read_log(tmp_path / "a.mcap")
    assert log.complete and [event.name for event in log.events[-3:]] == ["run", "policy_lost", "damp"]


@pytest.mark.skipif(sys.platform != "linux", reason="the sender is found through /proc")
def test_killing_the_sender_damps_the_robot_and_leaves_a_readable_log(tmp_path):
    with playing("go2") as robot, deploying("go2-walk", robot, tmp_path / "a.mcap") as run:
        await_line(run, "ramp")
        await_log(tmp_path / "a.mcap", lambda log: log.sent["kp"].any())
        os.kill(sender_of(run), signal.SIGKILL)
        out, _ = run.communicate(timeout=WAIT_S)
        end = robot.report()
    assert run.returncode == 1 and json.loads(out)["fault"] == "sender_lost"
    assert end["kp"] == [0] * 12 and end["kd"] == [3] * 12
    log = read_log(tmp_path / "a.mcap")
    assert not log.complete and len(log.states["time_s"]) and log.sent["kp"].max() == 60


def three_legged_policy(path):
    """With no commands, it leans the Go2 back and lifts the front left foot, over two seconds."""
    info = PolicyFile(find_policy("go2-walk")).info
    moves = {f"{leg}_thigh_joint": -0.2 for leg in ("FR", "RL")}
    moves |= {"RR_thigh_joint": 0.1, "RR_calf_joint": -0.35, "FL_calf_joint": -0.9}
    move = [moves.get(name, 0.0) for name in info.joint_names]
    graph = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        lift (float[B, 12] joint_pos, float[B, 1] state)
        => (float[B, 12] joint_target, float[B, 1] next_state)
        <float step = {{0.01}}, float one = {{1}}, float[12] move = {{{str(move)[1:-1]}}},
         float[12] start = {{{str(info.default_joint_pos)[1:-1]}}}>
        {{ later = Add(state, step)  next_state = Min(later, one)
           offset = Mul(next_state, move)  joint_target = Add(start, offset) }}""")
    declared = {"task": "lift", "commands": [], "balances": True, "kp": [60] * 12, "kd": [2] * 12}
    onnx.helper.set_model_props(graph, {"footwork": json.dumps(info.model_dump(mode="json") | declared)})
    onnx.save(graph, path)
    return path


def test_a_go2_on_three_legs_puts_its_foot_down_and_then_lies_down(tmp_path):
    policy = three_legged_policy(tmp_path / "lift.onnx")
    with playing("go2") as robot, deploying(policy, robot, tmp_path / "a.mcap", "--seconds", 2.5) as run:
        _, err = run.communicate(timeout=WAIT_S)
        assert run.returncode == 0, err
        end = robot.report()
    log = read_log(tmp_path / "a.mcap")
    assert [event.name for event in log.events[-4:]] == ["run", "settle", "rest", "damp"]
    resting = log.mode_at(log.states["time_s"]) == "rest"
    off_rad = np.abs(log.states["joint_pos"][resting] - log.info.default_joint_pos).max(1)
    tilt_rad = 2 * np.arcsin(np.linalg.norm(log.states["imu_quat"][resting, 1:3], axis=1))
    assert off_rad[0] > 0.8 and off_rad.min() < 0.25
    assert tilt_rad.max() < tilt_rad[0] + 0.1 and tilt_rad[-1] < 0.05  # from its lean, it only comes level
    assert end["base_pos_w"][2] < 0.15 and not any(end["kp"])
