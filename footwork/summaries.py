"""A line about each backend and learner, apart from their code, so that `footwork list` needs no torch."""

BACKENDS = {
    "lanes": "The model compiled to SIMD code for this CPU",
    "lanes-simplified": "lanes, doing without what it lacks, such as noslip, and saying so",
    "mujoco": "MuJoCo itself; the reference, which runs any model",
    "warp": "MuJoCo Warp, for NVIDIA GPUs; needs the warp extra",
    "isaaclab": "Isaac Lab 3 on its Newton physics; needs the isaaclab extra",
    "cpu": "lanes if it supports the model, else mujoco",
    "auto": "warp if there is a CUDA device that it can use for the model, else as cpu",
}
LEARNERS = {
    "ppo": "Proximal policy optimization: cheap updates, best when simulation is fast",
    "sac": "Soft actor-critic: few environment steps, and exploration that tunes itself",
    "td3": "Twin delayed DDPG: few environment steps, with a deterministic actor and fixed noise",
    "distill": "A PPO teacher with privileged observations, then a student that has only the sensors",
    "sb3-ppo": "Stable-Baselines3's PPO",
    "sb3-sac": "Stable-Baselines3's SAC",
    "sb3-td3": "Stable-Baselines3's TD3",
}
