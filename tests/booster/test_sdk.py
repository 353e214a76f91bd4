"""Booster's own SDK as the other side, in domains 63 and 64. `.ci/integrations booster` runs it."""

import json
import os
import subprocess
from importlib import util
from pathlib import Path

import pytest

from footwork import robots
from tests.runtime.processes import WAIT_S, await_log, emulator, footwork, python

pytest.importorskip("cyclonedds")
SDK, HERE = util.find_spec("booster_robotics_sdk_python"), Path(__file__).parent
pytestmark = pytest.mark.skipif(SDK is None, reason="needs booster-robotics-sdk-python")


def test_the_sdk_reads_and_drives_the_emulator():
    with emulator("t1", "--domain", 63, "--gantry", "always", "--sticks", 0.5, 0.25, -1) as robot:
        with python(HERE / "sdk.py", 63) as controller:
            out, err = controller.communicate(timeout=WAIT_S)
        assert controller.returncode == 0, err
        heard, report = json.loads(out.splitlines()[-1]), robot.report()
    state, pose = heard["state"], robots.t1().default_joint_pos
    assert heard["modes"] == [1, 3, 0] and "502" in heard["refusal"]
    assert report["modes"] == ["prepare", "custom", "damping"] and report["rejected_commands"] == 0
    assert (heard["soc"], heard["sticks"], max(state["temperature"])) == (80, [-0.25, -0.5, 1], 45)
    assert state["rpy"] + state["acc"] == pytest.approx([0, 0, 0, 0, 0, 9.81], abs=0.5)
    assert state["q"][:11] == pytest.approx([0, 0.5, *pose[2:11]], abs=0.06)
    assert state["q"][15] == pytest.approx(pose[15], abs=0.05)  # only the other ankle was given a torque


@pytest.mark.skipif(
    "BOOSTER_SDK" not in os.environ, reason="needs BOOSTER_SDK, a clone with the SDK's headers"
)
def test_the_driver_walks_a_robot_that_is_built_on_the_sdk(tmp_path):
    headers, library = Path(os.environ["BOOSTER_SDK"], "include"), tmp_path / "sdk_robot.so"
    flags = ["-std=c++17", "-shared", "-fPIC", f"-I{headers}", f"-I{headers}/booster_fastdds", "-o", library]
    subprocess.run(
        ["g++", HERE / "sdk_robot.cpp", *flags, *Path(SDK.origin).parent.glob("_core*.so")], check=True
    )
    own = "--protocol", HERE / "sdk_robot.py", "--library", library, "--domain", 64
    with emulator("t1", *own, "--lockstep") as robot:
        flags = [*robot.flags, "--lockstep", "--auto", "--command", 0.5, 0, 0, "--log", tmp_path / "run.mcap"]
        with footwork("deploy", "t1-walk", *flags) as run:
            log = await_log(tmp_path / "run.mcap", lambda log: len(log.ticks["time_s"]) > 250, run)
            robot.tell("b")
            out, _ = run.communicate(timeout=WAIT_S)
        report = robot.report()
    assert run.returncode == 1 and "emergency_stop" in out
    assert report["modes"] == ["kPrepare", "kCustom", "kDamping"]
    assert report["base_pos_w"][0] > 0.35 * len(log.ticks["time_s"]) * 0.02 and report["base_pos_w"][2] > 0.55
