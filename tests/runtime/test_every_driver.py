"""Each driver against its emulator, by the line that the emulator prints, while things go wrong around it."""

import json
import os
import shlex
import signal
import sys
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import onnx
import pytest

from footwork import robots
from footwork.cli import main
from footwork.formats.deploy_log import read_log
from footwork.formats.locating import find_policy
from footwork.sim2real.drivers.registry import find_module
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.emulator.registry import DEFAULT_PROTOCOL, PROTOCOLS
from footwork.sim2real.runtime.control_loop import ControlLoop
from footwork.sim2real.runtime.link import Result
from footwork.sim2real.runtime.session import Session
from footwork.workflows.emulating import Emulation, deploy_line
from tests.importing.files import imported, walker
from tests.runtime.processes import WAIT_S, await_log, footwork, sender_of

pytest.importorskip("cyclonedds")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc and /dev/full")
ROBOT_OF = {"unitree": "go2", "ros2": "go2", "feetech": "so101"}
each_driver = pytest.mark.parametrize("driver", ROBOT_OF)


@contextmanager
def emulated(robot, protocol):
    """Gives the plant, and the words of the `deploy` line after `footwork`."""
    module, plant = find_module("protocol", protocol, PROTOCOLS), Plant(robots.load(robot))
    settings = module.Settings(**{"domain": 22} if "domain" in module.Settings.model_fields else {})
    with closing(module.create(settings, plant)) as server:
        emulation = Emulation(plant, server, lockstep=True)
        thread = threading.Thread(target=emulation.run)
        thread.start()
        try:
            yield plant, shlex.split(deploy_line(plant.robot, robot, server, True))[1:]
        finally:
            emulation.tell("quit")
            thread.join()


@contextmanager
def running(driver, folder, *flags, **streams):
    """Gives the plant and the process once the policy drives, among files that must not be imported."""
    for name in ("signal", "socket", "multiprocessing", "numpy"):
        (folder / f"{name}.py").write_text(f"raise SystemExit('{name}.py was imported')")
    command = (0.2, 0, 0.1)
    with emulated(ROBOT_OF[driver], driver) as (plant, line):
        line += ["--auto", "--command", *command, "--log", "run.mcap", *flags]
        with footwork(*line, cwd=folder, start_new_session=True, **streams) as run:
            await_log(folder / "run.mcap", lambda log: len(log.ticks["time_s"]), run)
            assert plant.applied.torque_on and plant.applied.kp.all()
            yield plant, run


def story(folder):
    return [event.name for event in read_log(folder / "run.mcap").events if event.kind != "note"]


@each_driver
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "freeze"])
@pytest.mark.parametrize("fault", ["policy_lost", "sender_lost"])
def test_either_process_leaves_the_motors_safe_when_the_other_is_lost(fault, number, driver, tmp_path):
    patience_s = 2 if number == signal.SIGSTOP else WAIT_S
    with running(driver, tmp_path, "--patience", patience_s) as (plant, run):
        os.kill(run.pid if fault == "policy_lost" else sender_of(run), number)
        if fault == "policy_lost":
            await_log(tmp_path / "run.mcap", lambda log: log.complete)
        else:
            assert run.wait(WAIT_S) == 1
    left = plant.applied
    if driver == "feetech":
        assert left.torque_on and left.target == pytest.approx(plant.sense().joint_pos, abs=0.08)
        assert story(tmp_path)[-3:] == ["run", fault, "hold"]
    else:
        assert not left.kp.any() and (left.kd == 3).all() and left.torque_on
        assert story(tmp_path)[-3:] == ["run", fault, "damp"]


@each_driver
@pytest.mark.parametrize("mishap", ["ctrl_c_ends_tee", "hang_up_while_stalled", "ctrl_z_on_a_full_disk"])
def test_no_console_turns_the_orderly_stop_into_a_fall(mishap, driver, tmp_path):
    reader, writer = os.pipe()
    with (
        os.fdopen(reader, "rb") as tee,
        os.fdopen(writer, "wb") as pipe,
        Path("/dev/full").open("wb") as full,
    ):
        output = full if mishap == "ctrl_z_on_a_full_disk" else pipe
        with running(driver, tmp_path, stdout=output, stderr=output) as (plant, run):
            number = {"ctrl_c_ends_tee": signal.SIGINT, "ctrl_z_on_a_full_disk": signal.SIGTSTP}.get(mishap)
            if number == signal.SIGINT:
                tee.close()
            elif number is None:
                _fill(writer)
            os.killpg(run.pid, number or signal.SIGHUP)  # as a terminal does, to the group that we started
            await_log(tmp_path / "run.mcap", lambda log: log.complete)
            tee.close()
            assert run.wait(WAIT_S) == 0
    if driver == "feetech":
        assert story(tmp_path)[-3:] == ["run", "rest", "limp"] and not plant.applied.torque_on
    else:
        assert story(tmp_path)[-4:] == ["run", "settle", "rest", "damp"] and not plant.applied.kp.any()
        assert plant.data.xpos[plant.base, 2] < 0.15 and plant.data.xmat[plant.base, 8] > 0.95


def _fill(pipe):
    """Through a descriptor of its own, so that the other writers still block."""
    own = os.open(f"/proc/self/fd/{pipe}", os.O_WRONLY | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        while True:
            os.write(own, b"x")
    os.close(own)


@pytest.fixture
def connecting_only(monkeypatch, tmp_path):
    """`deploy` makes every check and takes control, in this process, and then ends."""

    def connect(session):
        with closing(session._driver) as driver, closing(session._far), closing(session._link):
            ControlLoop(driver, session._job._replace(log=None), session._far)
        return Result("passive", None, "", 0, 0, None)

    monkeypatch.setattr(Session, "run", connect)
    monkeypatch.chdir(tmp_path)


def with_metadata(policy, path, **changes):
    model = onnx.load(find_policy(policy))
    entry = next(x for x in model.metadata_props if x.key == "footwork")
    entry.value = json.dumps(json.loads(entry.value) | changes)
    onnx.save(model, path)
    return str(path)


@pytest.mark.usefixtures("connecting_only")
@pytest.mark.parametrize(
    ("robot", "protocol"),
    [(x, DEFAULT_PROTOCOL[x]) for x in ("go2", "g1", "t1", "so101")]
    + [(x, "ros2") for x in ("g1", "t1", "so101", "leap")],
)
def test_the_printed_line_runs_but_not_with_a_spoilt_policy(robot, protocol, capsys):
    with emulated(robot, protocol) as (plant, line):
        assert main(line) == 0, capsys.readouterr().err
    joints = len(plant.robot.joint_names)
    spoilt = [{"control_dt": 0.2}, {"default_joint_pos": [45] * joints, "joint_limits": [[-50, 50]] * joints}]
    if plant.robot.feet:
        spoilt += [{key: [x] * joints} for key, x in (("kp", 1e6), ("kp", 0), ("kd", 100))]
        spoilt += [{"tilt_limit": 50}, {"tilt_limit": None, "balances": False}]
    with emulated(robot, protocol) as (plant, line):
        for changes in spoilt:
            assert main([line[0], with_metadata(line[1], "spoilt.onnx", **changes), *line[2:]]) == 2
            assert next(iter(changes)) in capsys.readouterr().err
    assert plant.powered_s is None


@pytest.mark.usefixtures("connecting_only")
def test_the_printed_line_runs_for_an_imported_robot(capsys):
    Path("run").mkdir()
    imported(walker(), out="run/robot")
    robot = robots.load("run/robot")
    with emulated("run/robot", "ros2") as (_, line):
        assert line[1] == "POLICY"
    joints = len(robot.joint_names)
    graph = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        stay (float[B, {joints}] joint_pos, float[B, 1] state)
        => (float[B, {joints}] joint_target, float[B, 1] next_state)
        {{ joint_target = Identity(joint_pos)  next_state = Identity(state) }}""")
    keys = "kp", "kd", "effort_limit", "velocity_limit", "joint_limits", "default_joint_pos", "joint_names"
    info = {key: np.asarray(getattr(robot, key)).tolist() for key in keys}
    info |= {"robot": robot.name, "variant": robot.variant, "task": "walk", "control_mode": "pd"}
    info |= {"format": 1, "control_dt": 0.02, "tilt_limit": 1.0}
    onnx.helper.set_model_props(graph, {"footwork": json.dumps(info)})
    onnx.save(graph, "run/policy.onnx")
    with emulated("run/robot", "ros2") as (_, line):
        assert main(line) == 0, capsys.readouterr().err
