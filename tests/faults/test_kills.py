"""A kill leaves the folder as it is at that moment. The benchmarks send real ones, at random."""

import io
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import footwork
from footwork import UserError, robots
from footwork.formats.dataset import write_dataset
from footwork.formats.locating import find_policy
from footwork.formats.state_demos import StateDemos
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.vla.tuning import CHECKPOINT_NAME
from tests.formats.arms import ARM, demonstrations
from tests.importing.files import arm, imported, walker, write
from tests.sim2real.arm import reach
from tests.workflows.runs import files, train_arm


@contextmanager
def moments(folder):
    """Gives copies of the folder: one for each set of names that it has, and whether those are empty."""
    copies, busy = {}, []

    def look():
        paths = [] if busy else [x for x in folder.rglob("*") if x.suffix != ".lock"]
        names = (re.sub(r"\w{8}\.partial", "", str(x)) for x in paths)
        state = frozenset(zip(names, (x.stat().st_size > 0 for x in paths)))
        if paths and state not in copies:
            busy.append(True)
            copies[state] = shutil.copytree(folder, folder.with_name(f"moment-{len(copies)}"))
            busy.pop()

    def watched(call):
        return lambda *args, **options: (look(), call(*args, **options), look())[1]

    with pytest.MonkeyPatch.context() as patch:
        for module, name in ((io, "open"), *((os, x) for x in ("mkdir", "rename", "replace", "unlink"))):
            patch.setattr(module, name, watched(getattr(module, name)))
        yield copies.values()


def test_a_run_goes_on_from_wherever_a_kill_leaves_it(tmp_path, monkeypatch):
    def save_file(arrays, path, metadata):
        """As safetensors does it, out of sight of the hooks."""
        (own := path.with_name(".tmpXYZ")).write_bytes(safetensors.numpy.save(arrays, metadata))
        own.replace(path)

    monkeypatch.setattr(safetensors.numpy, "save_file", save_file)
    options = {"steps": 32, "checkpoint_steps": 16, "keep_checkpoints": 1}
    with moments(tmp_path / "run") as copies:
        policy = train_arm(tmp_path / "run", **options).policy.read_bytes()
    assert len(copies) > 15
    # The export is the slow part, and only the last checkpoint decides what it gives.
    final = RunFolder(tmp_path / "run").saved()[-1].read_bytes()
    assert footwork.train(reach(), out=list(copies)[-2], resume=True).policy.read_bytes() == policy
    monkeypatch.setattr("footwork.workflows.training.launch.export", lambda *_, **__: True)
    for copy in copies:
        train_arm(copy, resume=(copy / "settings.json").exists(), **options)
        assert RunFolder(copy).saved()[-1].read_bytes() == final
        assert not list(copy.rglob(".*"))


def test_a_runs_copy_of_its_robot_is_whole_or_is_made_again(tmp_path):
    imported(walker(), tmp_path / "bot.urdf", tmp_path / "bot")
    with moments(tmp_path / "run") as copies:
        RunFolder(tmp_path / "run").keep_robot(tmp_path / "bot")
    assert len(copies) > 3
    for copy in copies:
        RunFolder(copy).keep_robot(tmp_path / "bot")
        assert len(robots.load(copy / "robot").joints) == 8


def write_lerobot(out):
    write_dataset(out, demonstrations([2]), fps=10, arm=ARM)


def write_state_demos(out):
    StateDemos("gym:X", {}, np.ones((2, 3)), np.ones((2, 1)), np.zeros(2, int)).write(out)


def write_robot(out):
    footwork.import_robot(write(out.parents[1] / "arm.urdf", arm()), out)


@pytest.mark.parametrize(
    "make", [write_lerobot, write_state_demos, pytest.param(write_robot, marks=pytest.mark.slow)]
)
def test_a_new_folder_is_whole_or_is_made_again_and_nothing_else_stays(tmp_path, make):
    (tmp_path / "home").mkdir()
    with moments(tmp_path / "home") as copies:
        make(tmp_path / "home/out")
    whole, unfinished = files(tmp_path / "home/out"), [x for x in copies if not (x / "out").exists()]
    assert len(unfinished) > 2
    for copy in unfinished:
        make(copy / "out")
        assert [x.name for x in copy.iterdir()] == ["out"]
    assert all(files(copy / "out") == whole for copy in copies)


def test_the_base_of_an_unfinished_run_does_not_pass_for_its_result(tmp_path, caplog):
    folder = RunFolder(tmp_path)
    folder.base.touch()
    folder.begin({"algo": "td3"})
    with pytest.raises(UserError, match="only the base that it started from"):
        find_policy(tmp_path)
    folder.begin({"method": "flow"})
    assert find_policy(tmp_path) == folder.base and not caplog.text
    (tmp_path / CHECKPOINT_NAME).touch()
    assert find_policy(tmp_path) == folder.base and "stopped early" in caplog.text


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_commands_go_on_after_real_signals():
    script = Path(__file__).parents[2] / "benchmarks/kills.py"
    done = subprocess.run([sys.executable, script, "--kills", "2"], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.count("2 of 2") == 7, done.stdout + done.stderr
