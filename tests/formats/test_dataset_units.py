import numpy as np
import pytest

from footwork.errors import UserError
from footwork.formats.dataset.units import Arm, check_units, from_lerobot, joint_order, to_lerobot
from tests.formats.arms import ARM, JOINTS, LIMITS, in_degrees, random_view


def test_degrees_with_the_gripper_from_0_to_100():
    joint_rad = np.array([np.pi / 2, -np.pi / 4, 0, 0, np.pi / 6, 0.75])
    np.testing.assert_allclose(to_lerobot(joint_rad, ARM), [90, -45, 0, 0, 30, 50], atol=1e-5)


def test_range_spans_each_joints_own_limits():
    np.testing.assert_allclose(to_lerobot(LIMITS.T, ARM, "range"), [[-100] * 5 + [0], [100] * 6], atol=1e-4)


def test_radians_leave_even_the_gripper_alone():
    joint_rad = random_view(3).joint_pos
    np.testing.assert_array_equal(to_lerobot(joint_rad, ARM, "radians"), joint_rad)


@pytest.mark.parametrize("units", ["degrees", "range", "radians"])
def test_conversions_undo_each_other_beyond_the_limits_too(units):
    joint_rad = np.random.default_rng(0).uniform(-4, 4, (5, 7, 6))
    np.testing.assert_allclose(
        from_lerobot(to_lerobot(joint_rad, ARM, units), ARM, units), joint_rad, atol=1e-6
    )


def test_wrong_units_are_noticed():
    joint_rad = random_view(20).joint_pos
    assert check_units(in_degrees(joint_rad), ARM, "degrees", "it") is None
    assert check_units(joint_rad, ARM, "radians", "it") is None
    assert "looks like radians" in check_units(joint_rad, ARM, "degrees", "it")
    assert "wrist_flex at 190" in check_units(np.array([[0, 0, 0, 190, 0, 0]]), ARM, "degrees", "it")
    with pytest.raises(UserError, match="far past its limits in the units 'radians'"):
        check_units(in_degrees(joint_rad), ARM, "radians", "it")


def test_joints_are_found_by_name():
    assert joint_order(["x.vel", *(f"{joint}.pos" for joint in JOINTS[::-1])], ARM, "it") == [
        6,
        5,
        4,
        3,
        2,
        1,
    ]
    with pytest.raises(UserError, match="'gripper' once"):
        joint_order(list(JOINTS[:5]), ARM, "it")


def test_arms_and_units_that_make_no_sense_are_refused():
    with pytest.raises(UserError, match="lower limit"):
        Arm("arm", JOINTS, LIMITS[:, ::-1])
    with pytest.raises(UserError, match="did you mean 'degrees'"):
        to_lerobot(np.zeros(6), ARM, "degree")
    with pytest.raises(UserError, match="no limits"):
        to_lerobot(np.zeros(1), Arm("wheel", ("axle",), np.array([[-np.inf, np.inf]])), "range")


def test_the_old_joint_convention_is_refused_by_its_names_or_its_angles():
    with pytest.raises(UserError, match=r"main_shoulder_pan.*shoulder is mirrored"):
        joint_order([f"main_{joint}" for joint in JOINTS], ARM, "it")
    for lift, elbow in ((188, 20), (121, 112)):
        with pytest.raises(UserError, match=f"shoulder_lift at {lift}.*before June 2025"):
            check_units(np.array([[0, lift, elbow, 0, 0, 0]]), ARM, "degrees", "it")
    assert check_units(np.array([[0, 106, 98, 0, 0, 0], [0, -106, 98, 0, 0, 0]]), ARM, None, "it") is None
