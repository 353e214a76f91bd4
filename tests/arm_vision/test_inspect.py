"""The test plays the person who moves the arm by hand."""

import io
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.optimize import least_squares

from footwork.cli import inspect_command
from footwork.errors import UserError
from footwork.sim2real.drivers.feetech import registers as reg
from footwork.sim2real.drivers.feetech.driver import ArmSettings
from footwork.sim2real.runtime.vision import markers, rig
from footwork.workflows.inspecting import fingertip, inspect
from tests.arm_vision.scenes import TRAINED
from tests.feetech.arms import arm_emulation, playing, so101

CLOSED, OPEN = so101().joint_limits[-1]


def pose_for(words):
    if "cross" in words:
        cross = (*markers.CROSSES[words[-1]], 0)
        found = least_squares(lambda q: fingertip([*q, 0, CLOSED]) - cross, [0, 0, 0.3, 1.2])
        return [*found.x, 0, CLOSED]
    return [1.7 * ("aside" in words), 0, 0, 0, 0, OPEN if "open" in words else CLOSED]


def failures(wire, error_rad=0.0, gripper=None, **settings):
    """The servos read `error_rad` more than the truth."""

    def by_hand(words):
        wire.plant.data.qpos[:] = np.add(pose_for(words), error_rad)
        wire.arm.measure()

    contents = json.loads(wire.file.read_text())
    wire.file.write_text(json.dumps(contents | {"gripper": contents["gripper"] | (gripper or {})}))
    found = inspect(ArmSettings(port="/dev/pts/999", calibration=wire.file, **settings), None, by_hand)
    assert len(found) == 10 and wire.writes == []
    return {finding.name: finding.remedy for finding in found if not finding.passed}


def test_the_fingertip_is_where_the_makers_drawing_has_it():
    # Its gripper frame is on the fixed finger's inner face, 6 mm short of the end.
    np.testing.assert_allclose(fingertip(np.zeros(6)), [0.39136 + 0.0063, 0, 0.22647], atol=0.0005)


def test_a_wrong_zero_is_found_and_its_correction_passes(wire):
    error_rad = np.radians([0, 0, 8, 0, 0, 0])
    assert failures(wire) == {}
    assert list(failures(wire, error_rad)) == ["elbow_flex zero", *(f"fingertip on {x}" for x in "ABC")]
    assert failures(wire, error_rad, zero_deg=(0, 0, 8, 0, 0)) == {}


def test_a_gripper_that_runs_the_other_way_is_found(wire):
    assert (
        list(failures(wire, gripper={"drive_mode": 1}).values()) == ["set its drive_mode the other way"] * 2
    )


def test_an_arm_with_its_torque_on_is_not_to_be_moved_by_hand(wire):
    wire.servos["elbow_flex"][reg.TORQUE_ENABLE] = 1
    with pytest.raises(UserError, match="torque is on"):
        failures(wire)


def test_the_command_writes_the_cameras_pose_only_when_all_is_well(tmp_path, monkeypatch, capsys):
    emulation, out = arm_emulation(scene="sheet"), tmp_path / "measured.json"
    flags = emulation.server.deploy_flags
    monkeypatch.setattr("sys.stdin", io.StringIO("\n" * 9))
    with playing(emulation):
        arm = ["--port", flags["port"], "--calibration", flags["calibration"]]
        files = ["--rig", flags["rig"], "--out", str(out), "--picture", f"{tmp_path}/a.png"]
        assert inspect_command.run([*arm, *files]) == 1  # nobody moves the arm
        assert "FAIL shoulder_lift zero" in capsys.readouterr().out and not out.exists()
        assert cv2.imread(f"{tmp_path}/a.png").shape == (512, 512, 3)
        inspect_command.run(args := ["--rig", flags["rig"], "--out", str(out), "--json"])
        with pytest.raises(UserError, match="exists already"):
            inspect_command.run(args)
        with pytest.raises(UserError, match="no one to press Enter"):
            inspect_command.run(args[:2])
    assert json.loads(capsys.readouterr().out)["passed"]
    np.testing.assert_allclose(rig.read(Path(out)).camera("scene").pose.pos, TRAINED.pos, atol=0.003)
