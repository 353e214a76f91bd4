"""The visual conditions of `check`, on a base whose limits are known."""

from dataclasses import replace

import numpy as np
import pytest

from footwork import UserError
from footwork.formats.policy_file import PolicyFile, Training
from footwork.formats.vla.base import BaseFile, Plan
from footwork.sim2real.check.report import table
from footwork.sim2real.check.visual import trained_visual_ranges, visual_axes
from footwork.sim2real.export.robot import describe
from footwork.tasks import registry
from footwork.tasks.residual import ResidualSettings, with_base
from footwork.tasks.scenario import EpisodeRules
from footwork.tasks.vision.cameras import Appearance, Visuals
from footwork.tasks.vision.looks.settings import VisualSettings
from footwork.workflows.checking import check
from tests.bases.files import base_file, pixel_file
from tests.feetech.arms import so101, toy

PICK = registry.make("so101-pick")
PANS_LEFT = replace(
    PICK,
    episode_s=0.1,
    success=lambda world: world.memory.target[:, 0] > 0,
    scenario=lambda _: EpisodeRules(per_trial=4),
)


class LightMeter:
    """Pans to the left only if its image is from 0.6 to 1.3 times as bright as the first that it saw."""

    name, step_s = "meter", 0.1

    def __init__(self, camera="scene"):
        self.cameras, self.views = {camera: (24, 24)}, []

    def __call__(self, view):
        self.views.append(view)
        first, now = (np.median(*x.images.values()) for x in (self.views[0], view))
        chunk = np.tile(so101().default_joint_pos, (len(view.joint_pos), 8, 1))
        chunk[..., 0] = 0.3 if 0.6 <= now / first <= 1.3 else -0.3
        return Plan(chunk)

    def close(self):
        pass


def test_the_margin_brackets_the_true_limits(tmp_path):
    plot = tmp_path / "check.svg"
    result = check(LightMeter(), task=PANS_LEFT, trials=1, conditions=["exposure", "delay"], plot=plot)
    exposure = result.margins["exposure"]
    assert 0.45 <= exposure.below.value <= 0.6 <= exposure.survived[0] <= 0.7
    assert 1.15 <= exposure.survived[1] <= 1.3 <= exposure.above.value <= 1.45
    assert [(x.is_visual, x.trained) for x in result.margins.values()] == [(False, None), (True, None)]
    assert "exposure, x nominal" in table(result) and "exposure, x nominal" in plot.read_text()


@pytest.mark.slow
def test_each_condition_changes_the_images_and_nothing_else(tmp_path):
    meter, always = LightMeter(), replace(PANS_LEFT, success=lambda world: world.joint_pos[:, 0] < 9)
    result = check(meter, task=always, trials=1, levels=1, conditions=["visual"], plot=tmp_path / "check.png")
    runs = 1 + sum(len(x.points) - 1 for x in result.margins.values())
    nominal, *others = views = meter.views[:: -len(meter.views) // runs][::-1]  # the last of each run
    assert len({view.images["scene"].tobytes() for view in views}) == runs > 20
    for view in others:
        np.testing.assert_array_equal(view.joint_pos, nominal.joint_pos)
        assert view.instructions == nominal.instructions


def test_a_policy_that_takes_images_itself_is_searched_too(tmp_path):
    task = replace(PANS_LEFT, success=lambda world: world.memory.target[:, 0] > 0.01)  # a tenth of full red
    policy = pixel_file(tmp_path / "policy.onnx")
    margin = check(policy, task=task, trials=1, levels=1, conditions=["exposure"]).margins["exposure"]
    assert margin.below and margin.above is None


def test_only_the_cameras_that_a_policy_sees_by_are_searched(tmp_path):
    on_wrist = with_base(PICK, LightMeter("wrist"), ResidualSettings())
    by_wrist, by_scene = (
        visual_axes(toy(), on_wrist),
        visual_axes(PolicyFile(pixel_file(tmp_path / "p.onnx")), PICK),
    )
    assert by_scene.keys() - by_wrist.keys() == {"fixed_camera_shift", "fixed_camera_turn"}
    assert not visual_axes(toy(), PICK)
    with pytest.raises(UserError, match="physical"):
        check("so101-reach", conditions=["blur"])


@pytest.mark.parametrize(
    ("randomizer", "expected"),
    [
        (Appearance(2, 0.004, np.radians(2), 0.1, 0.05), {"camera_shift": (0, 4), "camera_turn": (0, 2)}),
        (
            Visuals(
                VisualSettings().only(
                    exposure=(0.8, 1.1), brightness=(0.5, 2), shadows=0.5, distractors=(1, 3)
                )
            ),
            {"exposure": (0.4, 2.2), "distractors": (1, 3), "shadows": (0, 1)},
        ),
    ],
    ids=["released", "wide"],
)
def test_the_trained_ranges_are_the_bases_own(tmp_path, randomizer, expected):
    training = describe(replace(PICK, randomizers={"looks": randomizer}), Training(), []).training
    base = BaseFile(base_file(tmp_path / "base.onnx", training=training.model_dump(mode="json")))
    assert trained_visual_ranges(toy(), with_base(PICK, base, ResidualSettings())) == expected
