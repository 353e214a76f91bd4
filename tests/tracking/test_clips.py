"""The default clip and the blends, held against MuJoCo's kinematics."""

import mujoco
import numpy as np
import pytest

from footwork.errors import UserError
from footwork.formats.motion.clip import Clip
from footwork.robots import load
from footwork.tasks.legged import flat_ground
from footwork.tasks.tracking import clips
from footwork.tasks.tracking.clips import blended, routine
from footwork.tasks.tracking.posing import turned
from tests.tracking.motions import DT, G1, bending, saved

CORNERS = [f"{s}_{x}_{y}" for s in ("left", "right") for x in ("heel", "toe") for y in ("inner", "outer")]


@pytest.fixture(scope="module")
def default():
    return routine(G1, DT)


def soles_and_com(qpos):
    flat_ground(spec := G1.spec())
    data, rows = mujoco.MjData(spec.compile()), []
    for row in qpos:
        data.qpos = row
        mujoco.mj_fwdPosition(data.model, data)
        assert (data.contact.dist > -0.002).all()
        rows.append([*(data.geom(name).xpos - [0, 0, 0.005] for name in CORNERS), data.subtree_com[1].copy()])
    return np.array(rows)[:, :-1], np.array(rows)[:, -1]


def assert_walkable(qpos):
    """A foot is always down and does not slide, and the centre of pressure stays between the soles."""
    soles, com = soles_and_com(qpos)
    down = soles[..., 2] < 0.001
    assert (down.sum(1) >= 4).all()
    assert np.linalg.norm(np.diff(soles, axis=0), axis=2)[down[1:] & down[:-1]].max() < 0.002
    pressure = com[1:-1, :2] - com[1:-1, 2:] / 9.81 * np.diff(com[:, :2], 2, axis=0) / DT**2
    angles = np.linspace(0, 2 * np.pi, 16)
    outwards = np.stack([np.cos(angles), np.sin(angles)])
    edge = np.where(down[1:-1, :, None], soles[1:-1, :, :2] @ outwards, -np.inf).max(1)
    assert (pressure @ outwards < edge).all()


def test_the_default_clip_squats_steps_and_waves_within_the_robots_means(default):
    assert_walkable(default)
    assert default[:, 2].min() < 0.6 and np.hypot(*default[-1, :2]) > 0.6
    low, high = G1.joint_limits.T
    assert ((low < default[:, 7:]) & (default[:, 7:] < high)).all()
    assert (np.abs(np.diff(default[:, 7:], axis=0)) / DT < G1.velocity_limit / 2).all()


@pytest.mark.parametrize("seed", range(3))
def test_any_stride_is_blended_from_and_to_standing_in_steps(default, seed):
    random = np.random.default_rng(seed)
    soles, _ = soles_and_com(default)
    striding = np.flatnonzero((soles[..., 2].max(1) < 1e-4) & (np.ptp(soles[..., 0], axis=1) > 0.3))
    first, last = np.sort(random.choice(striding, 2, replace=False))
    motion = turned(default[first : last + 1], random.uniform(-3, 3))
    motion[:, :2] += random.uniform(-50, 50, 2)
    motion[:, 3:7] *= (-1) ** seed
    clip = blended(G1, "stride", motion, DT)
    rows = clip.rows
    assert rows[0] * np.r_[1, 1, 1, [np.sign(rows[0, 3])] * 4, [1] * 29] == pytest.approx(
        G1.default_qpos, abs=1e-4
    )
    assert rows[-1, 7:] == pytest.approx(G1.default_joint_pos, abs=1e-4)
    assert rows[clip.first : clip.last + 1, 7:] == pytest.approx(motion[:, 7:], abs=1e-6)
    assert np.abs(np.diff(rows, axis=0)).max() < 0.15
    assert_walkable(rows[: clip.first + 1])
    assert_walkable(rows[clip.last :])


def test_a_clip_is_the_same_from_any_file_and_joint_order(tmp_path):
    qpos, order = bending(0, yaw=1.0), np.random.default_rng(0).permutation(29)
    files = [
        saved(tmp_path / "a.npz", qpos),
        saved(tmp_path / "b.csv", qpos),
        saved(tmp_path / "c.npz", qpos, order),
    ]
    first, *others = clips.read_clips(G1, [str(file) for file in files])
    assert first.last - first.first == len(qpos) - 1
    for other in others:
        assert other.rows == pytest.approx(first.rows, abs=1e-6)


def test_what_cannot_be_tracked_is_refused(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="two feet"):
        clips.read_clips(load("go2"), [])
    monkeypatch.setattr(clips, "LONGEST_S", 0.5)
    with pytest.raises(UserError, match=r"more than 0\.5 s in all"):
        clips.read_clips(G1, [str(saved(tmp_path / "a.npz", bending(0)))] * 2)


@pytest.mark.parametrize(
    "change", [{"steps": 7}, {"last": 20}, {"poses": "not base64"}, {"poses": ""}, {"steps": 10}]
)
def test_a_damaged_clip_is_refused(change):
    with pytest.raises(ValueError, match="Clip"):
        Clip(**Clip.of("a", bending(0), 1, 18).model_dump() | change)
