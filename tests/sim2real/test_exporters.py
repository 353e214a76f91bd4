"""Both of torch's exporters give the same policy file, on each kind of graph."""

import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import stable_baselines3
import torch
from torch import nn
from torch.nn import functional

from footwork.errors import UserError
from footwork.formats.policy_file import BaseInfo, Language, Training
from footwork.formats.vla.base import BaseFile
from footwork.policies import LEARNERS
from footwork.policies.networks.actor import Actor
from footwork.policies.networks.layers import NetworkSettings
from footwork.policies.networks.pixel_actor import EncoderSettings, PixelActor
from footwork.policies.networks.symmetry import Layout
from footwork.policies.sb3.adapters import SB3Actor
from footwork.policies.vla.model import VLA, VLASettings
from footwork.retired import vla as released
from footwork.sim2real.export import describe, export, gym, torchscript, vla
from footwork.sim2real.export.graph import EXPORTER_VARIABLE, OPSET, check_exportable, to_onnx
from footwork.sim2real.export.reading import Graph
from footwork.tasks import registry
from footwork.tasks.adapters.gym import GymEnvironment, GymSettings
from footwork.tasks.controller import Observation
from footwork.tasks.end_effector_actions import end_effector_deltas
from footwork.tasks.pixels import on_pixels
from footwork.tasks.residual import ResidualSettings, with_base
from footwork.workflows.exporting import _StandIn
from tests.sim2real.arm import lively_actor, reach, small_env


@pytest.fixture
def by_both(monkeypatch):
    """Make a file with each exporter, compare the two, and return that of torch.export."""

    if not torchscript.is_available(OPSET):
        pytest.skip("this torch has one exporter, which all other tests use")

    def run(make):
        files = []
        for exporter in ("torchscript", "torch.export"):
            monkeypatch.setenv(EXPORTER_VARIABLE, exporter)
            files.append(make())
        assert files[0] != files[1]
        assert_alike(*files)
        return files[1]

    return run


def assert_alike(old, new):
    models = [onnx.load_from_string(x) for x in (old, new)]
    onnx.checker.check_model(models[1], full_check=True)
    assert [(x.domain, x.version) for x in models[1].opset_import] == [("", 17)]
    for part in ("ir_version", "metadata_props", "producer_name", "functions"):
        assert getattr(models[0], part) == getattr(models[1], part)
    for part in ("input", "output"):
        assert getattr(models[0].graph, part) == getattr(models[1].graph, part)
    folders = [str(Path(x).parents[1]) for x in (__file__, torch.__file__)]
    assert not any(x.encode() in new for x in (*folders, "pkg.torch", '.py"'))

    sessions, random = [onnxruntime.InferenceSession(x) for x in (old, new)], np.random.default_rng(0)
    for batch in (1, 5):
        state = {}
        for _ in range(3):
            feed = {x.name: reading(x, batch, random) for x in sessions[0].get_inputs()} | state
            expected, found = (session.run(None, feed) for session in sessions)
            for a, b in zip(expected, found):
                assert np.isfinite(a).all()
                np.testing.assert_allclose(b, a, atol=1e-4)
            state = {"state": expected[1]}


def reading(node, batch, random):
    shape = (batch, *node.shape[1:])
    if "uint8" in node.type:
        return random.integers(0, 256, shape, np.uint8)
    return random.uniform(-0.5, 0.5, shape).astype(np.float32) * (node.name != "state")


def test_a_torch_without_torchscript_gives_the_same_file_and_its_weights_are_read_back(monkeypatch, capfd):
    task, real = reach(history=2), torch.onnx.export
    actor = lively_actor(task, kind="gru")
    monkeypatch.delenv(EXPORTER_VARIABLE, raising=False)
    old = export(task, actor, Training())

    def later_export(*arguments, dynamo=True, **options):
        if not dynamo:
            raise NotImplementedError
        return real(*arguments, **options)

    monkeypatch.setattr(torch.onnx, "export", later_export)
    monkeypatch.setattr(torchscript, "is_available", torchscript.is_available.__wrapped__)
    new = export(task, actor, Training())
    assert capfd.readouterr() == ("", "")
    assert old != new
    assert_alike(old, new)
    assert_read_back(new, actor)
    assert Graph(new).memory_columns == Graph(old).memory_columns != {}

    monkeypatch.setenv(EXPORTER_VARIABLE, "torchscript")
    with pytest.raises(UserError, match="has no TorchScript exporter"):
        export(task, actor, Training())


def assert_read_back(contents, actor):
    observation = actor.normalizer.shift + torch.randn(4, 1) / actor.normalizer.scale
    memory = torch.randn(4, actor.memory_size)
    torch.testing.assert_close(
        Graph(contents).weights.actor()(observation, memory), actor(observation, memory)
    )


def test_an_unknown_exporter_is_refused_without_blaming_a_term(monkeypatch):
    monkeypatch.setenv(EXPORTER_VARIABLE, "dynamo")
    env = small_env(reach())
    with pytest.raises(UserError, match=f"^{EXPORTER_VARIABLE} must be torchscript or torch.export"):
        check_exportable(env.task.controller, env.sensors, env.world.memory)


def test_a_torch_that_ignores_dynamo_counts_as_without_torchscript(monkeypatch):
    real = torch.onnx.export
    assert torchscript.is_available.__wrapped__(OPSET)
    monkeypatch.setattr(torch.onnx, "export", lambda *x, dynamo, **options: real(*x, **options))
    assert not torchscript.is_available.__wrapped__(OPSET)


def end_effector():
    task = registry.make("so101-reach")
    return replace(task, actions=end_effector_deltas(task.robot, "grasp", "gripper", orientation="down"))


def residual():
    return with_base(registry.make("so101-pick"), _StandIn("base"), ResidualSettings())


TASKS = {"end-effector": end_effector, "residual": residual}


@pytest.mark.parametrize("name", ["go2-walk", "g1-track", *TASKS])
def test_each_kind_of_task(by_both, name):
    task = TASKS[name]() if name in TASKS else registry.make(name)
    task = replace(task, episode_s=0.4)
    actor = lively_actor(task)
    contents = by_both(lambda: export(task, actor, Training(backend="mujoco")))
    assert_read_back(contents, actor)
    assert Graph(contents).memory_columns


@pytest.mark.parametrize(("activation", "squash"), [("elu", False), ("silu", True), ("tanh", True)])
def test_each_kind_of_actor_is_read_back(by_both, activation, squash):
    task, settings = reach(), NetworkSettings(activation=activation, hidden_sizes=(8, 8))
    layout = Layout.of(small_env(task).spaces, LEARNERS["ppo"].Settings().symmetry)
    actor = Actor(layout, settings, torch.Generator().manual_seed(0), squash=squash, with_std=squash).eval()
    assert_read_back(by_both(lambda: export(task, actor, Training(backend="mujoco"))), actor)


def test_a_pixel_actor(by_both):
    task = on_pixels(replace(registry.make("so101-pick"), episode_s=0.1))
    layout, generator = Layout.of(small_env(task).spaces, False), torch.Generator().manual_seed(0)
    encoder = EncoderSettings(image_size=16, channels=4)
    actor = PixelActor(layout, NetworkSettings(), encoder, list(task.cameras), ["cube"], generator, gain=30)
    by_both(lambda: export(task, actor.eval(), Training(backend="mujoco")))


def test_a_vlas_head_is_read_back_and_replaced(by_both, tmp_path):
    torch.manual_seed(0)
    net = VLA(VLASettings(image_size=18, channels=4, hidden_sizes=(8, 8), flow_steps=2), 2, 3, 5)
    net.requires_grad_(False).eval()
    for layer in (net.head.seen, net.head.noisy):  # equal arrays must not become one
        layer.bias.zero_()
    images = {name: torch.randint(256, (3, 18, 18, 3), dtype=torch.uint8) for name in ("top", "wrist")}
    info = describe(reach(), Training(), []).model_copy(update={"language": Language(encoder="none")})
    samples = torch.randn(3, 3), torch.randn(3, 7, 5), images
    (tmp_path / "base.onnx").write_bytes(by_both(lambda: vla.export_base(net, info, *samples)))

    base = BaseFile(tmp_path / "base.onnx")
    head = vla.head_of(base).requires_grad_(False)
    torch.testing.assert_close(head.state_dict(), net.head.state_dict())
    for weight in head.parameters():
        weight += 0.1 * torch.randn_like(weight)
    (tmp_path / "tuned.onnx").write_bytes(vla.with_head(base, head, base.info))
    torch.testing.assert_close(vla.head_of(BaseFile(tmp_path / "tuned.onnx")).state_dict(), head.state_dict())


def test_the_released_vla(by_both):
    torch.manual_seed(0)
    joint_pos, embeddings = torch.randn(3, 3), torch.randn(3, 20)
    settings = released.VLASettings(image_size=16, hidden_sizes=(8,), flow_steps=1)
    net = released.VLA(settings, 1, joint_pos, torch.randn(3, 2, 3), embeddings).requires_grad_(False)
    images = {"top": torch.randint(256, (3, 16, 16, 3), dtype=torch.uint8)}
    info = describe(reach(), Training(), [])
    by_both(lambda: released.export_base(net.eval(), info, joint_pos, embeddings, images))


@pytest.mark.parametrize("kind", ["mlp", "gru", "residual", "sb3"])
def test_each_kind_of_gymnasium_policy(by_both, kind):
    def make():
        with closing(GymEnvironment("gym:Pendulum-v1", GymSettings(), 1, 0)) as env:
            spaces = replace(env.spaces, actor=env.spaces.actor + (kind == "residual"))
            settings = NetworkSettings(kind="gru" if kind == "gru" else "mlp")
            actor = Actor(Layout.of(spaces, False), settings, torch.Generator().manual_seed(0), gain=30)
            if kind == "sb3":
                options = {"policy_kwargs": {"activation_fn": nn.Mish}, "buffer_size": 1, "seed": 0}
                actor = SB3Actor(stable_baselines3.SAC("MlpPolicy", "Pendulum-v1", **options).policy)
            base = BaseInfo(name="base", follow_steps=1, bound=(0.5,)) if kind == "residual" else None
            return gym.export(env, actor, Training(), 20, base)

    by_both(make)


class Operations(nn.Module):
    """Those whose ONNX operators changed with opset 18, and a network that is not a submodule."""

    def __init__(self):
        super().__init__()
        self.hidden = [nn.Linear(5, 2)]

    def forward(self, unused, x, state):
        picture = functional.interpolate(x[:, None, None], (2, 7), mode="bilinear").flatten(1)
        reduced = [f(x, 1, keepdim=True) for f in (torch.amax, torch.amin, torch.mean, torch.logsumexp)]
        written = x.clone()
        written[:, 1:3] = state
        parts = [*x.chunk(2, 1)[::-1], *x.split(2, 1)[::-1], functional.pad(x, (1, 2)), picture, written]
        return torch.cat([*parts, *reduced, x.norm(dim=1, keepdim=True)], 1), self.hidden[0](x) + state


def test_the_operators_that_changed_with_opset_18(by_both):
    module = Operations().eval()
    module.hidden[0].requires_grad_(False)
    inputs = {"unused": torch.randn(3, 1), "x": torch.randn(3, 5), "state": torch.randn(3, 2)}
    contents = by_both(lambda: to_onnx(module, inputs, ["y", "next_state"]).SerializeToString())
    found = onnxruntime.InferenceSession(contents).run(None, {x: inputs[x].numpy() for x in ("x", "state")})
    torch.testing.assert_close(tuple(map(torch.from_numpy, found)), module(*inputs.values()))


FAULTS = {
    "branch": (lambda x: x if x.abs().max() > 4 else -x, "Python values or branches"),
    "fixed batch": (lambda x: x + torch.zeros(len(x), 1), "batch"),
    "no operator": (lambda x: torch.special.zeta(x.abs() + 2, 1), "zeta"),
    "later operator": (lambda x: (x.long() & 1).float(), "opset 17 has no operator BitwiseAnd"),
    "random": (lambda x: x + torch.randn_like(x), "random numbers"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_term_that_torch_export_refuses_is_named_in_one_line(monkeypatch, capfd, fault):
    monkeypatch.setenv(EXPORTER_VARIABLE, "torch.export")
    function, cause = FAULTS[fault]
    env = small_env(reach(actor={"odd": Observation(lambda sensors, _: function(sensors.joint_vel))}))
    with pytest.raises(UserError, match=f"^the actor's term 'odd' cannot be exported.*{cause}") as refusal:
        check_exportable(env.task.controller, env.sensors, env.world.memory)
    assert not re.search(r"\n|\x1b|\.py", str(refusal.value)) and capfd.readouterr() == ("", "")
