"""The simulated robot against closed forms, on one joint."""

import numpy as np
import pytest

from footwork import PolicyFile
from footwork.formats.policy_file import PolicyInfo, Training
from footwork.robots.robot import without_warnings
from footwork.sim2real.check.plant import PolicyPlant, load
from footwork.tasks.scenario import Conditions, TrialFailed
from tests.check.files import affine_policy

# A 2 kg lift, whose own motor and defaults would all change the result if they were kept.
LIFT = """
<mujoco>
  <option timestep="0.002"/>
  <default><general gear="7" ctrlrange="-0.01 0.01" dyntype="filter" biasprm="3 0 0"/></default>
  <worldbody>
    <body name="cage"><joint name="lift" type="slide" axis="0 0 1"/><geom size="0.1" mass="2"/></body>
  </worldbody>
  <actuator><motor name="winch" joint="lift"/></actuator>
  <sensor><actuatorfrc actuator="winch"/></sensor>
  <keyframe><key ctrl="0"/></keyframe>
</mujoco>
"""
INFO = PolicyInfo(
    robot="lift",
    variant="one",
    task="lift",
    control_dt=0.02,
    joint_names=("lift",),
    control_mode="pd",
    kp=(400,),
    kd=(60,),
    effort_limit=(1000,),
    velocity_limit=(1e9,),
    joint_limits=((-1, 1),),
    default_joint_pos=(0,),
)


@pytest.fixture
def lift(tmp_path):
    def make(target=0.5, weights=None, info=INFO, **conditions):
        (tmp_path / "lift.xml").write_text(LIFT)
        policy = PolicyFile(affine_policy(tmp_path / "lift.onnx", info, [target], weights=weights))
        plant = PolicyPlant(
            load(tmp_path / "lift.xml", info, floating=False), policy, Conditions(**conditions), 1
        )
        plant.start(np.zeros(1), np.random.default_rng(0))
        return plant

    return make


def run(plant, ticks):
    for _ in range(ticks):
        plant.tick()
    return plant.data


@pytest.mark.parametrize(("payload", "gain"), [(0, 1), (3, 1), (0, 0.5)])
def test_sags_by_weight_over_stiffness(lift, payload, gain):
    data = run(lift(payload=payload, gain=gain), 200)
    assert data.qpos[0] == pytest.approx(0.5 - (2 + payload) * 9.81 / (400 * gain), abs=1e-4)


def test_the_files_torque_limit_holds(lift):
    data = run(lift(target=100, info=INFO.model_copy(update={"effort_limit": (30,)})), 10)
    assert data.qvel[0] == pytest.approx(0.2 * (30 / 2 - 9.81))


def test_torque_falls_with_speed(lift):
    data = run(
        lift(target=100, info=INFO.model_copy(update={"effort_limit": (40,), "velocity_limit": (2,)})), 100
    )
    assert data.qvel[0] == pytest.approx(2 * (1 - 0.5 * 2 * 9.81 / 40), rel=1e-3)


@pytest.mark.parametrize("delay_ms", [0, 6, 20, 34])
def test_a_target_acts_after_the_delay(lift, delay_ms):
    plant = lift(target=100, info=INFO.model_copy(update={"effort_limit": (2,)}), delay=delay_ms)
    plant.model.opt.gravity[:] = 0
    assert run(plant, 3).qvel[0] == pytest.approx(0.06 - delay_ms / 1000)  # at 1 m/s^2


def test_noise_is_a_multiple_of_trainings(lift):
    trained = Training(randomization={"x": {"kind": "SensorError", "sensor": "joint_pos", "noise": 0.01}})
    plant, errors = lift(0, [[1.0]], INFO.model_copy(update={"training": trained}), noise=3), []
    for _ in range(200):
        errors.append(-plant.data.qpos[0] + run(plant, 1).ctrl[0])
    assert 0.028 < np.abs(errors).max() < 0.0301


def test_a_blow_up_ends_the_trial_quietly(lift, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TrialFailed, match="not finite"):
        lift(target=np.nan).tick()
    with without_warnings(), pytest.raises(TrialFailed, match="unstable"):
        lift(target=1e30).tick()
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.glob("*.TXT"))
