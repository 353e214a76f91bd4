import io
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib import format as npy
from scipy.spatial.transform import Rotation

from footwork import robots
from footwork.errors import UserError
from footwork.formats.motion import read_motion, write_motion
from footwork.formats.motion import table as csv_table
from footwork.robots.reference import matched
from footwork.robots.review import review
from tests.motions.clips import G1, ISAAC_ORDER, holosoma, lines, mjlab, qpos, squat, table

CLIP = squat()
ROWS = lines(CLIP)
ROOT = ["x", "y", "z", "qx", "qy", "qz", "qw"]
HEADER = ",".join([*ROOT, *G1.joint_names])
SHUFFLE = np.random.default_rng(0).permutation(29)
BOX = np.tile([1.0, 2, 3, 0.6, 0, 0, 0.8], (CLIP.frames, 1))


@pytest.fixture
def read(tmp_path):
    def read_file(content, **options):
        path = tmp_path / ("clip.npz" if isinstance(content, dict) else "clip.csv")
        if isinstance(content, dict):
            np.savez_compressed(path, **content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else "\n".join(content).encode())
        return read_motion(path, **options)

    return read_file


def assert_is_the_clip(motion):
    assert motion.fps == 30
    np.testing.assert_allclose(qpos(matched(motion, G1)), qpos(CLIP), atol=1e-6)


def columns(names, values):
    return [",".join(names), *(",".join(map(repr, row)) for row in values.tolist())]


def saved_by_numpy(**options):
    text = io.BytesIO()
    np.savetxt(text, table(CLIP), **options)
    return text.getvalue()


RPY = ["root_roll", "root_pitch", "root_yaw"]
DEGREES = np.hstack([CLIP.root_pos_w, np.degrees(np.hstack([[[0, 0, 0.7]] * CLIP.frames, CLIP.joint_pos]))])
GMR = {"fps": 30, "root_pos": CLIP.root_pos_w, "root_rot": table(CLIP)[:, 3:7], "dof_pos": CLIP.joint_pos}
TEXT = "\n".join([HEADER, *ROWS])
CSV_FORMS = {
    "bare": ROWS,
    "header": [HEADER, *ROWS],
    "german excel": TEXT.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("utf-8-sig"),
    "excel's unicode text": TEXT.replace(",", "\t").encode("utf-16"),
    "quoted decimal commas": ['"' + row.replace(",", '","').replace(".", ",") + '"' for row in ROWS],
    "old mac": "\r".join(ROWS).encode(),
    "titles and blanks": ["Take 3,,,,,,,,", "", HEADER, *ROWS[:5], "", "# a remark", *ROWS[5:], ",,,"],
    "spaces": [row.replace(",", ", ") + "," for row in [HEADER, *ROWS]],
    "savetxt": saved_by_numpy(),
    "savetxt with a header": saved_by_numpy(delimiter=",", header=HEADER),
    "pandas": ["," + ",".join(map(str, range(36))), *(f"{i},{row}" for i, row in enumerate(ROWS))],
    "numbered joints": [",".join([*ROOT, *(f"dof_{i}" for i in range(29))]), *ROWS],
    "remarks": [HEADER + ",Comment", ROWS[0] + ",first", *ROWS[1:]],
    "reversed columns": columns(HEADER.split(",")[::-1], table(CLIP)[:, ::-1]),
    "named wxyz": columns(
        [*(f"root_pos_{a}" for a in "xyz"), *(f"root_rot_{a}" for a in "wxyz"), *G1.joint_names], qpos(CLIP)
    ),
    "other spellings": [",".join([*ROOT, *(f"robot/{n[:-6].title()} (rad)" for n in G1.joint_names)]), *ROWS],
    "euler angles": columns([*"xyz", *RPY, *G1.joint_names], DEGREES * np.r_[1, 1, 1, [np.pi / 180] * 32]),
    "named units": columns(
        ["x_mm", "y_mm", "z_mm", *(f"{name} (deg)" for name in (*RPY, *G1.joint_names))],
        DEGREES * np.r_[1000, 1000, 1000, [1] * 32],
    ),
    "rounded times": ["Time (s)," + HEADER, *(f"{i / 30:.3f},{row}" for i, row in enumerate(ROWS))],
}
NPZ_FORMS = {
    "mjlab": mjlab(CLIP),
    "isaac lab": mjlab(CLIP, ISAAC_ORDER, [0, *np.add(ISAAC_ORDER, 1)]),
    "mjlab with names": mjlab(CLIP, SHUFFLE) | {"joint_names": np.array(G1.joint_names, "S")[SHUFFLE]},
    "holosoma": holosoma(CLIP),
    "gmr": GMR,
    "holosoma permuted": holosoma(CLIP, SHUFFLE),
    "retargeted with a box": {"qpos": np.hstack([qpos(CLIP), BOX]), "fps": 30},
    "quaternion first": {
        "qpos": np.hstack([CLIP.root_quat_w, CLIP.root_pos_w, CLIP.joint_pos, np.roll(BOX, 4, 1)]),
        "fps": 1 / 30,
    },
}


@pytest.mark.parametrize("form", [*CSV_FORMS, *NPZ_FORMS])
def test_every_form_gives_the_same_clip(read, form):
    assert_is_the_clip(read((CSV_FORMS | NPZ_FORMS)[form]))


def test_the_frame_rate_is_the_callers_then_the_files_then_30(read):
    timed = ["time_ms," + HEADER, *(f"{8 * i},{row}" for i, row in enumerate(ROWS))]
    found = [read(ROWS), read(ROWS, fps=59.94), read(timed), read(timed, fps=60), read(mjlab(squat(50)))]
    assert [motion.fps for motion in found] == [30, 59.94, 125, 60, 50]
    assert [motion.fps_assumed for motion in found] == [True, False, False, False, False]


@pytest.mark.parametrize("suffix", ["npz", "csv"])
@pytest.mark.parametrize("names", [None, ('a "b", c', *G1.joint_names[1:])])
def test_what_is_written_is_read_back(tmp_path, suffix, names):
    write_motion(replace(CLIP, fps=29.97, joint_names=names), tmp_path / f"take.{suffix}")
    back = read_motion(tmp_path / f"take.{suffix}")
    assert (back.name, back.fps, back.joint_names) == ("take", pytest.approx(29.97), names)
    np.testing.assert_allclose(qpos(back), qpos(CLIP), atol=1e-15)


def test_bones_seed_is_in_centimetres_and_degrees_about_fixed_axes_at_120_fps(read):
    names = ["Frame", *(f"root_{x}{a}" for x in ("translate", "rotate") for a in "XYZ")]
    values = np.column_stack([np.arange(CLIP.frames), DEGREES * np.r_[100, 100, 100, [1] * 32]])
    values[:, 4:7] = 90, 0, 90
    motion = read(columns([*names, *(f"{name}_dof" for name in G1.joint_names)], values))
    assert (motion.fps, motion.fps_assumed) == (120, True)
    np.testing.assert_allclose(
        np.delete(qpos(matched(motion, G1)) - qpos(CLIP), [3, 4, 5, 6], 1), 0, atol=1e-9
    )
    # Rolling takes y to z, which the yaw then leaves there.
    turned = Rotation.from_quat(np.roll(motion.root_quat_w[0], -1)).apply(np.eye(3)[:2])
    np.testing.assert_allclose(turned, [[0, 1, 0], [0, 0, 1]], atol=1e-9)


def test_unnamed_joints_may_be_those_of_another_variant(read):
    small = robots.load("g1-23dof")
    fewer = replace(CLIP, joint_pos=matched(CLIP, small).joint_pos, joint_names=None)
    assert_is_the_clip(motion := read(lines(fewer)))
    assert "its 23 unnamed joints" in str(review(motion, G1))
    np.testing.assert_allclose(matched(read(ROWS), small).joint_pos, fewer.joint_pos)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_gmrs_pickle_is_read_only_when_asked_for(tmp_path, protocol):
    saved = GMR | {"fps": np.float64(30), "local_body_pos": None, "link_body_list": ["pelvis"]}
    (path := tmp_path / "a.pkl").write_bytes(pickle.dumps(saved, protocol))
    with pytest.raises(UserError, match="--unpickle"):
        read_motion(path)
    assert_is_the_clip(read_motion(path, unpickle=True))
    for data, message in ((path.read_bytes()[:900], "damaged"), (pickle.dumps([1]), "not GMR's")):
        path.write_bytes(data)
        with pytest.raises(UserError, match=message):
            read_motion(path, unpickle=True)


def spoiled(key, row, value, arrays):
    arrays[key] = arrays[key].copy()
    arrays[key][row, ..., -1] = value
    return arrays


def with_cell(row, column, text):
    cells = ROWS[row].split(",")
    cells[column] = text
    return [*ROWS[:row], ",".join(cells), *ROWS[row + 1 :]]


REFUSED = {
    "empty, without even a row 1": b"",
    "no row of 8 or more numbers": [HEADER],
    "at least 2 frames": ROWS[:1],
    "row 4 has 35 values, but row 1 has 36": [*ROWS[:3], ROWS[3].rpartition(",")[0]],
    "row 3 has 37 values, but the header has 36": [HEADER, ROWS[0], ROWS[1] + ",1"],
    "row 1 has only 3 values": ["0.1,0.2,0.7", *ROWS],
    r"row 8, column 11 \('left_knee_joint'\): 'nan' is not": [HEADER, "", *with_cell(5, 10, "nan")],
    "row 1, column 1: '#DIV/0!'": with_cell(0, 0, "#DIV/0!"),
    "row 3, column 2: the cell is empty": with_cell(2, 1, ""),
    "row 4: .* is 1e.300": [HEADER, *with_cell(2, 9, "1e300")],
    "row 6: the root's quaternion has length 3": with_cell(5, 3, "2.85"),
    "row 5: the time goes from 0.2 to 0.4": ["t," + HEADER, *(f"{t},{ROWS[0]}" for t in (0, 0.1, 0.2, 0.4))],
    "row 1 is longer than": b"1," * 10**6,
    "named twice": [HEADER.replace("right_knee", "left_knee"), *ROWS],
    r"row 8 \(frame 7\): right_wrist_yaw_joint is nan": spoiled("joint_pos", 7, np.nan, holosoma(CLIP)),
    r"row 3 \(frame 2\): root_pos_w.2. is inf": spoiled("body_pos_w", 2, np.inf, mjlab(CLIP)),
    "row 2: the root's Euler angles look like degrees": columns([*"xyz", *RPY, *G1.joint_names], DEGREES),
    "has no joint_pos, only 'angles'": {"angles": np.zeros((9, 72))},
    r"joint_pos has shape \(60, 29\)": mjlab(CLIP) | {"joint_pos": CLIP.joint_pos[1:]},
    "frame rate must be from 1 to 2000": mjlab(CLIP) | {"fps": 0},
    "row 150001 .* may have 150,000 frames": {"qpos": np.zeros((150_001, 8), np.int8)},
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_is_refused_in_one_line_with_its_row(read, message):
    with pytest.raises(UserError, match=message) as error:
        read(REFUSED[message])
    assert "\n" not in str(error.value) and "clip." in str(error.value)


def test_length_is_limited_in_seconds_and_in_frames(read, monkeypatch):
    assert read(ROWS[:1] * 601, fps=1).duration_s == 600
    with pytest.raises(UserError, match="row 602: a clip may last 600 s"):
        read(ROWS[:1] * 602, fps=1)
    monkeypatch.setattr(csv_table, "MOST_FRAMES", 40)
    with pytest.raises(UserError, match="row 41: a clip may have 40 frames"):
        read(ROWS)


def test_nothing_is_unpickled(read, tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    with pytest.raises(UserError, match="joint_names is pickled"):
        read(holosoma(CLIP) | {"joint_names": np.array([Touch()])})
    assert_is_the_clip(read(holosoma(CLIP) | {"unused": np.array([Touch()])}))
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(GMR | {"unused": Touch()}))
    with pytest.raises(UserError, match="only NumPy's arrays are read"):
        read_motion(tmp_path / "a.pkl", unpickle=True)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    ("compression", "message"),
    [(zipfile.ZIP_DEFLATED, "unpacks to more than 256 MB"), (zipfile.ZIP_BZIP2, "not compressed as NumPy")],
)
def test_an_array_is_refused_by_its_header_before_it_is_unpacked(tmp_path, compression, message):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", compression) as file, file.open("qpos.npy", "w") as array:
        npy.write_array_header_1_0(array, {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**7)})
    with pytest.raises(UserError, match=message):
        read_motion(tmp_path / "a.npz")


@pytest.mark.parametrize("suffix", ["npz", "csv"])
def test_random_damage_is_never_a_crash(tmp_path, suffix):
    path, rng, refused = tmp_path / f"a.{suffix}", np.random.default_rng(0), 0
    write_motion(squat(seconds=0.1), path)
    good = path.read_bytes()
    for _ in range(150):
        data = bytearray(good)
        for place in rng.integers(len(data), size=2):
            data[place] = rng.integers(256)
        path.write_bytes(data[: rng.integers(len(data))] if rng.random() < 0.2 else data)
        try:
            read_motion(path)
        except UserError:
            refused += 1
    assert refused > 50


def test_a_clip_prints_as_one_line():
    assert str(CLIP) == f"<Motion {CLIP.name!r}: {CLIP.frames} frames of 29 joints at {CLIP.fps:g} fps>"
