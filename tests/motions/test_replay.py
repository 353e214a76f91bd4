import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import footwork
from footwork.cli import main
from footwork.formats.recording import Recording
from footwork.tasks.tracking.clips import read_clips
from tests.motions.clips import G1, lines, squat, table, with_joint
from tests.motions.rigs import PARTS, human
from tests.replay.test_show import drawn

# Rerun drops what it cannot log with only a warning.
pytestmark = pytest.mark.filterwarnings("error")

FAULTY = with_joint(squat(50), "left_wrist_roll", 0.8, slice(50, None))


@pytest.fixture(autouse=True)
def headless_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Take 1.CSV").write_text("\n".join(lines(FAULTY)))


def test_the_report_needs_no_display(capfd):
    assert main(["replay", "Take 1.CSV"]) == 0
    said = capfd.readouterr().out
    assert "left_wrist_roll_joint jumps 0.80 rad" in said and "30 a second is assumed" in said


def test_json_and_a_recording_hold_the_review(capfd, tmp_path):
    assert main(["replay", "Take 1.CSV", "--fps", "50", "--json", "--record", "a.rollout"]) == 0
    said = json.loads(capfd.readouterr().out)
    assert (said["usable"], said["seconds"], said["frames"]) == (True, 2, 101)
    assert [(x["kind"], x["spans_s"]) for x in said["findings"]] == [("jump", [[1, 1.02]])]
    assert Recording.load(tmp_path / "a.rollout").review == footwork.review_motion("Take 1.CSV", fps=50)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["Take 1.CSV", "--seconds", "2"], "leave out --seconds"),
        (["Take 1.CSV", "--env.history", "2"], "a clip has no settings"),
        (["Take 1.CSV", "--robot", "go2"], "29 unnamed joints"),
        (["take.bvh"], "footwork retarget take.bvh --robot g1 --out"),
        (["Take 1.CSV", "--save-clip", "Take 1.CSV"], "the file that is being read"),
        (["go2-walk", "--unpickle"], "are for a motion clip"),
        (["go2-walk", "--save-clip", "a.csv", "--save", "a.rrd"], "leave out --save"),
        (["g1-track", "--save-clip", "a.csv", "--seconds", "2"], "leave out --seconds"),
        (["absent.npz"], "no such file"),
        (["go2-walk", "--fps", "30"], "--fps is for a motion clip"),
    ],
)
def test_mistakes_get_one_line(capfd, tmp_path, args, message):
    (tmp_path / "take.bvh").write_text("HIERARCHY")
    assert main(["replay", *args]) == 2
    assert message in capfd.readouterr().err


def test_findings_are_on_the_timeline_and_on_the_robot(tmp_path):
    recording = footwork.record_motion(FAULTY)
    found = drawn(recording, tmp_path)
    lane = found["/findings/jump"]
    assert [time.total_seconds() for time in lane["time"]] == [0, 1, 1.1]
    assert lane["state"] == [[" "], ["left_wrist_roll"], [" "]]
    marks = found["/world/findings/00_jump"]["centers"]
    wrist_w = recording.body_pos_w[50, recording.body_names.index("left_wrist_roll_link")]
    assert marks[49] == [] and np.array_equal(marks[50], [wrist_w])


def test_a_ghost_is_saved_and_drawn_translucent_at_its_own_poses(tmp_path):
    alone = replace(footwork.record_motion(squat(seconds=0.2)), review=None)
    replace(alone, ghost_pos_w=alone.body_pos_w + 1, ghost_quat_w=alone.body_quat_w).save(
        tmp_path / "a.rollout"
    )
    found = drawn(Recording.load(tmp_path / "a.rollout"), tmp_path)
    np.testing.assert_array_equal(
        np.squeeze(found["/world/ghost/01_pelvis"]["translation"]), alone.body_pos_w[:, 1] + 1
    )
    alphas = [found[f"/world/{who}/01_pelvis/ellipsoid"]["colors"][0][0] & 255 for who in ("ghost", "bodies")]
    assert 0 < alphas[0] < 128 and alphas[1] == 255
    with pytest.raises(footwork.UserError, match="ghost_quat_w"):
        replace(alone, ghost_pos_w=alone.body_pos_w)


def test_a_pickle_is_converted_with_unpickle(tmp_path):
    arrays = {"root_pos": FAULTY.root_pos_w, "root_rot": table(FAULTY)[:, 3:7], "dof_pos": FAULTY.joint_pos}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(arrays | {"fps": 50}))
    assert main(["replay", "a.pkl", "--save-clip", "a.npz"]) == 2
    assert main(["replay", "a.pkl", "--unpickle", "--save-clip", "a.npz"]) == 0
    np.testing.assert_allclose(table(footwork.read_motion("a.npz")), table(FAULTY))


@pytest.fixture
def take(tmp_path):
    rig = human()
    short = replace(rig, pos_w=[x[:10] for x in rig.pos_w], rot_w=[x[:10] for x in rig.rot_w])
    (tmp_path / "take.bvh").write_bytes(short.bvh(np.eye(3), orders=["XYZ"]))
    return "take.bvh"


@pytest.mark.parametrize("out", ["a.npz", "a.csv"])
def test_a_retargeted_clip_is_drawn_beside_its_human(capfd, tmp_path, take, out):
    assert main(["retarget", take, "--out", out, "--bones", "left_knee=LeftLeg", "--json"]) == 0
    said = json.loads(capfd.readouterr().out)
    assert (
        said["usable"]
        and said["out"] == out
        and {"subject": "up", "text": "z", "flag": "--up"} in said["guesses"]
    )
    assert main(["replay", out, "--record", "a.rollout", *["--human", take] * (out == "a.csv")]) == 0
    recording = Recording.load(tmp_path / "a.rollout")
    bones = [
        shape for shape in recording.scene.shapes if recording.body_names[shape.body].startswith("human")
    ]
    thigh = max(bones, key=lambda shape: shape.size[1])
    scale = 2 * thigh.size[1] / 0.43
    assert 0.6 < scale < 0.8 and recording.body_pos_w[0, [x.body for x in bones], 1].min() > 0.5
    middle = (PARTS["left_thigh"][0][0, 2] + PARTS["left_shin"][0][0, 2]) / 2
    assert recording.body_pos_w[0, thigh.body, 2] == pytest.approx(scale * middle, abs=0.02)


def test_training_retargets_human_motion_by_itself_and_once(take, caplog):
    caplog.set_level("INFO")
    (clip,) = read_clips(G1, [take])
    assert read_clips(G1, [take]) == (clip,) and caplog.text.count("Retargeted") == 1
    assert clip.rows[clip.first, 7:] == pytest.approx(footwork.retarget(take).motion.joint_pos[0], abs=1e-5)


@pytest.mark.slow
def test_only_retargeting_imports_mink_and_it_needs_no_torch(take):
    for line, absent in (
        ("'replay', 'Take 1.CSV'", "mink"),
        (f"'retarget', '{take}', '--out', 'a.csv'", "torch"),
    ):
        code = f"import sys, footwork.cli as cli; sys.exit(cli.main([{line}]) or '{absent}' in sys.modules)"
        subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_a_policys_rollout_is_saved_as_its_repaired_clip():
    assert main(["replay", "g1-track", "--save-clip", "a.npz"]) == 0
    motion, (clip,) = footwork.read_motion("a.npz"), read_clips(G1, [])
    rows = clip.rows[clip.first : clip.last + 1]
    assert (motion.fps, motion.frames) == (50, len(rows))
    assert 0.002 < np.abs(motion.joint_pos - rows[:, 7:]).mean() < 0.06
    assert motion.root_pos_w[:, 2] == pytest.approx(rows[:, 2], abs=0.04)


@pytest.mark.slow
def test_a_rollout_that_falls_is_no_clip():
    with pytest.raises(footwork.UserError, match="fell"):
        footwork.perform("g1-track", env={"lost_m": 0.005})
