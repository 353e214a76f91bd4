"""What could differ on another instruction set. `.ci/integrations arm` runs this on an emulated aarch64."""

import platform
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from footwork import PolicyFile
from footwork.formats.deploy_log import read_log
from footwork.physics.lanes import compiler
from tests.physics import stages
from tests.physics.models import on_plane, stumbling
from tests.runtime.processes import ROOT, WAIT_S, footwork

pytestmark = pytest.mark.slow
SHIPPED = ROOT / "footwork/assets/policies/go2-walk.onnx"


@pytest.mark.skipif(platform.machine() not in ("aarch64", "arm64"), reason="`.ci/integrations arm` runs it")
def test_four_lanes_share_each_neon_instruction():
    def body(block, *_):
        a, b, c = block["x"]
        block["y"] = [a * b + c]

    source = compiler._trace(body, {"x": (3,), "y": ()}, compiler.vector_width())
    code = compiler._machine().emit_assembly(llvm.parse_assembly(source))
    assert compiler.vector_width() == 4 and len(re.findall(r"fmla.*\.4s", code)) == 1


def test_the_go2_steps_as_in_mujoco():
    robot, model = on_plane("go2")
    case = stages.Case(model, stumbling(robot, model, 64))
    stages.poses(case)
    stages.whole_step(case)


def test_a_shipped_policy_gives_what_onnxs_reference_does():
    policy, reference, rng = PolicyFile(SHIPPED), ReferenceEvaluator(str(SHIPPED)), np.random.default_rng(0)
    state = np.zeros((1, policy.state_size), np.float32)
    for _ in range(5):
        readings = {k: rng.normal(0, 0.2, (1, *n)).astype(np.float32) for k, n in policy.inputs.items()}
        readings["imu_quat"] = np.float32([[0.96, 0.28, 0, 0]])
        target, state = reference.run(["joint_target", "next_state"], readings | {"state": state})
        np.testing.assert_allclose(policy(readings), target, atol=1e-4)


def test_the_runtime_runs_a_shipped_policy_and_stops_in_order(tmp_path):
    driver, path = ROOT / "examples/own_driver.py", tmp_path / "run.mcap"
    flags = "--auto", "--seconds", 0.4, "--lockstep", "--patience", 60, "--log", path
    with footwork("deploy", "go2-walk", "--driver", driver, *flags) as run:
        _, err = run.communicate(timeout=WAIT_S)
    assert run.returncode == 0, err
    log = read_log(path)
    assert not [x for x in log.events if x.kind == "fault"]
    assert len(log.ticks["joint_target"]) >= 20 and np.ptp(log.ticks["joint_target"], axis=0).min() > 0
