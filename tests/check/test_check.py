import json
import re
from pathlib import Path

import pytest
from matplotlib.image import imread

from footwork import PolicyFile, robots
from footwork.cli import main
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import Training
from footwork.sim2real.check.plant import load
from footwork.sim2real.check.report import Check, table
from footwork.tasks.locomotion import walk_trials
from footwork.tasks.locomotion.scenarios import VelocityScenario
from footwork.tasks.scenario import Conditions, Outcome
from footwork.workflows.checking import check
from tests.check.files import affine_policy, shipped_info

MAKERS = Path(__file__).parents[3] / "shared" / "robots"
GO2 = robots.load("go2").mjcf


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _few_trials(request, monkeypatch):
    """Only the slow tests try the whole range and every direction."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(walk_trials, "range_commands", lambda walker: [walker.idle])
        monkeypatch.setattr(walk_trials, "measure_gait", lambda *_: {})
        monkeypatch.setattr(walk_trials, "SHOVE_DIRECTIONS", 1)


def nominal(policy, **options):
    return check(policy, levels=0, trials=1, **options).nominal


def test_reports_margins_and_keeps_an_old_plot(capsys):
    Path("check.png").write_text("mine")
    assert main(["check", "go2-walk", "--levels", "1", "--trials", "1", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["passed"]
    assert [x["speed_m_s"] for x in result["nominal"]["shoves"]] == [0.5, 1.0, 1.5]
    assert list(result["margins"]) == ["friction", "payload", "delay", "gain", "noise", "push"]
    delay = result["margins"]["delay"]
    assert delay["trained"][1] <= delay["survived"][1] < delay["above"]["value"]
    assert result["margins"]["friction"]["below"]["value"] < 0.8
    assert (Path("check.png").read_text(), result["plot"]) == ("mine", "check-2.png")
    red, _, blue, _ = imread("check-2.png").reshape(-1, 4).T
    assert (blue - red > 0.05).mean() > 0.03  # the trained ranges' bands


@pytest.mark.parametrize(
    ("task", "changes", "words"),
    [
        ("go2-walk", {}, "for a command of"),
        ("go2-walk", {"kp": (0.0,) * 12}, "fell"),
        ("so101-reach", {}, "missed 20 of 20 goals"),
        ("so101-reach", {"task": "so101-pick", "commands": (), "training": Training()}, "failed 20 of 20"),
    ],
)
def test_a_policy_that_holds_still_fails(task, changes, words, capsys):
    info = shipped_info(task, **changes)
    assert main(["check", str(affine_policy("still.onnx", info, info.default_joint_pos))]) == 1
    assert re.search(f"FAILS.*{words}", capsys.readouterr().out)
    assert not Path("check.png").exists()


def test_hard_kicks_fell_it():
    policy = PolicyFile(find_policy("go2-walk"))
    walking = VelocityScenario(load(GO2, policy.info, floating=True), policy, 1, 0)
    assert [walking(Conditions(push=speed)).failure for speed in (0.3, 6.0)] == [None, "fell"]


def reversed_legs():
    text = GO2.read_text()
    legs = re.findall(r'^      <body name="\w+_hip".*?^      </body>\n', text, re.DOTALL | re.MULTILINE)
    assert len(legs) == 4
    return text.replace("".join(legs), "".join(reversed(legs)))


def test_joints_go_by_name():
    text = GO2.read_text()
    Path("reordered.XML").write_text(reversed_legs())
    swapped = {"FL": "RR", "RR": "FL"}
    Path("renamed.xml").write_text(re.sub("FL|RR", lambda match: swapped[match[0]], text))
    assert Path("reordered.XML").read_text() != text
    assert nominal("go2-walk", model="reordered.XML").error == pytest.approx(nominal("go2-walk").error, abs=2)
    assert nominal("go2-walk", model="renamed.xml").failure


def test_an_arm_is_judged_in_its_bases_frame():
    text = robots.load("so101").mjcf.read_text()
    Path("moved.xml").write_text(
        text.replace('<body name="base"', '<body name="base" pos="1 2 3" euler="0 0 1"')
    )
    ours = nominal("so101-reach")
    assert ours.failure is None
    assert nominal("so101-reach", model="moved.xml").error == pytest.approx(ours.error, abs=0.05)


@pytest.mark.slow
@pytest.mark.skipif(not MAKERS.is_dir(), reason="the makers' models are absent")
@pytest.mark.parametrize(
    ("task", "file"),
    [
        ("go2-walk", "go2/scene.xml"),
        ("go2-walk", "go2/go2.urdf"),
        ("g1-walk", "g1/scene.xml"),
        ("so101-reach", "so101/scene.xml"),
        ("so101-reach", "so101/so101_new_calib.urdf"),
    ],
)
def test_shipped_policies_pass_on_the_makers_models(task, file):
    outcome = nominal(task, model=MAKERS / file)
    assert outcome.failure is None
    assert 0.1 < outcome.gait["joint_speed_fraction"] < 1.5
    assert ("rest_ang_vel_rad_s" in outcome.gait) == (len(outcome.command_range) > 14) == ("walk" in task)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--model nothing.xml", "there is no file"),
        ("--model broken.xml", "MuJoCo cannot load"),
        ("--model ghost.xml", "finds no ground"),
        ("--model arm.xml", "has no joint FL_hip_joint"),
        ("--plot broken.xml", "end its name with"),
        ("--plot old.png", "exists already"),
        ("--plot old.png/new.png", "is not a folder"),
        ("--base old.png", "is not a residual"),
        ("--shoves -1", "give each above 0"),
        ("--trials 0", "--trials"),
    ],
)
def test_mistakes_get_one_line(flags, words, capsys):
    Path("broken.xml").write_text("<mujoco><body>")
    Path("ghost.xml").write_text(GO2.read_text().replace('contype="1"', 'contype="0"'))
    Path("arm.xml").write_text(robots.load("so101").mjcf.read_text())
    Path("old.png").touch()
    assert main(["check", "go2-walk", *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


def test_commands_are_refused_where_the_scenario_takes_none(capsys):
    assert main(["check", "so101-reach", "--command", "1", "0", "0"]) == 2
    assert "leave out --command" in capsys.readouterr().err


@pytest.mark.parametrize(("fraction", "is_marked"), [(0.9, False), (1.3, True)])
def test_the_report_marks_a_joint_that_outruns_its_motor(fraction, is_marked):
    nominal = Outcome(None, 1.0, gait={"joint_speed_fraction": fraction, "power_w": 40.0})
    assert ("!" in table(Check("walk", "bot", 0, 1, "error", 50.0, nominal, {}))) == is_marked
