"""Broken, oversized and hostile files."""

import tomllib
from pathlib import Path

import pytest

from footwork import UserError, import_robot
from footwork.robots.importing import importer, mechanism, xml_text
from footwork.robots.importing import urdf as urdf_reader
from tests.importing.files import (
    arm,
    collada,
    imported,
    inertial,
    joint,
    link,
    mesh,
    mjcf,
    refusal,
    urdf,
    walker,
    write,
    write_brick,
)

TOOL = link("tool", inertial())
BOMB = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(12))
BOMB = f'<!DOCTYPE robot [<!ENTITY e0 "ha">{BOMB}]>'


def tree():
    return {str(x): x.is_file() and x.read_bytes() for x in Path().rglob("*")}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "line 1: no element found"),
        (arm("<visual>"), "line 3: mismatched tag"),
        ("\r\n\r\n" + arm("<visual>").replace("\n", "\r\n"), "line 5: mismatched tag"),
        ("<sdf/>", "line 1: <sdf> starts neither"),
        (arm(weight=inertial("1,5")), "line 3: value of <mass> is '1,5'"),
        (arm(weight=inertial("nan")), "line 3: value of <mass>"),
        (arm(weight=inertial(1, at="1e300 0 0")), "line 3: xyz of <origin>"),
        (arm(weight=inertial(-1)), "line 3: the link 'hand' has a negative mass"),
        (arm("<collision><geometry><cone/></geometry></collision>"), "line 3: <cone> is no shape"),
        (arm("<visual/>"), "line 3: <visual> has no geometry"),
        (arm(more=[link("hand")]), "line 5: a second link is named 'hand'"),
        (arm(more=[joint("j", "hand", "tol")]), "line 5: the joint 'j' names the link 'tol'"),
        (arm(more=[joint("j", "base", "hand")]), "line 5: the link 'hand' has a second parent"),
        (arm(more=[TOOL]), "links 'base' and 'tool'"),
        (arm(more=[TOOL, joint("j", "tool", "tool")]), "link 'tool' form a loop"),
        (arm(more=[TOOL, joint("j", "hand", "tool", kind="planar")]), "line 6: the joint 'j' is 'planar'"),
        (arm(more=[TOOL, joint("j", "hand", "tool", kind="floating")]), "the joint 'j' floats"),
        (arm(more=[TOOL, joint("j", "hand", "tool", axis="0 0 0")]), "line 6: the joint 'j' has an axis"),
        (arm().replace('"-1"', '"2"'), "line 4: the joint 'wrist' has its lower limit above"),
        (arm().replace("revolute", "fixed"), "no hinge or slide"),
        (arm().replace("hand", "world"), "the link 'world' moves"),
        (urdf(link("a"), link("b"), joint("j", "a", "b")), "has a mass"),
        (mjcf('<include file="gone.xml"/>'), "line 2: there is no 'gone.xml'"),
        (mjcf("", "", '<option timestp="1"/>'), "line 4"),
        (mjcf("", '<asset><material name="a" rgba="red"/></asset>'), "line 3"),
        (mjcf("", hand='<geom size="0.1" material="gone"/>'), "line 3"),
    ],
    ids=lambda x: x[:30] if "\n" not in x else "",
)
def test_the_error_names_the_line_or_the_link(text, words):
    message = refusal(text)
    assert words in message and "bot.urdf" in message


def test_mujocos_error_names_the_included_file():
    write("part.xml", '<mujoco>\n\n\n<option timestp="1"/></mujoco>')
    assert "part.xml, line 4" in refusal(mjcf('<include file="part.xml"/>'))


def chain(joints, kind="revolute"):
    links = [link(f"l{i}", inertial()) for i in range(joints + 1)]
    return urdf(*links, *(joint(f"j{i}", f"l{i}", f"l{i + 1}", kind=kind) for i in range(joints)))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: b" " * (xml_text.MAX_BYTES + 1), "limit of 20 MB"),
        (lambda: "<robot>" + "<a>" * 1_000_000, "200 levels"),
        (lambda: urdf("<a/>" * 1_000_000), "200,000 elements"),
        (lambda: chain(mechanism.MAX_LINKS, "fixed"), "1001 links"),
        (lambda: chain(mechanism.MAX_JOINTS + 1), "151 joints"),
        (lambda: BOMB + urdf(name="&e12;"), "entities are not expanded"),
        (lambda: '<!DOCTYPE r [<!ENTITY x SYSTEM "other.txt">]>' + urdf("&x;"), "entities are not expanded"),
        (lambda: mjcf(hand='<replicate count="1000000000"><geom size="1"/></replicate>'), "<replicate>"),
        (
            lambda: mjcf('<asset><mesh name="a" builtin="supersphere" params="99999 1 1"/></asset>'),
            "built-in",
        ),
    ],
)
def test_a_file_past_a_limit_is_refused(make, words):
    assert words in refusal(make())


def test_meshes_cannot_multiply(monkeypatch):
    doubling = [f'<instance_node url="#{f"n{i - 1}" if i else "n"}"/>' * 2 for i in range(60)]
    write("nodes.dae", collada(nodes="".join(f'<node id="n{i}">{x}</node>' for i, x in enumerate(doubling))))
    write("entities.dae", BOMB + collada(unit="&e12;"))
    assert "repeat each other" in str(imported(arm(mesh("nodes.dae", "collision")))[0])
    assert "entities are not expanded" in str(imported(arm(mesh("entities.dae")), out="b")[0])
    write_brick("brick.stl")
    monkeypatch.setattr(urdf_reader, "MAX_TRIANGLES", 30)
    assert "line 3: the meshes come to over 30 triangles" in refusal(arm(mesh("brick.stl") * 3))


def test_includes_cannot_loop_multiply_or_nest_past_the_limit():
    def including(*names, depth=0):
        includes = "".join(f'<include file="{name}.xml"/>' for name in names)
        return f"<mujoco>{'<frame>' * depth}{includes}{'</frame>' * depth}</mujoco>"

    write("a.xml", including("./main"))
    assert "a.xml, line 1: './main.xml' includes itself" in refusal(including("a"), "main.xml")
    for i in range(40):
        write(f"twice{i}.xml", including(*[f"twice{i + 1}"] * 2 * (i < 39)))
        write(f"deep{i}.xml", including(f"deep{i + 1}", depth=150))
    assert "once too often" in refusal(including("twice0"))
    assert "200 levels" in refusal(including("deep0"))


def test_nothing_is_written_outside_the_folder():
    write_brick("in/a/brick.stl")
    text = arm(mesh("../a/../a/brick.stl"), mesh(Path("in/a/brick.stl").absolute(), scale="2 2 2"))
    text = text.replace('"bot"', '"../../bot"').replace('"hand"', f'"{Path.cwd()}/hand"')
    write("in/a/bot.urdf", text.replace('"base"', '"../../../base"').replace('"wrist"', '"..\\..\\wrist"'))
    # MuJoCo warns of the first, and logs its warnings to the working directory.
    assets = (
        '<compiler settotalmass="3" meshdir="../a"/><asset><mesh name="../../m" file="brick.stl"/></asset>'
    )
    write("in/a/bot.xml", mjcf(assets, hand='<geom type="mesh" mesh="../../m"/>'))
    Path("x/y/z").mkdir(parents=True)
    before = tree()
    for file in ("bot.urdf", "bot.xml"):
        import_robot(f"in/a/{file}", f"x/y/z/{file}")
    assert {path: x for path, x in tree().items() if not path.startswith("x/y/z/bot.")} == before
    assert sorted(x.name for x in Path("x/y/z/bot.urdf").rglob("*.*")) == [
        "0.obj", "1.obj", "report.txt", "robot.toml", "robot.xml"
    ]  # fmt: skip


def test_names_stay_text():
    name = 'a"\'/><include file="x"/> --> &amp; ]\n[joints] # \\u0041 \x7f é 🦿'
    escaped = "".join(f"&#{ord(x)};" for x in name)
    text = walker()
    for plain in ('"bot', '"trunk', '"knee', '"lower'):
        text = text.replace(plain, f'"{escaped}{plain[1:]}')
    report, robot = imported(text)
    assert (robot.name, robot.base, robot.feet[0]) == (f"{name}bot", f"{name}trunk", f"{name}lower0_sole")
    assert robot.opposite(f"{name}knee0") == f"{name}knee1"
    assert len(tomllib.loads(Path("out/robot.toml").read_text("utf-8"))["joints"]) == 8
    assert report.stands


def test_what_is_at_the_destination_is_never_touched(monkeypatch):
    source = write("bot.urdf", arm())
    write("full/mine.txt", "mine")
    Path("empty").mkdir()
    Path("dangling").symlink_to("nowhere")
    before = tree()
    for out in ("full", "full/mine.txt", "dangling", "."):
        with pytest.raises(UserError, match="choose another --out"):
            import_robot(source, out)

    def interrupt(_):
        assert len(tree()) > len(before)
        raise KeyboardInterrupt

    monkeypatch.setattr(importer, "try_standing", interrupt)
    for out in ("empty", "empty/new/deeper"):
        with pytest.raises(KeyboardInterrupt):
            import_robot(source, out)
    assert tree() == before
