"""Several policies in `footwork play`."""

import json

import numpy as np
import onnx
import pytest

from footwork.cli import main
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile
from footwork.physics import Parameter
from footwork.workflows import playing


def play(monkeypatch, keys, *policies, **options):
    """`keys` are typed at those seconds. Gives the result, and each step's status and first kp."""
    operate, seen = playing.Player._operate, []

    def typing(player):
        simulation = player._simulation
        player._controls.type(keys.get(round(simulation.steps * 0.02, 2), ""))
        operate(player)
        seen.append((player._status_line(), float(simulation.env.sim.parameter(Parameter.KP)[0, 0])))

    monkeypatch.setattr(playing.Player, "_operate", typing)
    calm = {"randomization": {"push_speed": 0, "push_spin": 0}}  # as it is for an operator
    return playing.play_live(policies, viewer="none", speed=1000, env=calm, **options), *zip(*seen)


def test_keys_switch_the_policy_and_its_gains_and_a_reset_goes_back_to_the_first(monkeypatch, tmp_path):
    model, info = onnx.load(find_policy("go2-walk")), PolicyFile(find_policy("go2-walk")).info
    stiffer = info.model_dump(mode="json") | {"task": "stiff", "kp": [1.5 * x for x in info.kp]}
    onnx.helper.set_model_props(model, {"footwork": json.dumps(stiffer)})
    onnx.save(model, tmp_path / "stiff.onnx")
    keys = {0.2: "n", 0.6: "g1", 1.0: "g2", 1.4: "r"}
    played, status, kp = play(monkeypatch, keys, "go2-walk", tmp_path / "stiff.onnx", seconds=1.5)
    names = [status[step].split()[1] for step in (5, 25, 45, 65, 73)]
    assert names == ["go2-walk", "stiff"] * 2 + ["go2-walk"] and (played.switches, played.falls) == (3, 0)
    assert np.divide(kp, kp[0])[[10, 16, 25, 45]] == pytest.approx([1, 1.25, 1.5, 1], abs=0.01)


@pytest.mark.slow
def test_a_robot_that_is_knocked_over_lies_until_it_is_asked_and_then_walks_on(monkeypatch):
    keys = {1.0: "\x1b[D", 5.0: "u"}
    played, status, _ = play(
        monkeypatch, keys, "go2-walk", recover="go2-getup", push=6, command=[0.5, 0, 0], seconds=12
    )
    assert (played.falls, played.recoveries, played.resets) == (1, 1, 0)
    assert status[245].startswith("fallen") and status[255].startswith("recover go2-getup")
    assert played.recording.actuals["vx"][-50:].mean() == pytest.approx(0.5, abs=0.15)


@pytest.mark.slow
def test_a_g1_performs_its_clip_and_walks_on(monkeypatch):
    played, status, _ = play(monkeypatch, {1.0: "n"}, "g1-walk", "g1-track", command=[0.5, 0, 0], seconds=16)
    assert (played.switches, played.falls) == (2, 0) and status[400].startswith("run g1-track")
    assert played.recording.actuals["vx"][-60:].mean() == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("go2-walk g1-walk", "g1-walk: the policy is for the g1"),
        ("go2-walk --recover go2-walk", "not trained to start from a fall"),
    ],
)
def test_policies_that_cannot_take_turns_are_refused(line, words, capsys):
    assert main(["play", *line.split(), "--viewer", "none", "--seconds", "0.1"]) == 2
    assert words in capsys.readouterr().err
