"""robot.toml and robot.xml, as edited by hand."""

import re
from pathlib import Path

import pytest

from footwork import UserError, robots
from footwork.workflows.training.folder import RunFolder
from tests.importing.files import imported, walker, write, write_brick


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walker")
    imported(walker(), folder / "bot.urdf", folder / "out")
    return {name: (folder / "out" / name).read_text() for name in ("robot.toml", "robot.xml")}


def edited(texts, pattern, replacement):
    changed = {name: re.sub(pattern, replacement, text, count=1) for name, text in texts.items()}
    assert changed != texts
    for name, text in changed.items():
        write(f"bot/{name}", text)
    return Path("bot")


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [
        ("format = 1", "format = 2", "has format 2.*upgrade"),
        ("format = 1", "format = ", "line 1"),
        ("feet =", "feat =", "did you mean 'feet'"),
        ("kp =", "kpp =", "hip0: unknown key 'kpp'; did you mean 'kp'"),
        (r"kp = [\d.]+", "kp = 0", "hip0: .*greater than 0"),
        (r"kp = [\d.]+", "kp = true", "hip0: kp: .*a number, not true"),
        (r"kp = [\d.]+", "kp = nan", "hip0: kp: .*finite"),
        (r"kp = [\d.]+, ", "", "hip0: kp: Field required"),
        (r"default_pos = [\d.-]+", "default_pos = 45", "hip0 is 45; keep it from -2.5 to 2.5"),
        (r"default_pos = [\d.-]+", "default_pos = 0", "hip0 is not the mirror image of hip1"),
        ('"hip0" =', '"hipp0" =', "did you mean 'hip0'"),
        ('"hip0" = .*', "", "8 actuators but lists 7"),
        ('base = "trunk"', 'base = "upper0"', "name the first body, 'trunk'"),
        ('imu_body = "trunk"', 'imu_body = "trunc"', "did you mean 'trunk'"),
        (r'feet = \["lower0_sole"', 'feet = ["lower1_sole"', "twice"),
        ('"hip0", "hip1"', '"hip0", "hip9"', "in sides 'hip9'"),
        ('"hip0", "hip1"', '"hip0", "lower1_sole"', "'hip0' is opposite 'lower1_sole'"),
        ('"hip0", "hip1"', '"hip0"', "sides: 0: 1"),
        ("<freejoint />", "", "must float"),
        ('type="hinge"', 'type="hing"', r"robot\.xml.*line \d+"),
    ],
)
def test_a_mistake_gets_one_line_that_names_the_file(texts, pattern, replacement, words):
    with pytest.raises(UserError, match=words) as caught:
        robots.load(edited(texts, pattern, replacement))
    assert "bot/robot." in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize("key", ["action_scale", "action_range"])
def test_either_name_of_the_action_scale_is_read_and_errors_use_the_files_own(texts, key):
    texts = texts | {"robot.toml": texts["robot.toml"].replace("action_scale", key)}
    written = [float(x) for x in re.findall(rf"{key} = ([\d.]+)", texts["robot.toml"])]
    assert robots.load(edited(texts, "format = 1", "")).action_scale.tolist() == written
    for replacement, words in [
        (f"{key} = -1", f"hip0: {key}: .*greater than or equal to 0"),
        (f"{key} = 0.123", f"hip0 is not the mirror image .* the same {key},"),
        ("action_range = 1, action_scale = 2", "hip0 has both action_range and action_scale"),
    ]:
        with pytest.raises(UserError, match=words):
            robots.load(edited(texts, rf"{key} = [\d.]+", replacement))


def test_numbers_may_be_in_quotes(texts):
    assert len(robots.load(edited(texts, "format = 1", 'format = "1"')).joints) == 8


def test_a_run_keeps_the_files_that_were_added_by_hand(texts):
    folder = edited(texts, "<asset />", '<include file="parts/looks.xml"/>')
    write("bot/parts/looks.xml", '<mujoco><asset><mesh file="own/brick.stl"/></asset></mujoco>')
    write_brick("bot/own/brick.stl")
    RunFolder(Path("run")).keep_robot(folder)
    folder.rename("moved")
    assert robots.load("run/robot").model.nmesh == 1

    write_brick("outside.stl")
    folder = edited(texts, "<asset />", '<asset><mesh file="../outside.stl"/></asset>')
    with pytest.raises(UserError, match=r"outside\.stl; move that into bot"):
        RunFolder(Path("second")).keep_robot(folder)


def test_a_model_that_notepad_saved_is_kept_or_its_encoding_is_named(texts):
    folder = edited(texts, "<asset />", "<!-- café -->")
    text = (folder / "robot.xml").read_text("utf-8")
    write("bot/robot.xml", text.encode("cp1252"))
    RunFolder(Path("run")).keep_robot(folder)
    assert len(robots.load("run/robot").joints) == 8
    write("bot/robot.xml", text.encode("utf-16"))
    with pytest.raises(UserError, match=r"robot\.xml is UTF-16.*save it as UTF-8"):
        robots.load(folder)
