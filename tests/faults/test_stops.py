"""A run that loses its terminal or its pipe saves, and a longer run stays longer after a kill."""

import os
import signal
import sys

import pytest

import footwork
from footwork.tasks.randomization import Randomizer
from footwork.workflows.training import saved_settings
from footwork.workflows.training.run import Interrupted
from tests.sim2real.arm import reach
from tests.workflows.runs import newest, train_arm


def doing(action, at_steps):
    class Act(Randomizer):
        def step(self, world):
            if world.training and world.steps == at_steps:
                action()

    return reach(randomizers={"act": Act()})


@pytest.mark.skipif(sys.platform == "win32", reason="has no SIGHUP")
def test_a_hangup_saves_unless_it_is_ignored(tmp_path):
    task = doing(lambda: signal.raise_signal(signal.SIGHUP), 36)
    before = signal.signal(signal.SIGHUP, lambda *_: pytest.fail("the run did not take the signal"))
    try:
        with pytest.raises(Interrupted, match="saved at step 48"):
            train_arm(tmp_path / "terminal", task)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        assert train_arm(tmp_path / "nohup", task).steps == 96
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_closed_pipe_saves(tmp_path, monkeypatch, stream):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, stream, pipe)
        with pytest.raises(Interrupted, match="saved at step 48"):
            train_arm(tmp_path, doing(lambda: print("hello", file=getattr(sys, stream), flush=True), 36))
        print("the last message does not fail", file=pipe, flush=True)
    assert newest(tmp_path).stem.endswith("048")


def test_more_steps_are_kept_before_the_next_checkpoint(tmp_path):
    train_arm(tmp_path)
    with pytest.raises(SystemExit):
        footwork.train(doing(sys.exit, 100), out=tmp_path, resume=True, steps=160)
    assert saved_settings(tmp_path).steps == 160
    assert footwork.train(reach(), out=tmp_path, resume=True, progress=False).steps == 160
