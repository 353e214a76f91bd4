"""Several policies, and getting up, against `footwork emulate` over DDS. The remote gives every order."""

import json
from pathlib import Path

import numpy as np
import pytest

from footwork.formats.deploy_log import read_log
from footwork.sim2real.drivers.unitree.codec import Remote, pack
from footwork.sim2real.runtime.driver import Signal, Switch
from tests.runtime.processes import WAIT_S, await_log, emulator, footwork

MAKERS = Path(__file__).parents[3] / "shared/robots"


def test_the_remote_switches_and_recovers_but_not_within_a_chord():
    def signals(*held):
        remote = Remote()
        return [x for buttons in ("", *held, "") for x in remote.read(pack(buttons.split())).signals]

    assert signals("Y", "Y") == [Signal.NEXT] and signals("F1") == [Signal.RECOVER]
    assert signals("down", "down", "", "up") == [Switch(3), Switch(1)]
    assert not signals("L2", "L2 up", "up") + signals("up", "up A", "up") + signals("R1 Y") + signals("L2 F1")


def rehearse(folder, robot, emulate, deploy, presses):
    """Each of `presses` is a button, pressed some seconds after a number of events. Gives what happened."""
    pytest.importorskip("cyclonedds")
    log, trace = folder / "a.mcap", folder / "truth.npz"
    usual = ("--lockstep", "--release", "--auto", "--json", "--timeout", WAIT_S, "--log", log)
    with (
        emulator(robot, "--domain", 34, "--lockstep", "--noise", 1, "--trace", trace, *emulate) as emulated,
        footwork("deploy", *deploy, *emulated.flags, *usual, "--seconds", 40) as run,
    ):
        for name, count, after_s, button in presses:

            def is_due(log, name=name, count=count, after_s=after_s):
                times_s = [event.time_s for event in log.events if event.name == name]
                return len(times_s) >= count and (log.states["time_s"] > times_s[count - 1] + after_s).any()

            await_log(log, is_due, run)
            emulated.tell(button)
        out, err = run.communicate(timeout=WAIT_S)
        assert run.returncode == 0, err
        assert not emulated.report()["rejected_commands"]
    log, truth = read_log(log), dict(np.load(trace))
    truth["time_s"] -= np.median(log.states["robot_time_s"] - log.states["time_s"])
    truth["tilt"] = 2 * np.arcsin(np.linalg.norm(truth["base_quat_w"][:, 1:3], axis=1).clip(max=1))
    return json.loads(out), log, truth


def during(truth, name, from_s, to_s):
    return truth[name][(truth["time_s"] > from_s) & (truth["time_s"] < to_s)]


def model_flags(robot, makers):
    if makers and not (MAKERS / robot / "scene.xml").exists():
        pytest.skip("the maker's model is not here")
    return ["--model", MAKERS / robot / "scene.xml"] * makers


@pytest.mark.slow
@pytest.mark.parametrize("makers", [False, True], ids=["our model", "the maker's"])
def test_a_go2_walks_is_knocked_over_gets_up_when_asked_and_walks_on(makers, tmp_path):
    emulate = ["--push", 6, "--push-at", 7, *model_flags("go2", makers)]
    deploy = ["go2-walk", "--recover", "go2-getup", "--command", 0.5, 0, 0]
    presses = [("fallen", 1, 2.5, "F1"), ("go2-walk", 2, 5, "X")]
    result, log, truth = rehearse(tmp_path, "go2", emulate, deploy, presses)
    assert (result["fault"], result["recoveries"]) == (None, 1)
    story = ["go2-walk", "run", "tilt", "fallen", "go2-getup", "recover", "run", "go2-walk", "settle"]
    events = [event for event in log.events if event.kind != "note"][3:]
    assert [event.name for event in events] == [*story, "rest", "damp"]
    walk_s, _, _, fall_s, asked_s, *_, back_s, _ = (event.time_s for event in events[: len(story)])
    assert asked_s > fall_s + 2.5 and not during(truth, "kp", fall_s + 0.02, asked_s - 0.02).any()
    assert during(truth, "tilt", fall_s, asked_s).max() > 1.5
    assert during(truth, "base_pos_w", asked_s - 0.1, asked_s)[:, 2].max() < 0.2
    assert during(truth, "base_pos_w", back_s, back_s + 5)[:, 2].min() > 0.24
    for from_s, to_s, vx in (
        (walk_s + 1, walk_s + 3, 0.5),
        (back_s + 0.5, back_s + 1.4, 0),
        (back_s + 2.5, back_s + 5, 0.5),
    ):
        assert during(truth, "base_twist_h", from_s, to_s).mean(0) == pytest.approx([vx, 0, 0], abs=0.15)


@pytest.mark.slow
def test_a_go2_that_is_found_on_its_back_gets_up_when_asked(tmp_path):
    presses = [("fallen", 1, 1.5, "F1"), ("go2-walk", 1, 1, "X")]
    result, log, truth = rehearse(
        tmp_path, "go2", ["--fallen"], ["go2-walk", "--recover", "go2-getup"], presses
    )
    assert result["recoveries"] == 1 and "ramp" not in [event.name for event in log.events]
    stop_s = next(event.time_s for event in log.events if event.name == "settle")
    assert truth["tilt"][0] > 2.5 and during(truth, "base_pos_w", stop_s - 1, stop_s)[:, 2].min() > 0.24


@pytest.mark.slow
@pytest.mark.parametrize("makers", [False, True], ids=["our model", "the maker's"])
def test_a_g1_walks_performs_a_clip_on_a_button_and_walks_on(makers, tmp_path):
    deploy = ["g1-walk", "g1-track", "--command", 0.5, 0, 0]
    presses = [("g1-walk", 1, 3, "Y"), ("g1-walk", 2, 3.5, "X")]
    result, log, truth = rehearse(tmp_path, "g1", model_flags("g1", makers), deploy, presses)
    starts = [event for event in log.events if event.kind == "policy"]
    assert result["fault"] is None and [x.name for x in starts] == ["g1-walk", "g1-track", "g1-walk"]
    walk_s, clip_s, back_s = (event.time_s for event in starts)
    assert back_s - clip_s == pytest.approx(log.policies[1].info.duration, abs=0.05)
    assert not during(truth, "on_gantry", walk_s + 0.1, back_s + 3.5).any()
    height_m = during(truth, "base_pos_w", clip_s, back_s)[:, 2]
    assert height_m.min() < height_m[0] - 0.1  # the clip has a squat
    for from_s, to_s, vx in (
        (walk_s + 1, walk_s + 3, 0.5),
        (clip_s - 0.6, clip_s, 0),
        (back_s + 1.5, back_s + 3.5, 0.5),
    ):
        assert during(truth, "base_twist_h", from_s, to_s)[:, 0].mean() == pytest.approx(vx, abs=0.15)
