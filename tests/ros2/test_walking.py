import json

import numpy as np
import pytest

from tests.runtime.processes import WAIT_S, emulator, footwork


@pytest.mark.parametrize("kind", ["JointState", "Float64MultiArray"])
def test_the_go2_gets_up_follows_cmd_vel_and_lies_down(tmp_path, kind):
    asked, trace = [0.5, 0.0, 0.4], tmp_path / "truth.npz"
    own = ("--protocol", "ros2", "--domain", 41, "--rate", 100, "--target-type", kind, "--twist", *asked)
    with emulator("go2", *own, "--lockstep", "--trace", trace) as robot:
        how = ("--lockstep", "--auto", "--seconds", 3, "--json", "--log", tmp_path / "run.mcap")
        with footwork("deploy", "go2-walk", *robot.flags, *how) as process:
            out, err = process.communicate(timeout=WAIT_S)
        end = robot.report()
    assert process.returncode == 0, err
    assert json.loads(out)["mode"] == "damp" and end["base_pos_w"][2] < 0.15
    truth = np.load(trace)
    start = np.flatnonzero(truth["base_twist_h"][:, 0] > 0.4)[0]
    np.testing.assert_allclose(truth["base_twist_h"][start + 50 : start + 200].mean(0), asked, atol=0.12)
