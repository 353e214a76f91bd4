"""Train the Go2 with Stable-Baselines3's PPO, on one batched simulator, and export it."""

from pathlib import Path

import tyro
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

import footwork
from footwork.tasks.adapters.sb3 import SB3VecEnv


def main(
    out: Path = Path("runs/sb3"), steps: int = 4_000_000, envs: int = 1024, episode_s: float = 20
) -> None:
    batch = SB3VecEnv("go2-walk", envs, settings={"episode_s": episode_s}, training=True)
    env = VecNormalize(batch, gamma=0.97)
    model = PPO(
        "MlpPolicy",
        env,
        n_steps=16,
        batch_size=2 * envs,
        n_epochs=3,
        learning_rate=1e-3,
        gamma=0.97,
        policy_kwargs={"net_arch": [128, 128], "log_std_init": -1.2},
        seed=0,
        verbose=1,
    )
    model.learn(steps, log_interval=20)

    out.mkdir(parents=True, exist_ok=True)
    model.save(out / "model.zip")
    env.save(str(out / "normalizer.pkl"))  # the model is of no use without these statistics

    print(f"policy: {footwork.export_sb3(model, 'go2-walk', out / 'policy.onnx')}")

    env.training = False
    mean, spread = evaluate_policy(model, env, n_eval_episodes=envs)
    print(f"return: {mean:.2f}, standard deviation {spread:.2f}")


if __name__ == "__main__":
    tyro.cli(main)
