"""A recipe fitted to a run's length, and checkpoints by time."""

import itertools
import shlex
from typing import Annotated

import pytest

import footwork
from footwork.cli.train_command import Train, parse_run
from footwork.formats.settings import Settings, overrides
from footwork.tasks import registry
from footwork.tasks.recipe import SCHEDULE
from footwork.workflows.training import run, schedules
from footwork.workflows.training.folder import RunFolder
from footwork.workflows.training.provenance import command_line
from footwork.workflows.training.resolving import resolve
from tests.sim2real.arm import reach
from tests.workflows.runs import newest, train_arm

USUAL = resolve({"task": "go2-walk"})


def counts(settings):
    env = settings.env
    return [
        settings.checkpoint_steps,
        settings.log_steps,
        env.jerk_ramp_steps,
        *env.randomization.push_ramp_steps,
    ]


def test_schedules_keep_their_fraction_of_the_run():
    longer, gpu = (
        resolve({"task": "go2-walk", "steps": 3 * USUAL.steps}),
        resolve({"task": "go2-walk"}, preset="gpu"),
    )
    assert counts(longer) == [3 * x for x in counts(USUAL)] and gpu.steps > USUAL.steps
    assert counts(gpu) == pytest.approx([x * gpu.steps / USUAL.steps for x in counts(USUAL)], abs=1)
    assert counts(resolve({"task": "go2-walk", "steps": 1}))[:2] == [100_000, 1]


def test_what_the_user_sets_is_not_scaled_and_the_recorded_command_gives_the_same_run(tmp_path):
    (file := tmp_path / "mine.toml").write_text("log_steps = 777")
    ramp = USUAL.env.jerk_ramp_steps
    chosen = resolve({"task": "go2-walk", "steps": 2 * USUAL.steps, "env.jerk_ramp_steps": ramp}, file=file)
    assert counts(chosen)[:3] == [2 * USUAL.checkpoint_steps, 777, ramp]
    words = shlex.split(command_line(chosen))
    assert [x for x in words if x[:2] == "--"] == ["--steps", "--env.jerk-ramp-steps"]
    assert parse_run("train", Train, [*words[2:], "--log-steps", "777"], example="")[1] == chosen


def test_the_recorded_command_of_a_twin_starts_from_the_twins_recipe():
    chosen = resolve({"task": "gym:Ant-v5", "backend": "lanes", "steps": 10**6})
    assert command_line(chosen) == "footwork train gym:Ant-v5 --backend lanes --steps 1000000"


def test_an_extended_run_keeps_its_schedules_and_its_kind_of_step():
    short = resolve({"task": "go2-walk", "steps": 20_000})
    extended = resolve({"steps": USUAL.steps}, saved=short)
    assert counts(extended) == counts(short) != counts(USUAL)
    assert (USUAL.compiled, short.compiled, extended.compiled) == (True, False, False)
    assert resolve({"task": "go2-walk", "steps": 20_000, "compiled": True}).compiled


def test_only_the_marker_makes_a_setting_a_schedule():
    class Own(Settings):
        steps: int = 100
        checkpoint_steps: Annotated[int, SCHEDULE] = 10**6
        warm: Annotated[tuple[int, int], SCHEDULE] = (0, 30)
        delay_ramp_steps: int = 4

    assert schedules.fitted(Own(), 50, 1) == {"checkpoint_steps": 500_000, "warm": (0, 15), "compiled": False}


@pytest.mark.parametrize("task", registry.TASKS)
def test_every_built_in_ramp_is_a_schedule(task):
    usual = resolve({"task": task})
    ramps = {key for key in overrides.flatten(usual) if "ramp" in key}
    assert ramps <= schedules.fitted(usual, 1, 1).keys()


def test_checkpoints_by_time_change_nothing_and_resume(tmp_path, monkeypatch):
    by_steps = {"checkpoint_steps": 10**6, "keep_checkpoints": 9}
    train_arm(tmp_path / "calm", **by_steps)
    ticks = itertools.count(0, 200)  # so every second iteration is five minutes after the last checkpoint
    monkeypatch.setattr(run, "monotonic", lambda: next(ticks))
    train_arm(timed := tmp_path / "timed", **by_steps)
    saved, whole = RunFolder(timed).saved(), newest(tmp_path / "calm").read_bytes()
    assert [x.stem[-2:] for x in saved] == ["32", "64", "96"] and len(
        RunFolder(tmp_path / "calm").saved()
    ) == 1
    assert saved[-1].read_bytes() == whole
    for path in saved[1:]:
        path.unlink()
    footwork.train(reach(), out=timed, resume=True, progress=False)
    assert newest(timed).read_bytes() == whole
