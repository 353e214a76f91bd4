"""Slips in files that people edit. Each must be named, since a default in its place would go unseen."""

import numpy as np
import pytest

from footwork import UserError
from footwork.sim2real.drivers.feetech import calibration
from footwork.sim2real.runtime.vision import rig
from footwork.workflows.training.resolving import resolve
from tests.importing.files import arm, imported, refusal, write


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("<limit", "<Limit", "line 4: <joint> has the unknown tag <Limit>; did you mean <limit>"),
        ("<origin", "<orign", "did you mean <origin>"),
        ("<axis xyz", "<axis xzy", "'xzy'; did you mean 'xyz'"),
        ("effort=", "Effort=", "did you mean 'effort'"),
        ('value="2"', 'value="2_0"', "'2_0'; write a number"),
        ('<origin xyz="0 0 0.1"', '<origin rpy="0 0 0" quat_xyzw="0 0 0 1"', "either rpy or"),
    ],
)
def test_urdf(right, wrong, words):
    assert words in refusal(arm().replace(right, wrong))


def test_other_programs_tags_in_a_urdf_pass_and_a_quaternion_turns():
    text = arm("<collision_checking/>", more=["<gazebo><Limit/></gazebo>"])
    text = text.replace('<origin xyz="0 0 0.1"', '<origin quat_xyzw="0 0 0.6 0.8" xyz="0 0 0.1"')
    model = imported(text.replace("<limit", '<limit acceleration="3"'))[1].model
    np.testing.assert_allclose(model.body("hand").quat, [0.8, 0, 0, 0.6], atol=1e-6)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('Task = "go2-walk"', "unknown setting Task in .*did you mean 'task'"),
        ('task = "go2-walk"\nSEED = 1', "did you mean 'seed'"),
        ('task = "go2-walk"\nalgo = "SAC"', "did you mean 'sac'"),
        ('task = "go2-walk"\nlearner.gamma = 0,9', "line 2.*in 'learner.gamma = 0,9'.*0.5"),
        ('task =\xa0"go2-walk"', r"task =\\xa0"),
        ('task = "go2-walk"\nlearner.network.widths = [true, 8]', "a number, not true"),
        ('{"task": "go2-walk", "env.history": 2, "env": {"history": 3}}', "sets env.history twice"),
    ],
)
def test_settings(text, words):
    with pytest.raises(UserError, match=words):
        resolve({}, file=write("settings", text))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[Cameras.scene]\nsource = 0", "did you mean 'cameras'"),
        ("[cameras.scene]\nsource = 0\nzom = 2", "scene: unknown key 'zom'; did you mean 'zoom'"),
        ("[cameras.scene]\nsource = 0\npose.look_at = [0, 0, 0]", "pose: .*did you mean 'looks_at'"),
    ],
)
def test_rig(text, words):
    with pytest.raises(UserError, match=words):
        rig.read(write("rig.toml", text))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Shoulder_Pan.id = 1", "did you mean 'shoulder_pan'"),
        ("".join(f"{joint}.drivemode = 1\n" for joint in calibration.JOINTS), "did you mean 'drive_mode'"),
    ],
    ids=["joint", "key"],
)
def test_calibration(text, words):
    with pytest.raises(UserError, match=words):
        calibration.read(write("arm", text))
