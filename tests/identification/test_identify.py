import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

import footwork
from footwork import robots
from footwork.cli import main
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile
from footwork.tasks import registry
from footwork.workflows.identifying import identify
from footwork.workflows.training.resolving import resolve
from tests.identification.logs import Truth, write_log

QUICK = {"candidates": 256, "windows": 18, "threads": 1}
FLAGS = [word for name, value in QUICK.items() for word in (f"--{name}", str(value))]
ARM = Truth(delay=62, strength=0.8, damping=3, joint_friction=2, armature=1.5, payload=0.1)


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def arm_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "arm.mcap"
    return write_log(path, "so101-reach", ARM, seconds=12, excite=0.4, period=20)


def trained_with(file):
    settings = resolve({}, file=Path(file))
    registry.make(settings.task, settings.env)
    return settings.env.randomization


def test_finds_what_is_hidden_in_a_walking_go2(capsys):
    truth = Truth(delay=41, strength=0.8, damping=3.0, joint_friction=2.5, armature=1.8, payload=4.5)
    for seed, name in enumerate(("first.mcap", "second.mcap")):
        write_log(Path(name), "go2-walk", truth, seconds=4.5, excite=0.1, seed=seed)
    Path("identified.json").write_text("mine")
    assert main(["identify", "first.mcap", "--validate-on", "second.mcap", "--json", *FLAGS]) == 0
    result = json.loads(capsys.readouterr().out)
    tolerances = Truth(delay=2, strength=0.03, damping=0.6, joint_friction=0.8, armature=0.25, payload=0.5)
    for name, value in asdict(truth).items():
        assert result["estimates"][name]["value"] == pytest.approx(value, abs=getattr(tolerances, name))
    assert all(result["error_after"][name] < before / 2 for name, before in result["error_before"].items())
    assert (Path("identified.json").read_text(), result["settings"]) == ("mine", "identified-2.json")
    assert result["policy"] == "go2-walk"
    ranges = trained_with("identified-2.json")
    assert sum(ranges.action_delay_s + ranges.sensor_delay_s) / 2 == pytest.approx(0.041, abs=0.002)
    assert sum(ranges.payload) / 2 * robots.load("go2").model.body_mass.sum() == pytest.approx(4.5, abs=0.5)


def test_a_robot_that_stands_still_shows_no_delay():
    log = write_log(Path("still.mcap"), "go2-walk", Truth(delay=30), seconds=4.5, excite=0, walk=False)
    result = identify(log, out="out.json", **QUICK)
    assert {"delay", "damping"} <= set(result.undetermined)
    assert result.estimates["strength"].value == pytest.approx(1, abs=0.03)
    assert (
        not {"action_delay_s", "damping"}
        & json.loads(Path("out.json").read_text())["env"]["randomization"].keys()
    )


def test_an_arms_strength_needs_a_known_payload(arm_log, capsys):
    unweighed = identify(arm_log, **QUICK).estimates
    weighed = identify(arm_log, known={"payload": 0.1}, out="out.json", **QUICK).estimates
    for name, value in asdict(ARM).items():
        for found in (unweighed, weighed):
            assert found[name].plausible[0] <= value <= found[name].plausible[1]
    low, high = unweighed["strength"].plausible
    assert high - low > 0.15
    assert weighed["strength"].plausible == pytest.approx((0.8, 0.8), abs=0.04)
    assert weighed["delay"].value == pytest.approx(62, abs=3)
    assert sum(trained_with("out.json").payload_kg) / 2 == pytest.approx(0.1)


def test_no_settings_come_of_a_robot_beyond_the_search(capsys):
    log = write_log(Path("heavy.mcap"), "so101-reach", Truth(armature=7), seconds=12, excite=0.3, period=20)
    assert main(["identify", str(log), "--known", "payload=0", *FLAGS]) == 1
    assert "No settings were written" in capsys.readouterr().out
    assert not Path("identified.json").exists()


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("nothing.mcap", "there is no file"),
        ("text.mcap", "give a log"),
        ("short.mcap", "of unbroken readings"),
        ("blind.mcap", "has no imu_quat"),
        ("ARM --out text.mcap", "exists already"),
        ("ARM --validate-on short.mcap", "two logs of one robot"),
        ("ARM --known payload", "NAME=NUMBER"),
        ("ARM --known paylod=1", "did you mean 'payload'"),
        ("ARM --known payload=nan", "a known payload must be"),
    ],
)
def test_mistakes_get_one_line(args, words, arm_log, capsys):
    Path("text.mcap").write_text("not a log, but long enough to be read as one")
    for name, without in (("short.mcap", ()), ("blind.mcap", ("imu_quat",))):
        write_log(Path(name), "go2-walk", Truth(), seconds=0.05, excite=0, walk=False, without=without)
    assert main(["identify", *(str(arm_log) if word == "ARM" else word for word in args.split())]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


def test_a_robot_whose_task_lacks_the_ranges_is_refused(capsys):
    log = write_log(Path("hand.mcap"), "leap-spin", Truth(), seconds=0.05, excite=0)
    assert main(["identify", str(log)]) == 2
    assert "knows only the built-in go2, g1, " in capsys.readouterr().err


@pytest.mark.slow
def test_training_goes_on_from_the_deployed_policy_with_its_settings(capsys, monkeypatch):
    options = {"steps": 16, "envs": 4, "backend": "mujoco", "threads": 1, "progress": False}
    mine = footwork.train("so101-reach", init="so101-reach", out="mine", env={"episode_s": 3.0}, **options)
    monkeypatch.setattr("tests.identification.logs.described", lambda *_: PolicyFile(mine.policy).info)
    write_log(Path("arm.mcap"), "so101-reach", ARM, seconds=12, excite=0.4, period=20)
    assert main(["identify", "arm.mcap", *FLAGS]) == 0
    assert "identified.json --init POLICY\n" in capsys.readouterr().out
    shutil.copy(mine.policy, ".")
    result = identify("arm.mcap", out="again.json", **QUICK)
    settings = resolve({"init": result.policy}, file=result.settings)
    assert (Path(settings.init).read_bytes(), settings.env.episode_s) == (mine.policy.read_bytes(), 3.0)


@pytest.mark.slow
def test_a_policy_with_gains_of_its_own_is_fitted_with_those(arm_log, monkeypatch):
    options = {"steps": 16, "envs": 4, "backend": "mujoco", "threads": 1, "progress": False}
    mine = footwork.train("so101-reach", out="mine", env={"control": {"kp": 40}}, **options)
    arm = robots.load("so101")
    stiff = replace(arm, joints={name: replace(x, kp=40.0) for name, x in arm.joints.items()})
    with monkeypatch.context() as patch:
        patch.setattr("tests.identification.logs.described", lambda *_: PolicyFile(mine.policy).info)
        patch.setattr(robots, "load", lambda _: stiff)
        write_log(Path("arm.mcap"), "so101-reach", ARM, seconds=12, excite=0.4, period=20)
    result = identify("arm.mcap", known={"payload": 0.1}, out="out.json", **QUICK)
    assert not np.allclose(arm.kp, 40, rtol=0.3) and result.estimates["kp"].value == pytest.approx(1, abs=0.1)
    assert registry.make("so101-reach", resolve({}, file=result.settings).env).robot.kp.tolist() == [40] * 6
    with pytest.raises(footwork.UserError, match="two logs with the same gains"):
        identify("arm.mcap", validate_on=arm_log, **QUICK)


@pytest.mark.slow
def test_a_log_of_two_policies_is_fitted_with_the_gains_that_each_sent():
    truth, info = Truth(delay=12, strength=0.85), PolicyFile(find_policy("go2-walk")).info
    stiff = info.model_copy(update={"task": "go2-rough", "kp": (55.0,) * 12, "kd": (1.6,) * 12})
    write_log(Path("two.mcap"), "go2-walk", truth, seconds=6, excite=0.1, second=stiff)
    result = identify("two.mcap", **QUICK)
    assert result.task == "go2-rough"  # which ran for longer
    for name, tolerance in (("delay", 2), ("strength", 0.03), ("damping", 0.6)):
        assert result.estimates[name].value == pytest.approx(getattr(truth, name), abs=tolerance)
