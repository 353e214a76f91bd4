import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from footwork.errors import UserError
from footwork.formats.policy_file import NO_LIMIT, PolicyFile, Training
from footwork.physics import Parameter
from footwork.policies import LEARNERS
from footwork.robots import Joint
from footwork.sim2real import export as exporting
from footwork.sim2real.export import ExportMismatch
from footwork.tasks import observations, randomization, registry
from footwork.tasks.controller import Actions, Observation
from footwork.tasks.sensing import Sensor
from footwork.tasks.vision.renderer import Mount
from tests.sim2real.arm import JOINTS, lively_actor, reach, small_env


def export(task, actor):
    return exporting.export(task, actor, Training())


class Formula(torch.nn.Module):
    memory_size = 0

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, observation, memory):
        return self.function(observation), memory


def drive(contents, task, actor, steps, reset_at=None):
    """The targets of the file, run by ONNX Runtime alone, and those of the live policy."""
    session, env = onnxruntime.InferenceSession(contents), small_env(task, 5)
    shapes = {node.name: node.shape for node in session.get_inputs()}
    state, memory = np.zeros((5, shapes["state"][1]), np.float32), torch.zeros(5, actor.memory_size)
    filed, live = [], []
    for step in range(steps):
        if step == reset_at:
            env.reset(torch.tensor([1, 3]))
            state[[1, 3]], memory[[1, 3]] = 0, 0
        feed = {name: x.numpy() for name, x in env.sensors.inputs().items() if name in shapes}
        target, state = session.run(["joint_target", "next_state"], feed | {"state": state})
        action, memory = actor(env.observations.actor, memory)
        result = env.step(action)
        ended = (result.terminated | result.truncated).numpy()
        state[ended], memory[ended] = 0, 0
        filed.append(target)
        live.append(env.joint_target.numpy())
    return np.array(filed), np.array(live)


@pytest.mark.parametrize("kind", ["mlp", "gru"])
@pytest.mark.parametrize("algo", LEARNERS)
def test_every_network_matches_over_100_steps_with_a_reset(algo, kind):
    task = reach(history=2, actions=Actions(max_speed=2.0))
    actor = lively_actor(task, algo, kind)
    filed, live = drive(export(task, actor), replace(task, episode_s=10), actor, 100, reset_at=40)
    assert live[:, :, 0].std() > 0.01
    np.testing.assert_allclose(filed, live, atol=1e-5)


def test_the_normalizer_is_in_the_file_and_stays_as_it_was():
    offset = Sensor(lambda world: 100 + 0.017 * world.command, "metres, far from zero")
    task = reach(sensors={"offset": offset}, actor={"offset": observations.reading("offset")})
    actor = lively_actor(task, kind="gru")
    before = {name: x.clone() for name, x in actor.state_dict().items()}
    contents = export(task, actor)

    assert all(torch.equal(x, before[name]) for name, x in actor.state_dict().items())
    stored = [onnx.numpy_helper.to_array(x) for x in onnx.load_from_string(contents).graph.initializer]
    assert actor.normalizer.shift.item() == pytest.approx(100, abs=0.01)
    for statistic in (actor.normalizer.shift, actor.normalizer.scale):
        assert any(np.array_equal(x, statistic.numpy()) for x in stored)
    np.testing.assert_allclose(*drive(contents, task, actor, 5), atol=1e-5)
    assert PolicyFile(contents).info.inputs == {"offset": "metres, far from zero"}


def test_saturated_actions_are_clipped_to_their_range_and_the_joint_limits():
    task = reach(JOINTS | {"elbow": Joint(-0.2, 21.0, 1.1)}, actions=Actions())
    actor = Formula(lambda x: 1000 * x[:, -1:].repeat(1, 2))
    contents = export(task, actor)
    targets = PolicyFile(contents)({"joint_pos": np.zeros((2, 3)), "command": [[5.0], [-5.0]]})
    np.testing.assert_allclose(targets, [[0.25, 0.9, 0.3], [-0.05, -1.2, 0.3]], atol=1e-6)
    np.testing.assert_allclose(*drive(contents, task, actor, 5), atol=1e-6)


def test_joints_keep_the_order_asked_for_and_their_own_gains():
    order = ["wrist", "shoulder", "elbow"]  # neither that of the joints nor that of the actuators
    task = reach({name: Joint(0.0, 20.0, 0.5) for name in order}, actions=Actions())
    one_hot = Formula(lambda x: 0 * x[:, :3] + torch.tensor([0.0, 1.0, 0.0]))
    policy = PolicyFile(export(task, one_hot))
    info = policy.info
    assert list(info.joint_names) == order
    assert (info.kp, info.kd, info.effort_limit) == ((10, 30, 20), (0.5, 1.5, 1), (4, 6, 5))
    assert info.joint_limits == ((-NO_LIMIT, NO_LIMIT), (-1.5, 1.5), (-1.2, 1))

    env = small_env(replace(task, episode_s=10), 1)
    assert policy(env.sensors.inputs()).tolist() == [[0, 0.5, 0]]
    for _ in range(50):
        env.step(one_hot(env.observations.actor, None)[0])
    np.testing.assert_allclose(env.sim.qpos[0], [0.5, 0, 0], atol=0.01)  # the model has the shoulder first


def test_history_is_stacked_by_frames_newest_first_also_after_a_reset():
    counters = {
        "ones": Sensor(lambda world: 1 + world.episode_steps[:, None], "a count"),
        "tens": Sensor(lambda world: 10 + 10 * world.episode_steps[:, None], "a count"),
    }
    terms = {name: observations.reading(name) for name in counters}
    joints = {name: Joint(0.0, 20.0, 1.0) for name in JOINTS}
    task = reach(joints, sensors=counters, actor=terms, history=3, actions=Actions(), episode_s=0.06)
    halves = [Formula(lambda x: x[:, :3] / 100), Formula(lambda x: x[:, 3:] / 100)]
    runs = [drive(export(task, actor), task, actor, 4) for actor in halves]
    first = [1, 10, 1, 10, 1, 10]
    for seen in np.concatenate(runs, -1)[:, :, 0] * 100:
        np.testing.assert_allclose(seen, [first, [2, 20, 1, 10, 1, 10], [3, 30, 2, 20, 1, 10], first], 1e-6)


def test_the_file_lists_what_it_uses_and_how_it_was_randomized():
    task = reach(
        sensors={"unused": Sensor(lambda world: world.command, "nothing")},
        randomizers={"gain": randomization.Scale(Parameter.KP, (0.9, 1.1))},
    )
    contents = export(task, lively_actor(task))
    policy, model = PolicyFile(contents), onnx.load_from_string(contents)
    onnx.checker.check_model(model, full_check=True)
    assert policy.inputs == {"joint_pos": (3,), "command": (1,)}
    metadata = json.loads(model.metadata_props[0].value)
    assert metadata["inputs"] == {} and not {"imu_body", "tilt_limit", "duration"} & set(metadata)
    assert metadata["commands"] == [{"name": "angle", "range": [-1, 1]}]
    gain = metadata["training"]["randomization"]["gain"]
    assert (gain["kind"], gain["parameter"], gain["factor"]) == ("Scale", Parameter.KP.value, [0.9, 1.1])
    policy({"joint_pos": np.zeros((1, 3)), "command": [[0.0]]})
    assert policy.state[0, 0] == 1


def test_a_term_that_tracing_freezes_is_caught():
    def branching(sensors, memory):
        return sensors.command if memory.begun.sum() > 0 else -sensors.command

    task = reach(actor={"command": Observation(branching)})
    with pytest.raises(ExportMismatch, match="at step 1 "):
        export(task, lively_actor(task))


def test_rounding_that_feeds_back_is_no_mismatch():
    task = reach(actions=Actions(), episode_s=2.0)
    task = replace(task, actor={"last_action": observations.last_action(task.robot)})
    nudge = lambda: 1e-6 if torch.jit.is_tracing() or torch.compiler.is_exporting() else 0.0  # noqa: E731
    chaotic = Formula(lambda x: (3.9 * (x + 0.3) * (0.7 - x) - 0.3) + nudge())
    filed, live = drive(export(task, chaotic), task, chaotic, 90)
    assert np.abs(filed - live).max() > 0.01  # so the export would have failed, had it let them grow


def test_weights_that_are_not_finite_are_refused():
    task = reach()
    with pytest.raises(UserError, match="not finite"):
        export(task, lively_actor(task, gain=float("nan")))


def test_walking_does_not_depend_on_the_yaw_of_the_imu():
    task = replace(registry.make("go2-walk"), episode_s=0.04)
    policy = PolicyFile(export(task, lively_actor(task)))
    assert set(policy.inputs) == {"joint_pos", "joint_vel", "imu_quat", "imu_gyro", "command"}
    readings = {name: x[[0] * 4].numpy() for name, x in small_env(task, 1).sensors.inputs().items()}
    w, x, y, z = np.array([1.0, 0.01, -0.02, 0.0]) / np.sqrt(1.0005)
    turned = [
        [c * w - s * z, c * x - s * y, c * y + s * x, c * z + s * w]
        for c, s in ((np.cos(a / 2), np.sin(a / 2)) for a in (0.0, 1.0, -2.5))
    ]
    targets = policy(readings | {"imu_quat": [*turned, [w, -x, -y, z]]})
    np.testing.assert_allclose(targets[1:3], targets[[0, 0]], atol=1e-4)
    assert np.abs(targets[3] - targets[0]).max() > 1e-3  # but it does feel the tilt


def test_the_metadata_has_the_cameras_of_its_images_and_marks_a_scenario_that_is_code():
    mount = Mount("world", (0.0, 0.0, 2.0), (0.0, 0.0, 0.0), (0.0, 1.0, 0.0), 50.0)
    task = reach(cameras={"top": mount, "unused": mount}, scenario=lambda *_: None)
    info = exporting.describe(task, Training(), ["joint_pos", "image_top"])
    assert info.scenario == "own" and list(info.cameras) == ["top"]
    top = info.cameras["top"]  # it looks down the world's -z with y up, so its frame is the world's
    assert (top.body, top.pos, top.quat, top.fovy_deg) == ("world", (0, 0, 2), (1, 0, 0, 0), 50)


@pytest.mark.parametrize(
    "is_late",
    [
        lambda x: x.max() > 150,
        lambda x: x.max().item() > 150,
        lambda x: x.numpy().max() > 150,
        lambda x: max(x.tolist()) > [150],
    ],
)
def test_a_branch_that_is_taken_only_late_in_the_episode_is_caught(is_late):
    age = Sensor(lambda world: world.episode_steps[:, None].float(), "steps")
    late = Observation(lambda sensors, _: sensors.command * (-1 if is_late(sensors.others["age"]) else 1))
    task = reach(sensors={"age": age}, actor={"late": late}, episode_s=3.2)
    with pytest.raises(ExportMismatch, match="at step 151 "):
        export(task, lively_actor(task))


def test_a_plain_function_is_compared_briefly_but_over_a_reset(monkeypatch):
    ages = []
    age = Sensor(lambda world: ages.append(world.episode_steps.clone()) or world.command, "nothing")
    task = reach(sensors={"age": age}, episode_s=100)
    actor = lively_actor(task, kind="gru")
    export(task, actor)
    assert 0 < ages[-1][0] < ages[-1][1] < 100
    monkeypatch.setattr(PolicyFile, "reset", lambda *_: None)
    with pytest.raises(ExportMismatch):
        export(task, actor)
