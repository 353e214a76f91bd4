"""A kill leaves the folder as it is at that moment. benchmarks/faults.py sends real ones, at random."""

import io
import os
import re
import shutil
from contextlib import contextmanager

import pytest
import safetensors.numpy

import footwork
from footwork import robots
from footwork.workflows.training.folder import RunFolder
from tests.importing.files import imported, walker
from tests.sim2real.arm import reach
from tests.workflows.runs import train_arm


@contextmanager
def moments(folder):
    """Gives copies of the folder: one for each set of names that it has, and whether those are empty."""
    copies, busy = {}, []

    def look():
        paths = [] if busy else list(folder.rglob("*"))
        names = (re.sub(r"\w{8}\.partial", "", str(x)) for x in paths)
        state = frozenset(zip(names, (x.stat().st_size > 0 for x in paths)))
        if paths and state not in copies:
            busy.append(True)
            copies[state] = shutil.copytree(folder, folder.with_name(f"moment-{len(copies)}"))
            busy.pop()

    def watched(call):
        return lambda *args, **options: (look(), call(*args, **options), look())[1]

    with pytest.MonkeyPatch.context() as patch:
        for module, name in ((io, "open"), (os, "mkdir"), (os, "replace"), (os, "unlink")):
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
