"""What a write leaves when its process is ended, and that clearing it away spares other writers."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from footwork.errors import UserError
from footwork.formats.files import new_folder, replacing, write_bytes

ROOT = Path(__file__).parents[2]
WRITER = """
import sys
from pathlib import Path
from footwork.formats.files import new_folder
with new_folder(Path(sys.argv[1]), last="b") as partial:
    (partial / "a").write_text("half")
    print(flush=True)
    sys.stdin.readline()
    (partial / "b").write_text("whole")
"""


def names(folder):
    return sorted(x.relative_to(folder).as_posix() for x in folder.rglob("*"))


def halfway(out):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", WRITER, out], cwd=ROOT, **pipes)
    assert process.stdout.readline()
    return process


@pytest.mark.skipif(sys.platform == "win32", reason="has no such signals")
def test_sigterm_leaves_nothing_and_still_ends_the_process(tmp_path):
    with halfway(tmp_path / "new/set") as process:
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert names(tmp_path) == []


def test_the_next_write_clears_a_killed_one_away_and_spares_a_live_one(tmp_path):
    with halfway(tmp_path / "live") as live, halfway(tmp_path / "killed") as killed:
        killed.kill()
        killed.wait()
        assert len(list(tmp_path.glob(".*"))) == 2 and not list(tmp_path.glob("[!.]*"))
        write_bytes(tmp_path / "other", b"")
        live.communicate(b"\n")
    assert names(tmp_path) == ["live", "live/a", "live/b", "other"]


def test_a_write_within_a_write_spares_it_and_a_programs_own_handler_stays(tmp_path):
    before = signal.signal(signal.SIGTERM, mine := lambda *_: None)
    try:
        with replacing(tmp_path / "outer") as outer:
            outer.write_bytes(b"1")
            write_bytes(tmp_path / "inner", b"2")
            assert signal.getsignal(signal.SIGTERM) is mine
    finally:
        signal.signal(signal.SIGTERM, before)
    assert names(tmp_path) == ["inner", "outer"]


def test_without_filelock_files_are_written_and_no_scratch_is_judged(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "filelock", None)
    with replacing(tmp_path / "outer") as outer:
        outer.write_bytes(b"1")
        write_bytes(tmp_path / "inner", b"2")
    assert names(tmp_path) == ["inner", "outer"]


def test_the_working_folder_is_filled_in_place_even_after_a_kill(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bytes(Path(".footwork-01234567.partial/a"), b"half")
    moved, rename = [], os.rename
    monkeypatch.setattr(os, "rename", lambda a, b: (moved.append(Path(b).name), rename(a, b)))
    with new_folder(Path(), last="b") as partial:
        for name in "abc":
            (partial / name).touch()
    assert names(Path()) == ["a", "b", "c"] and moved[-1] == "b"


def test_what_was_put_there_meanwhile_is_kept_and_errors_name_the_real_folder(tmp_path):
    with pytest.raises(UserError, match="not an empty folder"), new_folder(tmp_path / "set", last="a"):
        write_bytes(tmp_path / "set/mine", b"1")
    with pytest.raises(UserError) as caught, new_folder(tmp_path / "bot", last="a") as partial:
        raise UserError(f"{partial} is wrong")
    assert str(caught.value) == f"{tmp_path / 'bot'} is wrong" and names(tmp_path) == ["set", "set/mine"]
