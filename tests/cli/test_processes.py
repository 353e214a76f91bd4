"""What only a new process can show."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from footwork.formats.checkpoint import Checkpoint
from tests.workflows.runs import curves, newest

HEADLESS = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")}


def python(code):
    done = subprocess.run([sys.executable, "-c", code], env=HEADLESS, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_new_process_without_a_display_resumes_bit_for_bit_and_runs_every_command(run, finished_walk):
    newest(run).unlink()
    (run / "policy.onnx").unlink()
    assert Checkpoint(newest(run)).read("learner", "steps") == 80
    python("""
import sys
from footwork.cli import main
assert main("train go2-walk --out run --resume".split()) == 0
assert not {"rerun", "stable_baselines3"} & set(sys.modules)
assert main("export run --out again.onnx".split()) == 0
assert main("eval again.onnx --episodes 2 --backend mujoco".split()) == 0
assert main("replay run --save run.rrd".split()) == 0
""")
    assert newest(run).read_bytes() == newest(finished_walk).read_bytes()
    assert (run.parent / "again.onnx").read_bytes() == (finished_walk / "policy.onnx").read_bytes()
    assert curves(run) == curves(finished_walk)
    assert (run.parent / "run.rrd").stat().st_size > 10_000


def test_ctrl_c_saves_and_says_how_to_go_on(run):
    folder = shutil.move(run, "my [b]run")
    command = [sys.executable, "-m", "footwork", "train", "--resume", "--out", folder, "--steps", "1e5"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("resuming at step 160")
        process.send_signal(signal.SIGINT)
        last = process.stderr.read().splitlines()[-1]
    steps = Checkpoint(newest(run.with_name(folder))).read("learner", "steps")
    assert process.returncode == 130 and steps > 160
    assert last.endswith(f"step {steps:,}; to go on: footwork train go2-walk --out 'my [b]run' --resume")


def test_help_and_policy_files_need_neither_torch_nor_mujoco(run):
    python("""
import sys
import footwork, footwork.formats.checkpoint, footwork.formats.settings.file
from footwork.cli import main
assert main(["--help"]) == 0
assert main("deploy run --driver ros2 --rate none".split()) == 2
assert footwork.PolicyFile("run/policy.onnx").info.robot == "go2"
assert not {"torch", "mujoco"} & set(sys.modules)
assert callable(footwork.physics.create)
""")


def test_a_robots_computer_is_told_what_the_other_commands_lack():
    python("""
import contextlib, io, sys
from footwork.cli import main
sys.modules["mujoco"] = None
with contextlib.redirect_stderr(io.StringIO()) as said:
    assert main("replay run.mcap --save run.rrd".split()) == 2
assert said.getvalue().startswith("footwork: error: this needs the package mujoco;")
""")


@pytest.mark.parametrize(
    ("ending", "status"), [("return 0", 0), ("return 1", 1), ("raise KeyboardInterrupt('saved')", 130)]
)
def test_closed_output_does_not_change_the_exit_status(ending, status):
    code = f"""
import logging, sys
from footwork.cli import flags, list_command, main
def run(args):
    logging.getLogger("footwork").info("saving")
    flags.report(flags.Options(), dict(), "done")
    {ending}
list_command.run = run
sys.exit(main(["list"]))
"""
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-c", code], stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == status
