import json
import sys
from dataclasses import replace

import numpy as np
import pytest

import footwork
from footwork.cli import main
from footwork.formats.recording import Recording
from tests.motions.clips import lines, squat, with_joint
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
        (["absent.npz"], "no such file"),
        (["go2-walk", "--fps", "30"], "--fps is for a motion clip"),
    ],
)
def test_mistakes_get_one_line(capfd, args, message):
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
