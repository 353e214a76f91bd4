"""The shipped policy, on the maker's model where that is here, and on ours otherwise."""

import json
from pathlib import Path

import numpy as np
import pytest

import footwork
from footwork.formats.locating import find_policy
from footwork.sim2real.check import plant
from footwork.tasks.tracking.clips import read_clips
from footwork.tasks.tracking.posing import heading_of
from footwork.tasks.tracking.scenarios import NOMINAL, ClipScenario
from tests.runtime.processes import WAIT_S, emulator
from tests.runtime.processes import footwork as command
from tests.tracking.motions import G1

MAKERS = Path(__file__).parents[3] / "shared/robots/g1/scene_rev_1_0.xml"
MODEL = MAKERS if MAKERS.exists() else G1.mjcf


@pytest.fixture
def policy():
    return footwork.PolicyFile(find_policy("g1-track"))


def test_it_carries_todays_default_clip_and_performs_it(policy):
    assert policy.info.clips[0].rows == pytest.approx(read_clips(G1, [])[0].rows, abs=1e-4)
    assert set(policy.inputs) == {"joint_pos", "joint_vel", "imu_quat", "imu_gyro"}
    result = footwork.check("g1-track", model=MODEL, trials=2, levels=0)
    assert result.passed and result.nominal.performances[0].body_error_cm < 2.5


def test_a_small_robot_is_held_to_smaller_errors(policy):
    scene = plant.load(G1.mjcf, policy.info, legged=True)
    assert ClipScenario(scene, policy, 1, 0).error_limit == 5.0
    clip, rows = policy.info.clips[0], policy.info.clips[0].rows
    rows[:, :3] /= 3
    scene.model.body_pos[scene.base + 1 :] /= 3
    policy.info = policy.info.model_copy(update={"clips": (clip.of(clip.name, rows, clip.first, clip.last),)})
    assert ClipScenario(scene, policy, 1, 0).error_limit == 2.0


def test_check_goes_by_the_clip_and_not_by_staying_up(policy):
    clip = policy.info.clips[0]
    rows = clip.rows
    scene = plant.load(G1.mjcf, policy.info, legged=True)
    drift_m = ClipScenario(scene, policy, 1, 0)(NOMINAL).performances[0].end_error_m
    rows[clip.last, 0] += 1.0
    rows[clip.last, 3:7] = 1, 0, 0, 0
    moved = clip.of(clip.name, rows, clip.first, clip.last)
    policy.info = policy.info.model_copy(update={"clips": (moved,)})
    outcome = ClipScenario(scene, policy, 1, 0)(NOMINAL)
    run = outcome.performances[0]
    assert "m off" in outcome.failure and (run.finished, run.good) == (1, 0)
    assert abs(run.end_error_m - 1.0) <= drift_m < 0.4 and run.end_error_deg == pytest.approx(43, abs=5)


def test_it_is_deployed_on_the_emulator_and_stops_after_its_clip(policy, tmp_path):
    pytest.importorskip("cyclonedds")
    playing = ("--domain", 14, "--lockstep", "--noise", 1, "--delay-ms", 10, "--trace", tmp_path / "true.npz")
    usual = ("--lockstep", "--release", "--auto", "--json", "--timeout", WAIT_S, "--log", tmp_path / "a.mcap")
    with (
        emulator("g1", *playing, *["--model", MAKERS] * MAKERS.exists()) as robot,
        command("deploy", "g1-track", *robot.flags, *usual) as run,
    ):
        out, err = run.communicate(timeout=WAIT_S)
        assert run.returncode == 0 and json.loads(out)["fault"] is None, err
        robot.report()
    truth, rows = np.load(tmp_path / "true.npz"), policy.info.clips[0].rows
    free = np.hstack([truth["base_pos_w"], truth["base_quat_w"]])[~truth["on_gantry"].astype(bool)]
    assert len(free) / 100 == pytest.approx(policy.info.duration + 1.5, abs=0.1)
    assert free[: 2 * len(rows) : 2, 2] == pytest.approx(rows[:, 2], abs=0.05)
    assert np.hypot(*(free[-1] - free[0])[:2]) == pytest.approx(np.hypot(*rows[-1, :2]), abs=0.2)
    assert heading_of(free[-1]) - heading_of(free[0]) == pytest.approx(heading_of(rows[-1]), abs=0.15)
