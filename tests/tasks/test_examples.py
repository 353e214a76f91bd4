import runpy
from pathlib import Path

from stable_baselines3 import PPO

from footwork.formats.policy_file import PolicyFile

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(example, **options):
    runpy.run_path(str(EXAMPLES / example))["main"](**options)


def test_stable_baselines3_trains_and_saves(tmp_path, capsys):
    run("stable_baselines3_ppo.py", out=tmp_path, steps=128, envs=4, episode_s=0.2)
    model = PPO.load(tmp_path / "model.zip")
    assert model.num_timesteps == 128 and {episode["l"] for episode in model.ep_info_buffer} == {10}
    assert (tmp_path / "normalizer.pkl").exists() and "return: " in capsys.readouterr().out
    assert PolicyFile(tmp_path / "policy.onnx").info.training.learner == "sb3-ppo"


def test_a_custom_task_is_trained_exported_and_scored(tmp_path, capsys):
    run("custom_task.py", out=tmp_path / "run", steps=256, envs=8)
    info = PolicyFile(tmp_path / "run" / "policy.onnx").info
    assert info.task == "go2-squat" and [command.name for command in info.commands] == ["height"]
    assert "height_error: 0." in capsys.readouterr().out
