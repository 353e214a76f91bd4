import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from footwork.errors import UserError
from footwork.formats.dataset.units import Arm
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile
from footwork.policies.bases import BaseSettings, base_of, open_base
from footwork.policies.bases.opening import SHIPPED_BASE
from footwork.policies.bases.settings import match_cameras
from tests.formats.arms import ARM

ON_A_ROBOT = """
import sys
sys.modules.update(torch=None, mujoco=None, lerobot=None)
import footwork.formats.base_file
from footwork.formats.dataset import Dataset, write_dataset
from footwork.policies.bases import BaseSettings, base_of, open_base
from footwork.policies.bases.opening import SHIPPED_BASE
from footwork.formats.lerobot_units import Arm
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile
from tests.bases.servers import answering, hold_still, serving
from tests.formats.arms import ARM, demonstrations, random_view

with serving(answering(hold_still)) as address:
    base = open_base(address, ARM, BaseSettings())
    print(base(random_view(2)).action_chunk.shape)
    base.close()
write_dataset(sys.argv[1], demonstrations([3]), fps=10, arm=ARM)
print(len(list(Dataset(sys.argv[1], ARM).episodes())))
"""


def test_remote_bases_and_datasets_need_no_torch_or_mujoco(tmp_path):
    command = [sys.executable, "-c", ON_A_ROBOT, tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600)
    assert done.stdout.splitlines() == ["(2, 4, 6)", "1"], done.stderr


@pytest.mark.parametrize("source", ["run", "run/base.onnx", "shipped"])
def test_an_exported_base_is_opened_as_a_file(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()
    Path("run/base.onnx").write_bytes(SHIPPED_BASE.read_bytes())
    residual = PolicyFile(find_policy("so101-pick"))
    assert base_of(residual, source).sha256 == residual.info.base.sha256


def test_a_base_for_other_joints_is_refused():
    other = Arm("other", ARM.joint_names[::-1], ARM.joint_limits)
    with pytest.raises(UserError, match="joints are not those of other"):
        open_base("shipped", other, BaseSettings())


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "there is no base"),
        ("typo", "there is no base 'typo'; give an exported base"),
        ("runs/typo", "there is no base 'runs/typo'"),
        ("runs", "holds neither base.onnx nor LeRobot's config.json"),
        ("missing.onnx", "missing.onnx"),
        ("tcp://", "begins with ws://"),
        ("policy", r"pip install \".\[lerobot\]\""),
    ],
)
def test_a_source_that_cannot_be_opened_says_why(tmp_path, monkeypatch, source, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "lerobot", None)
    Path("runs").mkdir()
    Path("policy/pretrained_model").mkdir(parents=True)
    Path("policy/pretrained_model/config.json").touch()
    with pytest.raises(UserError, match=cause):
        open_base(source, ARM, BaseSettings())


@pytest.mark.parametrize("cameras", [("top",), ("scene=",), ("=top",), ("scene=top", "wrist=top")])
def test_cameras_must_be_pairs(cameras):
    with pytest.raises(ValidationError, match="cameras"):
        BaseSettings(cameras=cameras)


def matched(names, *pairs):
    images = {name: [f"observation.images.{name}"] for name in names.split()}
    return list(match_cameras(images, BaseSettings(cameras=pairs).camera_for, "it").items())


def test_cameras_are_matched_where_their_names_leave_no_doubt():
    assert matched("wrist scene") == [("wrist", "wrist"), ("scene", "scene")]
    assert matched("top cam_hand") == [("top", "scene"), ("cam_hand", "wrist")]
    assert matched("top side wrist", "none=side") == [("top", "scene"), ("wrist", "wrist")]
    assert matched("up side", "wrist=observation.images.up") == [("up", "wrist"), ("side", "scene")]
    assert matched("up side", "scene=up", "scene=side") == [("up", "scene"), ("side", "scene")]


@pytest.mark.parametrize("names", ["top side", "camera1", "left_wrist right_wrist", "wrist image_2"])
def test_other_cameras_are_not_guessed(names):
    with pytest.raises(UserError, match="not clear which camera"):
        matched(names)


def test_a_setting_for_an_image_that_the_policy_lacks_is_refused():
    with pytest.raises(UserError, match="has no image 'tpo'; its images are: top, wrist"):
        matched("top wrist", "scene=tpo")
