"""Markers in rendered pictures and on printed pages, against the poses and sizes that are known."""

import io
import json
import math
import re
from dataclasses import replace

import cv2
import mujoco
import numpy as np
import pytest

from footwork.cli import markers_command
from footwork.errors import UserError
from footwork.sim2real.emulator.plant import PlantSettings
from footwork.sim2real.emulator.so101 import cubes
from footwork.sim2real.runtime.vision import markers, printing
from footwork.sim2real.runtime.vision.cameras import as_trained
from footwork.sim2real.runtime.vision.rig import RigCamera
from footwork.tasks.manipulation import cubes as task
from footwork.workflows.inspecting import check_camera
from tests.arm_vision.scenes import TRAINED, camera, pinhole, plant_with

HD = (720, 960)
ASKEW = replace(
    TRAINED, pos=tuple(np.add(TRAINED.pos, 0.012)), up=(0, 0.08, 1), fovy_deg=TRAINED.fovy_deg + 8
)


def scattered(seed, lift_m=0.0):
    plant = plant_with("markers")
    plant.settings = PlantSettings(seed=seed)
    cubes.scatter(plant)
    plant.data.qpos[[8, 15, 22]] = task.HALF_SIDE_M + lift_m
    mujoco.mj_forward(plant.model, plant.data)
    return plant


def measured(mount, size=HD):
    with camera(plant_with("sheet"), mount, size) as lens:
        return check_camera(lens.shoot(), RigCamera(source="none"))


@pytest.mark.parametrize(("lift_m", "within_m"), [(0.0, 0.001), (0.025, 0.004)])
def test_objects_are_found_where_they_are_by_a_camera_that_the_sheet_located(lift_m, within_m):
    rigged, findings = measured(ASKEW)
    assert all(finding.passed for finding in findings)
    np.testing.assert_allclose(rigged.pose.pos, ASKEW.pos, atol=0.003)
    assert rigged.pose.fovy_deg == pytest.approx(ASKEW.fovy_deg, abs=0.3)
    seen = 0
    with camera(plant_with("markers"), ASKEW, HD) as lens:
        for seed in range(5):
            plant = scattered(seed, lift_m)
            for name, pose in markers.locate_objects(lens.shoot(), rigged.pose).items():
                body, seen = plant.data.body(name), seen + 1
                np.testing.assert_allclose(pose.pos, body.xpos, atol=within_m)
                assert abs(math.remainder(pose.yaw - math.atan2(body.xmat[3], body.xmat[0]), math.tau)) < 0.05
    assert seen >= 18


def test_a_picture_from_askew_is_redrawn_as_the_trained_camera_sees_the_table():
    plant, rigged = (
        plant_with("sheet"),
        RigCamera(source="none", pose=pinhole(ASKEW), trained=pinhole(TRAINED)),
    )
    with camera(plant, ASKEW, HD) as real, camera(plant, TRAINED, (360, 360)) as trained:
        image, wanted = real.shoot(), markers.detect(trained.shoot())
    redrawn = markers.detect(as_trained(image, rigged, 360, 360))
    cropped = markers.detect(as_trained(image, RigCamera(source="none"), 360, 360))
    assert len(common := wanted.keys() & redrawn.keys() & cropped.keys()) >= 9
    assert max(np.abs(redrawn[i] - wanted[i]).max() for i in common) < 1
    assert max(np.abs(cropped[i] - wanted[i]).max() for i in common) > 20


@pytest.mark.parametrize(
    ("mount", "size", "failure"),
    [
        (replace(ASKEW, pos=tuple(np.add(TRAINED.pos, (0, 0.06, 0)))), HD, "camera's place"),
        (replace(TRAINED, fovy_deg=TRAINED.fovy_deg - 10), HD, "view left out"),
        (TRAINED, (360, 480), "pixel on the table"),
    ],
)
def test_a_camera_unlike_the_trained_one_fails_its_check(mount, size, failure):
    assert [finding.name for finding in measured(mount, size)[1] if not finding.passed] == [failure]


def test_no_sheet_and_a_view_from_straight_above_are_refused():
    with pytest.raises(UserError, match="sees 0 of the sheet's 15"):
        check_camera(np.zeros((48, 64, 3), np.uint8), RigCamera(source="none"))
    with pytest.raises(UserError, match="straight down"):
        measured(replace(TRAINED, pos=(0.2, 0, 0.4), looks_at=(0.2, 0, 0), up=(1, 0, 0)), (480, 640))


def test_noise_holds_no_objects_and_a_marker_seen_twice_is_not_trusted():
    noise = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8).repeat(6, 0).repeat(6, 1)
    assert markers.locate_objects(noise, pinhole(TRAINED)) == {}
    one = np.pad(markers.DICTIONARY.generateImageMarker(1, 60), 20, constant_values=255)[..., None].repeat(
        3, 2
    )
    assert list(markers.detect(one)) == [1] and markers.detect(np.hstack([one, one])) == {}


def test_the_stickers_are_those_of_the_tasks_objects():
    model = plant_with("markers").model
    for name, sticker in markers.STICKERS.items():
        np.testing.assert_allclose(sticker.rgb, model.geom(name).rgba[:3], atol=1e-6)
        assert sticker.width_m == 2 * model.geom(name).size[0]


def on_paper_mm(page):
    page.savefig(file := io.BytesIO(), format="png", dpi=127)
    image = cv2.imdecode(np.frombuffer(file.getvalue(), np.uint8), cv2.IMREAD_COLOR)
    return {number: corners * (0.2, -0.2) for number, corners in markers.detect(image).items()}


def test_the_pages_are_true_to_size_and_never_overwrite(tmp_path, capsys):
    sheet, stickers = on_paper_mm(printing.sheet_page()), on_paper_mm(printing.sticker_page())
    shifts = np.concatenate([sheet[marker.number] - 1000 * marker.corners for marker in markers.SHEET])
    assert np.ptp(shifts, axis=0).max() < 0.4
    np.testing.assert_allclose(
        [np.ptp(stickers[i], axis=0).mean() for i in range(4)], [18.75] * 3 + [24], atol=0.3
    )
    markers_command.run(args := ["--out", str(tmp_path / "pages.pdf"), "--json"])
    assert json.loads(capsys.readouterr().out) == {"path": args[1]}
    boxes = re.findall(rb"MediaBox \[ 0 0 (\S+) (\S+) \]", (tmp_path / "pages.pdf").read_bytes())
    np.testing.assert_allclose(np.array(boxes, float) / 72 * 25.4, [[210, 279.4]] * 2, atol=0.01)
    with pytest.raises(UserError, match="exists already"):
        markers_command.run(args)
