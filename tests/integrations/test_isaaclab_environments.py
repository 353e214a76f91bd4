"""Our learners on real Isaac Lab environments."""

import subprocess
import sys
from contextlib import closing
from unittest import mock

import numpy as np
import pytest
import torch

pytest.importorskip("isaaclab")

import footwork
from footwork.errors import UserError
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.tasks import registry
from footwork.tasks.adapters.isaaclab import IsaacLabEnvironment, IsaacLabSettings
from footwork.tasks.adapters.isaaclab_tasks import open_environment
from tests.integrations import cartpole

REGISTERED = "isaaclab:tests.integrations.cartpole:Cartpole-Here"
ON_PHYSX = "isaaclab:tests.integrations.cartpole:Cartpole-On-PhysX"


def opened(task, count=8, **settings):
    return closing(open_environment(registry.named(task), IsaacLabSettings(**settings), count, 0))


@pytest.fixture(params=["managed", "direct"])
def env(request):
    with opened(f"isaaclab:{cartpole.__file__}:{request.param}") as adapted:
        yield adapted


def test_a_step_is_what_the_simulator_did(env, monkeypatch):
    inner, before_reset = env.env.unwrapped, []
    reset = inner._reset_idx
    monkeypatch.setattr(
        inner, "_reset_idx", lambda ids: (before_reset.append(cartpole.state(inner)), reset(ids))
    )
    inner.episode_length_buf[:2] = inner.max_episode_length - 5
    steps, copies = [], []
    for _ in range(30):
        before_reset.clear()
        previous, step = env.observations, env.step(torch.full((8, 1), 0.1))
        now = cartpole.state(inner)
        assert torch.equal(step.observations.actor, now)
        assert torch.equal(step.final.actor, before_reset[0] if before_reset else now)
        # The critic of the managed one has a history, the oldest frame first.
        assert torch.equal(step.final.critic, torch.cat([previous.critic[:, 4:], step.final.actor], 1))
        assert torch.equal(step.terminated, step.final.actor[:, 1].abs() > cartpole.FALLEN_RAD)
        assert sorted(env.ended) == (step.terminated | step.truncated).nonzero()[:, 0].tolist()
        steps.append([*step.observations, *step[1:4], *step.final])
        copies.append([x.clone() for x in steps[-1]])
    assert all(torch.equal(x, y) for kept, copy in zip(steps, copies) for x, y in zip(kept, copy))
    assert steps[4][4].tolist() == [True] * 2 + [False] * 6
    assert sum(int(step[3].sum()) for step in steps) >= 6
    assert 5 < env.report()["episode/steps"] < 30

    for action, force_n in ((0.25, 5), (-7.0, -20)):
        env.step(torch.full((8, 1), action))
        applied = inner.scene["robot"].data.applied_torque.torch[:, 0]
        assert applied[[i for i in range(8) if i not in env.ended]].unique().tolist() == [force_n]


def test_a_nan_ends_one_episode():
    with closing(IsaacLabEnvironment(cartpole.managed(8))) as env:
        action = torch.zeros(8, 1)
        action[3] = torch.nan
        step = env.step(action)
        assert step.terminated.nonzero()[:, 0].tolist() == [3]
        assert all(x.isfinite().all() for x in (*step.observations, step.reward, *step.final))
        assert not env.step(torch.zeros(8, 1)).terminated.any()
        assert env.report()["episode/faulty"] == 1


def first_returns(env, policy):
    env.reset(1)
    returns = {}
    while len(returns) < env.num_envs:
        env.drive(policy(env.observations.actor.numpy()))
        returns = env.ended | returns
    return np.mean([episode_return for episode_return, _ in returns.values()])


def test_ppo_learns_to_balance_and_exports(tmp_path):
    trained = footwork.train(
        REGISTERED, out=tmp_path / "run", envs=128, steps=110_000, threads=1, progress=False
    )
    with opened(REGISTERED, 32) as env:
        idle = first_returns(env, lambda seen: np.zeros((32, 1)))
        learned = first_returns(env, ExternalPolicyFile(trained.policy))
    print(f"return of 3: {idle:.2f} with no force, {learned:.2f} trained")
    assert idle < 1 and learned > 2.5
    assert footwork.evaluate(trained.policy, task=REGISTERED, episodes=4).figures["return"].mean > 2


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("isaaclab:Isaac-Cartpol", {}, "did you mean Isaac-Cartpole"),
        (f"isaaclab:{cartpole.__file__}:absent", {}, "no function 'absent'"),
        (f"isaaclab:{cartpole.__file__}:_simulation", {}, "make it a ManagerBasedRLEnv"),
        (REGISTERED, {"actor_group": "student"}, "one of: policy, critic"),
        (REGISTERED, {"overrides": "physics=none_such"}, "check env.overrides"),
        (ON_PHYSX, {}, "needs Isaac Sim, for Isaac Sim PhysX physics"),
        (f"isaaclab:{cartpole.__file__}:on_physx", {}, "needs Isaac Sim, for the module"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_open(task, settings, message, capfd):
    from isaaclab.sim import SimulationContext

    with pytest.raises(UserError, match=message):
        opened(task, **settings)
    assert SimulationContext.instance() is None
    assert "Traceback" not in capfd.readouterr().err


def test_an_isaac_sim_that_the_user_started_gets_our_device_and_stays_open(monkeypatch):
    from footwork.physics.warp import worlds

    def make(name, cfg, **_):
        raise UserError(f"made on {cfg.sim.device}")

    kit = mock.Mock()
    monkeypatch.setitem(sys.modules, "omni.kit.app", kit)
    monkeypatch.setattr(worlds, "choose_device", lambda: torch.device("cuda:1"))
    monkeypatch.setattr("gymnasium.make", make)
    with pytest.raises(UserError, match="made on cuda:1"):
        opened(ON_PHYSX)
    assert kit.get_app.called and not kit.get_app.return_value.mock_calls


def test_usd_is_not_loaded_before_a_file_can_start_isaac_sim(tmp_path):
    (tmp_path / "task.py").write_text("import sys\nsys.exit(f\"pxr is loaded: {'pxr' in sys.modules}\")")
    command = ["-m", "footwork", "train", f"isaaclab:{tmp_path}/task.py:make", "--out", tmp_path / "run"]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert "pxr is loaded: False" in done.stderr, done.stderr
