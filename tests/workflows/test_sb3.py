"""Stable-Baselines3 as a learner, and its users' own models, against its own `predict`."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DDPG, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import footwork
from footwork.cli import main
from footwork.formats.checkpoint import Checkpoint
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks.adapters.sb3 import SB3VecEnv
from footwork.tasks.env import Env
from footwork.workflows.training import saved_settings
from footwork.workflows.training.checkpoints import as_tensors
from footwork.workflows.training.run import Run
from tests.tasks.toys import crawl
from tests.workflows.aim import AIM, error_of
from tests.workflows.runs import QUICK, newest

SMALL = {"net_arch": [32, 32], "gamma": 0.5, "learning_rate": 3e-3, "batch_size": 64}
OFF_POLICY = SMALL | {"buffer_size": 4000, "learning_starts": 64, "tau": 0.1}
LEARNERS = {
    "sb3-ppo": (8000, SMALL | {"n_steps": 16, "n_epochs": 4, "log_std_init": -1}),
    "sb3-sac": (5000, OFF_POLICY | {"learning_rate": 1e-2}),
    "sb3-td3": (5000, OFF_POLICY),
}


@pytest.mark.parametrize("algo", LEARNERS)
def test_a_learner_finds_the_known_answer_across_a_resume(algo, tmp_path):
    steps, learner = LEARNERS[algo]
    options = {"algo": algo, "out": tmp_path, "envs": 16, "threads": 1, "learner": learner, "progress": False}
    footwork.train(AIM, steps=steps - 300, **options)
    assert error_of(footwork.train(AIM, steps=steps, resume=True, **options).policy) < 0.12


def leaves(state, path=()):
    for key, value in state.items():
        yield from leaves(value, (*path, key)) if isinstance(value, dict) else [((*path, key), value)]


@pytest.mark.parametrize("algo", LEARNERS)
def test_a_learner_trains_our_task_and_its_checkpoint_holds_all_of_it(algo, tmp_path):
    task, learner = crawl(episode_s=0.1), LEARNERS[algo][1]
    trained = footwork.train(task, algo=algo, out=tmp_path, steps=128, learner=learner, **QUICK)
    assert PolicyFile(trained.policy).info.training.learner == algo
    saved, run = as_tensors(Checkpoint(newest(tmp_path)).read("learner")), Run(saved_settings(tmp_path), task)
    run.learner.load_state_dict(saved)
    saved, restored = dict(leaves(saved)), dict(leaves(run.learner.state_dict()))
    assert saved.keys() == restored.keys() and any("exp_avg" in key for key in saved)
    assert not [key for key in saved if not np.array_equal(saved[key], restored[key])]
    assert (("model", "buffer", "actions") in saved) == (algo != "sb3-ppo")


MODELS = {
    "ppo": lambda env: PPO("MlpPolicy", env, n_steps=32),
    "ppo with gSDE": lambda env: PPO("MlpPolicy", env, n_steps=32, use_sde=True),
    "squashed ppo": lambda env: PPO(
        "MlpPolicy", env, n_steps=32, use_sde=True, policy_kwargs={"squash_output": True}
    ),
    "a2c": lambda env: A2C("MlpPolicy", env),
    "sac": lambda env: SAC("MlpPolicy", env, learning_starts=56, buffer_size=100),
    "td3": lambda env: TD3("MlpPolicy", env, learning_starts=56, buffer_size=100),
    "ddpg": lambda env: DDPG("MlpPolicy", env, learning_starts=56, buffer_size=100),
}


def learnt(kind):
    env = VecNormalize(make_vec_env("Aim-v0", 2, seed=0), clip_obs=1.5)
    torch.manual_seed(0)
    model = MODELS[kind](env).learn(64)
    with torch.no_grad():  # so that actions spread over their whole range, and beyond it
        for weights in model.policy.parameters():
            weights += 0.1 * torch.randn_like(weights)
    return model, env


@pytest.mark.parametrize("kind", MODELS)
def test_a_saved_model_and_its_normalizer_act_as_in_the_library(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, env = learnt(kind)
    model.save("model.zip")
    env.save("norm.pkl")
    assert main(f"export model.zip --task {AIM} --normalizer norm.pkl --unpickle".split()) == 0
    seen = np.random.default_rng(0).uniform(20, 80, (200, 2)).astype(np.float32)
    wanted = model.predict(env.normalize_obs(seen), deterministic=True)[0]
    np.testing.assert_allclose(ExternalPolicyFile("model.onnx")(seen), wanted, atol=1e-4)
    assert wanted.std(0).max() > 0.01


def test_a_live_model_of_our_task_gives_joint_targets_and_can_go_on_learning(tmp_path):
    task = crawl(episode_s=1.0)
    env = VecNormalize(SB3VecEnv(task, 2, backend="mujoco", threads=1))
    model = PPO("MlpPolicy", env, n_steps=16, batch_size=32, seed=0).learn(64)
    path = footwork.export_sb3(model, task, tmp_path / "policy.onnx")
    live, filed = (
        Env(task, 2, backend="mujoco", seed=1),
        SimulatedRobots(PolicyFile(path), task, 2, backend="mujoco", seed=1),
    )
    for _ in range(10):
        seen = env.normalize_obs(live.observations.actor.numpy())
        live.step(torch.tensor(model.predict(seen, deterministic=True)[0]))
        filed.step()
    torch.testing.assert_close(filed.env.sim.qpos, live.sim.qpos, atol=1e-4, rtol=0)
    assert model.learn(32, reset_num_timesteps=False).num_timesteps == 96


class Marker:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"--task {AIM} --normalizer marker.pkl", "--unpickle"),
        ("--unpickle", "--task"),
        (f"--task {AIM} --unpickle", "--normalizer"),
        (f"--task {AIM} --unpickle --normalizer none.pkl", "there is no file none.pkl"),
        (f"--task {AIM} --unpickle --normalizer list.pkl", "not a VecNormalize"),
        (f"--task {AIM} --unpickle --normalizer model.zip", "cannot open model.zip"),
        ("--task gym:Pendulum-v1 --unpickle --normalizer norm.pkl", "turns 2 numbers into 2"),
    ],
)
def test_a_mistake_gets_one_line_and_no_file(flags, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model, env = learnt("a2c")
    model.save("model.zip")
    env.save("norm.pkl")
    Path("marker.pkl").write_bytes(pickle.dumps(Marker()))
    Path("list.pkl").write_bytes(pickle.dumps([]))
    assert main(f"export model.zip {flags}".split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not Path("model.onnx").exists() and not Path("ran").exists()
