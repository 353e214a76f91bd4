"""MuJoCo's window, on an X server of the test's own."""

import shutil
import subprocess

import pytest

from tests.runtime.processes import WAIT_S, python


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool")
def test_keys_are_held_together_and_the_mouse_lifts_the_robot(monkeypatch):
    with subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-screen", "0", "640x480x24"], stdout=subprocess.PIPE
    ) as x:
        try:
            monkeypatch.setenv("DISPLAY", f":{int(x.stdout.readline())}")
            monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
            with python("-m", "tests.playing.window_run") as run:
                out, err = run.communicate(timeout=WAIT_S)
            assert (run.returncode, out) == (0, "dragged\n"), err
        finally:
            x.terminate()
