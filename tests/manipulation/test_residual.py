"""A residual on stand-in bases that need no images."""

import json
import select
import socket
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import footwork
from footwork import UserError
from footwork.cli import main
from footwork.formats.checkpoint import Checkpoint
from footwork.formats.vla.base import BaseFailure, Plan, ask, targets_at
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.residual import ResidualSettings, with_base
from footwork.workflows.training import settings as run_settings
from footwork.workflows.training.resolving import resolve
from footwork.workflows.training.run import Run
from footwork.workflows.vla import finetune

SMALL = {"envs": 2, "threads": 1, "episodes": 0, "progress": False, "env": {"episode_s": 0.7}}
EAGER = {
    "warmup": 6,
    "critic_warmup": 0,
    "batch": 8,
    "replay_ratio": 8,
    "critic_hidden_sizes": (8,),
    "buffer_size": 200,
}


class Ramp:
    """Moves each joint by 0.2 rad/s from where it was seen."""

    name = "ramp"

    def __init__(self, step_s=0.1, cameras=()):
        self.step_s, self.cameras, self.views = step_s, dict.fromkeys(cameras, (8, 8)), []

    def __call__(self, view):
        self.views.append(view)
        return Plan(
            view.joint_pos[:, None] + 0.2 * self.step_s * np.arange(12)[:, None], 2 * view.joint_pos[:, :2]
        )

    def close(self):
        pass


@pytest.fixture
def ramp(monkeypatch):
    for module in (finetune, run_settings):
        monkeypatch.setattr(module, "base_for", lambda *_: Ramp())


def residual_env(base, count=2, **settings):
    return Env(with_base(registry.make("so101-pick"), base, ResidualSettings(**settings)), count, threads=1)


def random_readings(policy, scale):
    random = np.random.default_rng(0)
    readings = {name: scale * random.normal(size=(50, *shape)) for name, shape in policy.inputs.items()}
    return readings | {"base_action": random.uniform(*np.array(policy.info.joint_limits).T, (50, 6))}


@pytest.mark.parametrize("step_s", [0.1, 1 / 30, 0.25])
def test_a_chunk_is_followed_in_time_and_renewed_when_it_runs_out(step_s):
    base = Ramp(step_s)
    env = residual_env(base)
    env.reset()
    base.views.clear()
    for step in range(10):
        if step % 4 == 0:
            seen = env.sensors.joint_pos
        env.step(torch.zeros(2, 6))
        torch.testing.assert_close(env.joint_target, seen + 0.02 * (step % 4))
    assert len(base.views) == 2
    env.reset(torch.tensor([1]))
    assert len(base.views[-1].instructions) == 1
    torch.testing.assert_close(env.sensors.others["base_action"][1], env.sensors.joint_pos[1])


def test_a_short_chunk_holds_its_last_row():
    assert targets_at(np.array([[[1.0], [3.0]]]), 0.2, [0, 0.1, 0.2, 5]).ravel().tolist() == [1, 2, 3, 3]


@pytest.mark.parametrize("algo", ["td3", "sac", "ppo"])
def test_it_starts_as_exactly_the_base(ramp, algo):
    settings = resolve({"task": "so101-pick", "algo": algo, "base": "ramp", "envs": 2})
    run = Run(settings)
    action, _ = run.learner.actor(run.env.observations.actor, run.learner.memory)
    base_action = run.env.sensors.others["base_action"]
    run.env.step(action)
    assert torch.equal(run.env.joint_target, base_action)


def test_an_untrained_file_is_the_base_and_knows_no_instruction(ramp, tmp_path):
    policy = footwork.PolicyFile(
        footwork.finetune("so101-pick", base="ramp", out=tmp_path, steps=4, **SMALL).policy
    )
    readings = random_readings(policy, 1.0)
    assert np.array_equal(policy(readings), readings["base_action"].astype(np.float32))
    assert set(policy.inputs) == {"joint_pos", "base_action", "object_pos", "object_yaw", "object_seen"}
    assert policy.info.requires == ("base",) and policy.info.control_mode == "servo"


@pytest.mark.parametrize(("algo", "sees"), [("td3", "objects"), ("ppo", "features")])
def test_a_trained_file_keeps_its_bound(ramp, tmp_path, algo, sees):
    learner = (EAGER if algo == "td3" else {"horizon": 4}) | {"learning_rate": 0.3}
    options = {"algo": algo, "steps": 40, "learner": learner, "residual": {"sees": sees}}
    policy = footwork.PolicyFile(
        footwork.finetune("so101-pick", base="ramp", out=tmp_path, **options, **SMALL).policy
    )
    readings = random_readings(policy, 100.0)
    added = np.abs(policy(readings) - readings["base_action"])
    assert 0.95 * 0.3 * 0.35 < added.max() < 0.3 * 0.35 + 1e-5  # a tanh only nears its bound
    assert policy.info.base.bound == pytest.approx([0.3 * 0.35] * 6)
    assert ("base_features" in policy.inputs, "object_pos" in policy.inputs) == (
        sees == "features",
        sees == "objects",
    )


def test_a_resumed_run_equals_an_unbroken_one(ramp, tmp_path):
    options = {"base": "ramp", "learner": EAGER | {"final_lr_fraction": 1.0}, **SMALL}
    whole = footwork.finetune("so101-pick", out=tmp_path / "a", steps=40, **options)
    footwork.finetune("so101-pick", out=tmp_path / "b", steps=18, **options)
    resumed = footwork.finetune(out=tmp_path / "b", resume=True, steps=40, episodes=0, progress=False)
    assert resumed.policy.read_bytes() == whole.policy.read_bytes()


def test_a_missing_camera_is_named():
    with pytest.raises(UserError, match="needs the camera 'top'; so101-pick has scene, wrist"):
        residual_env(Ramp(cameras=["top"]))


@pytest.mark.parametrize(
    "chunk", [np.zeros((2, 4, 7)), np.zeros((2, 6)), np.zeros((2, 0, 6)), np.full((2, 4, 6), np.nan)]
)
def test_a_bad_plan_reaches_no_motor(chunk):
    class Bad(Ramp):
        def __call__(self, view):
            return Plan(chunk)

    base = Ramp()
    residual_env(base)
    with pytest.raises(BaseFailure, match=r"shape|not finite"):
        ask(Bad(), base.views[0])


@contextmanager
def server(fault, good_answers):
    """Speaks openpi's protocol on loopback, and then goes wrong."""
    import msgpack
    from websockets.sync.server import serve

    over = threading.Event()

    def handle(socket):
        socket.send(msgpack.packb({}))
        for count, _ in enumerate(socket):
            wrong = count >= good_answers
            if wrong and fault == "hangs":
                over.wait(60)
            if wrong and fault != "shape":
                return
            actions = np.full((8, 7 if wrong else 6), 20, np.float32)
            array = {
                b"__ndarray__": True,
                b"data": actions.tobytes(),
                b"dtype": "<f4",
                b"shape": actions.shape,
            }
            socket.send(msgpack.packb({"actions": array}))

    with serve(handle, "127.0.0.1", 0) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{running.socket.getsockname()[1]}"
        over.set()


@pytest.mark.parametrize("fault", ["hangs", "closes", "shape"])
def test_a_failing_server_leaves_a_checkpoint_to_go_on_from(tmp_path, capsys, fault):
    common = f"finetune so101-pick --out {tmp_path} --episodes 0 --json"
    flags = "--envs 2 --steps 60 --threads 1 --env.episode-s 0.7 --base-settings.image-size 16 16"
    flags += " --base-settings.concurrency 1"
    with server(fault, 12) as address:
        assert main(f"{common} {flags} --base {address} --base-settings.timeout-s 4".split()) == 2
    last_line = capsys.readouterr().err.splitlines()[-1]
    (saved,) = tmp_path.glob("checkpoints/*")
    steps = Checkpoint(saved).read("learner", "steps")
    assert 0 < steps < 60 and f"saved at step {steps}; to go on: footwork finetune" in last_line
    assert last_line.endswith("--resume --base BASE")
    assert main(f"{common} --resume".split()) == 2 and "give it as --base" in capsys.readouterr().err
    with server(fault, 10**6) as address:
        assert main(f"{common} --resume --base {address}".split()) == 0
    assert json.loads(capsys.readouterr().out)["steps"] == 60
    assert b"127.0.0.1" not in (tmp_path / "policy.onnx").read_bytes()


def test_a_residual_on_a_server_is_exported_without_it(tmp_path):
    with server("closes", 10**6) as address:
        settings = {"image_size": (16, 16), "units": "degrees"}
        done = footwork.finetune(
            "so101-pick", out=tmp_path, base=address, base_settings=settings, steps=8, **SMALL
        )
    assert footwork.export(tmp_path, tmp_path / "again.onnx").read_bytes() == done.policy.read_bytes()


def test_a_server_that_only_a_settings_file_names_is_not_contacted(tmp_path, capsys):
    file, out = tmp_path / "settings.json", tmp_path / "run"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"ws://127.0.0.1:{listener.getsockname()[1]}"
        file.write_text(json.dumps({"task": "so101-pick", "base": address, "base_settings.timeout_s": 0.1}))
        for command in ("finetune", "train"):
            assert main([command, "--settings", str(file), "--out", str(out)]) == 2
            assert "give it as --base" in capsys.readouterr().err
        with pytest.raises(UserError, match="named only by a file"):
            footwork.finetune(settings=file, out=out)
        assert not select.select([listener], [], [], 0)[0]
        assert main(["finetune", "--settings", str(file), "--out", str(out), "--base", address]) == 2
        assert select.select([listener], [], [], 0)[0]
