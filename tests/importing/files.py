"""Small robots and meshes, as text."""

from pathlib import Path

import mujoco
import pytest
import trimesh

from footwork import UserError, import_robot, robots

BOX = '<geometry><box size="0.1 0.1 0.1"/></geometry>'
LIMIT = '<limit lower="-1" upper="1" effort="20" velocity="10"/>'


def inertial(mass=1.0, moments=(0.01, 0.01, 0.01), at="0 0 0"):
    tensor = '<inertia ixx="{}" iyy="{}" izz="{}" ixy="0" ixz="0" iyz="0"/>'.format(*moments)
    return f'<inertial><origin xyz="{at}"/><mass value="{mass}"/>{tensor}</inertial>'


def link(name, *parts):
    return f'<link name="{name}">{"".join(parts)}</link>'


def joint(name, parent, child, *parts, kind="revolute", at="0 0 0.1", axis="0 1 0", limit=LIMIT):
    ends = f'<parent link="{parent}"/><child link="{child}"/><origin xyz="{at}"/><axis xyz="{axis}"/>'
    return f'<joint name="{name}" type="{kind}">{ends}{limit}{"".join(parts)}</joint>'


def urdf(*lines, name="bot"):
    """The first of `lines` is line 2."""
    return "\n".join([f'<robot name="{name}">', *lines, "</robot>\n"])


def arm(*parts, weight=None, more=()):
    """A base, and on line 3 the link `hand`, which has the `parts`."""
    hand = link("hand", inertial() if weight is None else weight, *parts)
    return urdf(link("base", inertial(2)), hand, joint("wrist", "base", "hand"), *more)


def mesh(name, use="visual", scale="1 1 1"):
    return f'<{use}><geometry><mesh filename="{name}" scale="{scale}"/></geometry></{use}>'


def walker(hips=((0.2, 0.1), (0.2, -0.1), (-0.2, 0.1), (-0.2, -0.1)), look="", more=()):
    """Legs `0` to `3` of two joints, drawn straight. The names say nothing of sides or feet."""
    body = '<collision><geometry><box size="0.4 0.2 0.1"/></geometry></collision>'
    toe = '<collision><origin xyz="0 0 -0.15"/><geometry><sphere radius="0.02"/></geometry></collision>'
    weight = inertial(0.3, (1e-3, 1e-3, 1e-4), "0 0 -0.07")
    wide = '<limit lower="-2.5" upper="2.5" effort="20" velocity="20"/>'
    lines = [link("trunk", inertial(5, (0.03, 0.08, 0.09)), body, look)]
    for i, (x, y) in enumerate(hips):
        lines += [
            link(f"upper{i}", weight),
            link(f"lower{i}", weight, toe),
            joint(f"hip{i}", "trunk", f"upper{i}", at=f"{x} {y} 0", limit=wide),
            joint(f"knee{i}", f"upper{i}", f"lower{i}", at="0 0 -0.15", limit=wide),
        ]
    return urdf(*lines, *more)


def mjcf(*lines, hand='<geom size="0.05" mass="1"/>'):
    body = f'<body name="hand" pos="0 0 0.1"><joint name="wrist" axis="0 1 0"/>{hand}</body>'
    world = f'<worldbody><body name="base"><geom size="0.05" mass="2"/>{body}</body></worldbody>'
    return "\n".join(['<mujoco model="bot">', *lines, world, "</mujoco>\n"])


def collada(unit="0.001", nodes=""):
    """A cube of 100 units, which its node stretches to 200 along z."""
    cube = trimesh.creation.box((100,) * 3)
    points, faces = (" ".join(map(str, x.ravel())) for x in (cube.vertices, cube.faces))
    axes = "".join(f'<param name="{x}" type="float"/>' for x in "XYZ")
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
    <asset><unit meter="{unit}"/><up_axis>Z_UP</up_axis></asset>
    <library_geometries><geometry id="cube"><mesh>
      <source id="p"><float_array id="a" count="24">{points}</float_array>
        <technique_common><accessor source="#a" count="8" stride="3">{axes}</accessor></technique_common>
      </source>
      <vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
      <triangles count="12"><input semantic="VERTEX" source="#v" offset="0"/><p>{faces}</p></triangles>
    </mesh></geometry></library_geometries>
    <library_visual_scenes><visual_scene id="s">
      <node id="n"><scale>1 1 2</scale><instance_geometry url="#cube"/></node>{nodes}
    </visual_scene></library_visual_scenes>
    <scene><instance_visual_scene url="#s"/></scene></COLLADA>"""


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(path)


def write_brick(path):
    """0.1 by 0.2 by 0.3 m."""
    return write(path, trimesh.creation.box((0.1, 0.2, 0.3)).export(file_type=Path(path).suffix[1:].lower()))


def imported(text, path="bot.urdf", out="out", **options):
    """The report, and the robot."""
    report = import_robot(write(path, text), out, **options)
    return report, robots.load(Path(out))


def refusal(text, path="bot.urdf", **options):
    """The message, which is one line, of an import that leaves nothing behind."""
    with pytest.raises(UserError) as caught:
        import_robot(write(path, text), "new/out", **options)
    assert "\n" not in str(caught.value)
    assert not Path("new").exists()
    return str(caught.value)


def notes(report, kind):
    return "\n".join(note.text for note in report.notes if note.kind == kind)


def mesh_bounds(model):
    """(2, 3): the corners of a box about all meshes, each in its body's frame."""
    points = []
    for geom in (model.geom(i) for i in range(model.ngeom)):
        if geom.type[0] == mujoco.mjtGeom.mjGEOM_MESH:
            shape, pose = model.mesh(geom.dataid[0]), trimesh.transformations.quaternion_matrix(geom.quat)
            points += list(
                model.mesh_vert[shape.vertadr[0] :][: shape.vertnum[0]] @ pose[:3, :3].T + geom.pos
            )
    return trimesh.PointCloud(points).bounds


def shape(geometry, at="0 0 0", rpy="0 0 0"):
    return f'<collision><origin xyz="{at}" rpy="{rpy}"/><geometry>{geometry}</geometry></collision>'


def limit(low=-2.5, high=2.5, effort=30):
    return f'<limit lower="{low}" upper="{high}" effort="{effort}" velocity="25"/>'


def in_frame(text, first_link, rpy, at="0 0 0"):
    """The robot as CAD exports it, in the frame of a new first link that has a little mass."""
    ends = f'<parent link="cad"/><child link="{first_link}"/><origin xyz="{at}" rpy="{rpy}"/>'
    frame = link("cad", inertial(1e-4, (1e-9,) * 3, at)) + f'<joint name="cad" type="fixed">{ends}</joint>'
    return text.replace("</robot>", f"{frame}</robot>")


def dog(names=("LF", "RF", "LH", "RH"), aside=0.05, effort=30, end=None, more=()):
    """Legs of three joints, from the left front one to the right hind one. `end(name)` replaces a foot."""
    lines = [link("trunk", inertial(6, (0.03, 0.1, 0.1)), shape('<box size="0.5 0.2 0.1"/>'))]
    weight, rod = inertial(0.4, (1e-3, 1e-3, 2e-4), "0 0 -0.08"), '<cylinder radius="0.015" length="0.2"/>'
    for name, (x, y) in zip(names, [(1, 1), (1, -1), (-1, 1), (-1, -1)]):
        hip, thigh, shin = (f"{name}_{part}" for part in ("hip", "thigh", "shin"))
        toe = "" if end else shape('<sphere radius="0.025"/>', "0 0 -0.22")
        lines += [
            link(hip, inertial(0.3, (3e-4,) * 3)),
            link(thigh, weight, shape(rod, "0 0 -0.1")),
            link(shin, weight, shape(rod, "0 0 -0.1"), toe),
            joint(hip, "trunk", hip, at=f"{0.22 * x} {0.07 * y} 0", axis="1 0 0", limit=limit(-1, 1, effort)),
            joint(thigh, hip, thigh, at=f"0 {aside * y} 0", limit=limit(effort=effort)),
            joint(shin, thigh, shin, at="0 0 -0.22", limit=limit(-2.6, -0.2, effort)),
            *(end(name) if end else ()),
        ]
    return urdf(*lines, *more)


def biped(size=1.0):
    """With flat feet, and arms that are drawn stretched out."""
    lines = [link("trunk", inertial(10, (0.1,) * 3, f"0 0 {0.1 * size}"))]
    sole = (
        '<collision><origin xyz="0.02 0 -0.03"/><geometry><box size="0.2 0.1 0.02"/></geometry></collision>'
    )
    strong = '<limit lower="-2" upper="2" effort="90" velocity="20"/>'
    for side, y in (("a", 1), ("b", -1)):
        drops = [f"0 {0.1 * y} 0", "0 0 0", *[f"0 0 {-0.3 * size}"] * 2, "0 0 0"]
        for i, (at, axis) in enumerate(zip(drops, ["1 0 0", *["0 1 0"] * 3, "1 0 0"])):
            parent = f"{side}{i - 1}" if i else "trunk"
            lines += [link(f"{side}{i}", inertial(), sole * (i == 4))]
            lines += [joint(f"{side}{i}", parent, f"{side}{i}", at=at, axis=axis, limit=strong)]
        lines += [link(f"{side}_{x}", inertial(0.5, at=f"0 {0.1 * y} 0")) for x in ("arm", "hand")]
        for parent, part, axis in (("trunk", "arm", "1 0 0"), (f"{side}_arm", "hand", "0 0 1")):
            at = f"0 {0.2 * y} {0.3 * (part == 'arm')}"
            lines += [joint(f"{side}_{part}", parent, f"{side}_{part}", at=at, axis=axis, limit=strong)]
    return urdf(*lines)


def posed(robot, floor=False):
    """The robot's model, and its data in the default pose with the motors holding it."""
    spec = robot.spec()
    if floor:
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    data = mujoco.MjData(model := spec.compile())
    data.qpos, data.ctrl[robot.actuator_ids] = robot.default_qpos, robot.default_joint_pos
    mujoco.mj_forward(model, data)
    return model, data
