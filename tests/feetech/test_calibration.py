import json
import math
from pathlib import Path

import numpy as np
import pytest

from footwork.errors import UserError
from footwork.sim2real.drivers.feetech import calibration
from tests.feetech.arms import so101

RANGES = [(700, 3400), (800, 3200), (900, 3100), (880, 3220), (0, 4095), (2040, 3480)]


def contents(**changes):
    return {
        joint: {"id": i + 1, "drive_mode": 0, "homing_offset": -900, "range_min": low, "range_max": high}
        | changes.get(joint, {})
        for i, (joint, (low, high)) in enumerate(zip(calibration.JOINTS, RANGES))
    }


@pytest.fixture
def read(tmp_path):
    def read(values, *args, encoding="utf-8"):
        (tmp_path / "arm.json").write_text(json.dumps(values, indent=4), encoding, newline="\r\n")
        return calibration.read(tmp_path / "arm.json", *args)

    return read


def test_the_limits_are_the_models():
    assert list(calibration.JOINTS) == so101().joint_names
    np.testing.assert_allclose(list(calibration.JOINT_LIMITS.values()), so101().joint_limits, atol=1e-5)


def test_zero_is_mid_range_and_the_homing_offset_is_left_to_the_servo(read):
    arm = read(contents())
    radians = arm.to_radians(np.array([2050, 2000 + 1024, 2000 - 512, 2050, 2047.5, 2040]))
    np.testing.assert_allclose(radians, [0, math.pi / 2, -math.pi / 4, 0, 0, -0.17453], atol=1e-9)


@pytest.mark.parametrize(("drive_mode", "ends"), [(0, [2040, 3480]), (1, [3480, 2040])])
def test_the_gripper_has_its_true_angle_from_closed_unless_it_is_stretched(read, drive_mode, ends):
    values = contents(gripper={"drive_mode": drive_mode})
    angles = [read(values).to_radians(np.full(6, ticks))[-1] for ticks in ends]
    np.testing.assert_allclose(np.degrees(angles), [-10, -10 + 1440 * 360 / 4096], atol=1e-3)
    stretched = read(values, (), True)
    assert [stretched.to_ticks(np.full(6, x))[-1] for x in so101().joint_limits[-1]] == ends


@pytest.mark.parametrize(
    ("joint", "low", "high"),
    [
        ("shoulder_lift", 1900, 4095),
        ("shoulder_pan", 0, 2600),
        ("elbow_flex", 1890, 4091),
        ("wrist_roll", 400, 4095),
        ("gripper", 0, 1400),
    ],
)
def test_a_range_that_was_cut_at_the_encoders_end_is_refused(read, joint, low, high):
    with pytest.raises(UserError, match=f"{joint} the range {low} to {high}, which was cut"):
        read(contents(**{joint: {"range_min": low, "range_max": high}}))


def test_a_short_pan_and_an_so100_are_accepted_with_a_warning(read):
    arm = read(contents(shoulder_pan={"range_min": 920, "range_max": 3173}, wrist_roll={"range_min": 30}))
    so100, pan = calibration.doubts(Path("robots/so100_follower/a.json"), arm)
    assert "SO-100" in so100 and "shoulder_pan turns 22 degrees less" in pan
    assert not list(calibration.doubts(Path("robots/so101_follower/a.json"), read(contents())))
    with pytest.raises(UserError, match="so101_follower"):
        calibration.read(Path("none.json"))


def test_radians_come_back_within_half_a_tick_and_goals_stay_in_range(read):
    arm = read(contents())
    for radians in np.random.default_rng(0).uniform(*so101().joint_limits.T * 0.99, (200, 6)):
        np.testing.assert_allclose(arm.to_radians(arm.to_ticks(radians)), radians, atol=math.pi / 4096)
    assert np.column_stack([arm.to_ticks(np.full(6, x)) for x in (-1e30, 1e30)]).tolist() == [
        *map(list, RANGES)
    ]


def test_a_corrected_zero_reads_zero(read):
    ticks = read(contents()).to_ticks(np.radians([0, 7, -3, 0, 0, 20]))
    np.testing.assert_allclose(
        np.degrees(read(contents(), (0, 7, -3, 0, 0)).to_radians(ticks)), [0] * 5 + [20], atol=0.05
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_in_another_order_reads_the_same(read, encoding):
    assert read(dict(reversed(contents().items())), encoding=encoding).servos == read(contents()).servos


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"homing_offset": [0] * 6, "motor_names": []}, "has no 'shoulder_pan'"),
        (contents() | {"elbow_yaw": {}}, "has 'elbow_yaw'"),
        (contents() | {"gripper": 3}, "malformed .gripper"),
        (contents(elbow_flex={"id": 2}), "the same id"),
        (contents(elbow_flex={"range_max": 900}), "elbow_flex: range_min must be below"),
        (contents(elbow_flex={"range_max": 5000}), "elbow_flex: range_max"),
        (contents(elbow_flex={"range_max": 3100.5}), "elbow_flex: range_max"),
        (contents(elbow_flex={"drive_mode": 1}), "direction is in doubt"),
        (contents(shoulder_pan={"range_max": 2500}), "shoulder_pan a range of 158 degrees"),
        (contents(shoulder_lift={"range_min": 0, "range_max": 4095}), "shoulder_lift a range of 360 degrees"),
    ],
)
def test_a_file_that_would_move_the_arm_wrongly_is_refused(read, values, words):
    with pytest.raises(UserError, match=words):
        read(values)
