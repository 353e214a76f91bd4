"""Two processes under torchrun, over gloo on loopback."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from footwork.formats.checkpoint import Checkpoint
from footwork.formats.policy_file import PolicyFile
from tests.runtime.processes import WAIT_S, python
from tests.workflows.aim import error_of
from tests.workflows.ranked import KINDS, ROWS
from tests.workflows.runs import newest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback, and reads /proc")


def torchrun(*args):
    meeting = "--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    return python("-m", "torch.distributed.run", "--nproc-per-node", 2, *meeting.split(), "-m", *args)


@pytest.fixture(scope="module", autouse=True)
def loopback():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        yield


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    with torchrun("tests.workflows.ranked", folder) as run:
        err = run.communicate(timeout=WAIT_S)[1]
        assert run.returncode == 0, err
    return folder


@pytest.mark.parametrize("name", ["aim", *dict(KINDS)])
def test_ranks_see_different_episodes_and_end_with_the_same_bits(out, name):
    first, second = (load_file(out / name / f"rank{i}") for i in range(2))
    assert not torch.equal(first.pop("seen"), second.pop("seen"))
    assert len(first) > 3 and all(torch.equal(first[key], second[key]) for key in first)


def test_the_statistics_are_those_of_all_rows(out):
    moments, rows = load_file(out / "rank1"), ROWS.flatten(0, 1).double()
    torch.testing.assert_close(moments["mean"], rows.mean(0), atol=1e-5, rtol=0)
    torch.testing.assert_close(moments["variance"], rows.var(0, correction=0), atol=1e-5, rtol=0)


def test_two_ranks_reach_what_one_does_in_the_same_steps(out):
    assert error_of(out / "aim/policy.onnx") < 0.1


def test_a_run_resumes_after_a_rank_is_killed(tmp_path):
    train = f"footwork train go2-walk --out {tmp_path} --threads 1".split()
    small = "--backend mujoco --envs 4 --learner.horizon 4 --checkpoint-steps 64 --keep-checkpoints 1000"
    with torchrun(*train, *small.split()) as run:
        deadline = time.monotonic() + WAIT_S
        while not any(tmp_path.glob("checkpoints/step-*")):
            assert time.monotonic() < deadline and run.poll() is None, run.communicate()
            time.sleep(0.05)
        workers = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        os.kill(int(workers[1]), signal.SIGKILL)
        run.communicate(timeout=WAIT_S)
    assert run.returncode != 0 and not (tmp_path / "policy.onnx").exists()

    done = Checkpoint(newest(tmp_path)).read("learner")["steps"]
    with torchrun(*train, "--resume", "--steps", done + 32) as run:
        said, err = run.communicate(timeout=WAIT_S)
    assert run.returncode == 0 and f"resuming at step {done:,}" in err and said.count("Trained for") == 1
    assert PolicyFile(tmp_path / "policy.onnx").info.training.steps == done + 32
