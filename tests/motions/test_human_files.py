import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import footwork
from footwork.errors import UserError
from footwork.formats.motion import bvh, clip, is_human, read_human, read_motion
from tests.motions.rigs import Rig

pytestmark = pytest.mark.filterwarnings("ignore:Gimbal lock")
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)

TEXT = """HIERARCHY
ROOT Hips
{
  OFFSET 0 90 0
  CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation
  JOINT Bip01 L Thigh
  {
    OFFSET 10 0 0
    CHANNELS 3 Xrotation Yrotation Zrotation
    End Site
    {
      OFFSET 0 -40 0
    }
  }
}
MOTION
Frames: 3
Frame Time: .03333
1 80 2 0 0 0 0 0 0
1 80 2 90 90 0 0 0 0
1.5 80 2 0 0 0 90 0 90
"""
ENDS = [[11, 40, 2], [1, 90, -38], [51.5, 80, 2]]  # worked out by hand


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("human")

    def read_file(content, **options):
        if isinstance(content, dict):
            np.savez(path := folder / "take.npz", **content)
        else:
            (path := folder / "take.bvh").write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        return read_human(path, **options)

    return read_file


def positions(skeleton):
    pos = skeleton.posed(np.arange(skeleton.frames))[0]
    return np.array([pos[joint] for joint in sorted(pos)])


def with_positions(x):
    header, _, rows = TEXT.replace("3 Xrot", "6 Xposition Yposition Zposition Xrot").partition(".03333\n")
    return (
        header
        + ".03333\n"
        + "".join(" ".join([*r.split()[:6], x, "0 0", *r.split()[6:]]) + "\n" for r in rows.splitlines())
    )


FORMS = {
    "plain": TEXT,
    "windows": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": TEXT.replace("\n", "\r"),
    "utf-16": TEXT.encode("utf-16"),
    "tabs and blank lines": TEXT.replace("  ", "\t").replace(" 0", "\t0").replace("\n", " \n\n"),
    "braces beside names": TEXT.replace("Hips\n{", "Hips {").replace("Thigh\n  {", "Thigh{"),
    "lower case": TEXT.replace("rotation", "ROTATION")
    .replace("End Site", "end site")
    .replace("Frame Time: ", "frame time:"),
    "decimal commas": TEXT.replace(".", ","),
    "a comment": "# exported\n" + TEXT.rstrip(),
    "positions in place of offsets": with_positions("10"),
    "positions added to offsets": with_positions("0"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_bvh_gives_the_same_motion(read, form):
    skeleton = read(FORMS[form])
    assert (skeleton.fps, skeleton.joint_names[:2], skeleton.parents) == (
        30,
        ("Hips", "Bip01 L Thigh"),
        (-1, 0, 1),
    )
    np.testing.assert_allclose(positions(skeleton)[2], ENDS, atol=1e-9)


@pytest.mark.parametrize(
    ("period", "fps"), [("0.0083333", 120), ("0.017", 60), ("0.01", 100), ("0.008342", 119.875), ("4e-2", 25)]
)
def test_a_rounded_frame_time_gives_the_rate_that_was_meant(read, period, fps):
    assert read(TEXT.replace(".03333", period)).fps == pytest.approx(fps, abs=1e-3)
    assert read(TEXT.replace(".03333", "0"), fps=fps).fps == fps


@seeded
@given(
    st.lists(st.integers(0, 99), min_size=1, max_size=12),
    st.lists(st.permutations("XYZ").map("".join), min_size=1, max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
    st.integers(0, 2**32 - 1),
)
def test_any_tree_in_any_rotation_order_is_posed_as_it_was_written(read, tree, orders, newline, moving, seed):
    random, rig = np.random.default_rng(seed), Rig(50)
    for joint, parent in enumerate([-1, *(x % (i + 1) for i, x in enumerate(tree))]):
        pos_w = random.normal(size=(4, 3))
        if parent >= 0 and not moving:
            pos_w = rig.pos_w[parent] + rig.rot_w[parent] @ random.normal(size=3)
        rig.add(f"j {joint}", parent, pos_w, Rotation.random(4, random_state=random).as_matrix())
    skeleton = read(rig.bvh(np.eye(3), 1, orders, newline, moving))
    pos, rot = skeleton.posed(np.arange(4))
    assert len(pos) == len(rig.names)
    for joint in set(rig.parents) - {-1}:
        found = skeleton.joint_names.index(f"j {joint}")
        np.testing.assert_allclose(pos[found], rig.pos_w[joint], atol=1e-4)
        np.testing.assert_allclose(rot[found], rig.rot_w[joint], atol=1e-5)


def test_a_file_that_is_cut_anywhere_is_refused_with_its_last_line(read):
    for length in range(len(TEXT) - len("0\n")):
        with pytest.raises(UserError, match=f"take.bvh: line {max(1, len(TEXT[:length].splitlines()))}: "):
            read(TEXT[:length])


@settings(seeded, max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(TEXT)),
            st.integers(0, 12),
            st.sampled_from(
                [
                    "",
                    "{",
                    "}",
                    "\n",
                    "-",
                    "nan",
                    "1e99",
                    "9" * 30,
                    "JOINT ",
                    "End ",
                    "\0",
                    "²",
                    "CHANNELS 0 ",
                    "_",
                ]
            ),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_damage_is_refused_in_one_line_or_read_as_finite_motion(read, edits):
    text = TEXT
    for place, length, word in edits:
        text = text[:place] + word + text[place + length :]
    try:
        assert np.isfinite(positions(read(text))).all()
    except UserError as error:
        assert "\n" not in str(error) and ": line " in str(error)


JOINT = "JOINT a\n{\nOFFSET 0 1 0\n"
POSES = {"poses": np.zeros((3, 156)), "trans": np.zeros((3, 3))}
REFUSED = {
    "line 20: frame 1 has 8 values, but the skeleton has 9": TEXT.replace("90 90 0 0", "90 90 0"),
    "line 19: frame 0 has 10 values": TEXT.replace("1 80 2 0", "1 1 80 2 0"),
    "line 20: 'NaN' is not a number": TEXT.replace("90 90", "90 NaN"),
    "line 21: the file ends after 3 of its 4 frames": TEXT.replace("Frames: 3", "Frames: 4"),
    "line 21: the header gives 2 frames, but more follow": TEXT.replace("Frames: 3", "Frames: 2"),
    "line 17: .* from 2 to 150,000 frames, not 999,999,999": TEXT.replace("Frames: 3", "Frames: 999999999"),
    "line 18: a clip may last 600 s.*--fps": TEXT.replace("Frames: 3", "Frames: 99999"),
    "line 18: the frame rate must be from 1 .*--fps": TEXT.replace(".03333", "0"),
    "line 9: expected 3 channels such as Zrotation, not 'Wrotation'": TEXT.replace("3 X", "3 W"),
    "line 16: a second skeleton": TEXT.replace("MOTION", "ROOT Other"),
    "line 1: expected HIERARCHY": "Kaydara FBX Binary",
    "line 302: .* nested 100 deep": "HIERARCHY\nROOT" + (JOINT * 10**5)[5:],
    "line 4001: a skeleton may have 1,000 joints": "HIERARCHY\nROOT" + JOINT[5:] + (JOINT + "}\n") * 10**5,
    "line 20001: there are far more lines": "\n" * 10**6,
    "line 1: a line may have 200,000 characters": "x" * 10**6,
    "no trans or transl": {"poses": POSES["poses"]},
    "poses has 3 frames, but trans has 2": POSES | {"trans": np.zeros((2, 3))},
    r"poses has shape \(3, 70\)": POSES | {"poses": np.zeros((3, 70))},
    r"frame 2\): poses is not finite": POSES | {"poses": np.zeros((3, 72)) + np.c_[[0, 0, np.inf]]},
    "looks like degrees": POSES | {"poses": np.full((3, 72), 40)},
    "it has 'qpos', but SMPL's parameters are": {"qpos": np.zeros((3, 36))},
    "trans is pickled": POSES | {"trans": np.array([{}])},
    "frame rate must be from 1": POSES | {"mocap_framerate": 0},
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_is_refused_with_its_place(read, message):
    with pytest.raises(UserError, match=message):
        read(REFUSED[message])


def test_size_is_limited_before_the_values_are_read(read, monkeypatch):
    monkeypatch.setattr(bvh, "MOST_POSES", 6)
    with pytest.raises(UserError, match="line 17: a clip of 3 joints may have from 2 to 2 frames"):
        read(TEXT)
    monkeypatch.setattr(clip, "MOST_BYTES", 100)
    with pytest.raises(UserError, match="larger than"):
        read(TEXT)


@pytest.mark.parametrize(
    ("name", "message"), [("a.FBX", "Blender"), ("a.pt", "weights_only"), ("a.c3d", "suffix")]
)
def test_another_format_gets_the_way_to_convert_it(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"Kaydara FBX Binary")
    with pytest.raises(UserError, match=message):
        footwork.retarget(tmp_path / name)


def smpl_forms():
    """Standing with z up, while the left arm sinks from the T-pose and the right knee bends."""
    amount, poses = np.linspace(0, 1, 12), np.zeros((12, 55, 3))
    poses[:, 0, 0], poses[:, 16, 2], poses[:, 5, 0], poses[:, 22:] = np.pi / 2, -amount, amount, 0.3
    trans, flat = np.zeros((12, 3)), poses.reshape(12, -1)
    matrices = Rotation.from_rotvec(poses.reshape(-1, 3)).as_matrix().reshape(12, 55, 3, 3)
    world = {"global_orient": flat[:, :3], "body_pose": flat[:, 3:66], "transl": trans}
    others = {"gender": "female", "betas": np.zeros(16), "markers": np.array([{}])}
    return {
        "amass smpl-h": {"poses": flat[:, :156], "trans": trans, "mocap_framerate": 30.0} | others,
        "amass smpl-x": {
            "poses": flat,
            "root_orient": flat[:, :3],
            "pose_body": flat[:, 3:66],
            "trans": trans,
            "mocap_frame_rate": 30,
        },
        "smpl": {"poses": poses[:, :24].astype(np.float32), "trans": trans},
        "gvhmr": world,
        "gvhmr, both frames": {
            f"smpl_params_{x}.{k}": v * (x == "global") for x in ("incam", "global") for k, v in world.items()
        },
        "matrices": {
            "global_orient": matrices[:, :1],
            "body_pose": matrices[:, 1:24],
            "transl": trans[:, None],
        },
    }


@pytest.mark.parametrize("form", smpl_forms())
def test_every_form_of_smpl_gives_the_same_motion(read, form):
    skeleton = read(smpl_forms()[form])
    assert (skeleton.fps, skeleton.fps_assumed) == (30, "amass" not in form)
    pos = dict(zip(skeleton.joint_names, positions(skeleton)[:, -1]))
    arm, shin = pos["left_wrist"] - pos["left_shoulder"], pos["right_ankle"] - pos["right_knee"]
    assert np.arctan2(-arm[2], arm[0]) == pytest.approx(1, abs=0.02)
    assert np.arctan2(shin[1], -shin[2]) == pytest.approx(1.1, abs=0.02)  # SMPL's shin leans back at rest


def test_smpl_is_retargeted_and_is_no_robots_clip(tmp_path):
    np.savez(path := tmp_path / "take.npz", **smpl_forms()["gvhmr"])
    with pytest.raises(UserError, match="footwork retarget"):
        read_motion(path)
    with pytest.raises(UserError, match="the file that is being read"):
        footwork.retarget(path, out=path)
    motion = footwork.retarget(path, out=tmp_path / "clip.npz").motion
    angles = dict(zip(motion.joint_names, motion.joint_pos[-1]))
    assert angles["right_knee_joint"] - angles["left_knee_joint"] == pytest.approx(1, abs=0.2)
    assert is_human(path) and not is_human(tmp_path / "clip.npz")
