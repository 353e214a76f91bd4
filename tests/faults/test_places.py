"""Full disks, and folders with odd names."""

import io
import os
import signal
import sys
from contextlib import contextmanager

import pytest

from footwork import UserError
from footwork.cli import main
from tests.importing.files import arm, refusal, write
from tests.workflows.runs import files, newest, train_arm


@contextmanager
def files_up_to(size):
    """As on a full disk, the system takes the start of a write and refuses the rest."""
    resource = pytest.importorskip("resource")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_write_that_fails_is_named_and_loses_nothing(tmp_path):
    run = tmp_path / "mé läufe [1]" / "試 験"
    before = files(train_arm(run).folder / "checkpoints")
    for size, steps, name in ((100, 96, "settings.json"), (newest(run).stat().st_size // 2, 128, "step-")):
        with pytest.raises((OSError, UserError), match=name) as caught, files_up_to(size):
            train_arm(run, resume=True, steps=steps)
        assert "File too large" in str(caught.value)
        assert files(run / "checkpoints") == before and not list(run.rglob(".*"))
    assert train_arm(run, resume=True, steps=128).steps == 128


def test_a_path_that_standard_output_cannot_encode_is_spelt_out(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252"))
    assert main(["import", str(write(tmp_path / "a.urdf", arm())), "--out", str(tmp_path / "試")]) == 0
    assert rb"\u8a66" in printed.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_path_that_mujoco_cannot_open_is_named(tmp_path, monkeypatch):
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    monkeypatch.chdir(folder)
    assert "path is not UTF-8" in refusal(arm())
