MODULES = {
    "formats.clip": "formats.motion.clip",
    "formats.motion.header": "formats.motion.table",
    "replay.findings": "replay.panels",
    "replay.layout": "replay.viewer",
    "replay.vision": "replay.panels",
    "policies.actor": "policies.networks.actor",
    "policies.buffer": "policies.algorithms.buffer",
    "policies.capacity": "policies.algorithms.memory",
    "policies.critics": "policies.networks.critics",
    "policies.distill": "policies.algorithms.distill",
    "policies.learner": "policies.algorithms.base",
    "policies.normalizer": "policies.networks.actor",
    "policies.off_policy": "policies.algorithms.off_policy",
    "policies.optimizer": "policies.algorithms.optimizer",
    "policies.overlap": "policies.algorithms.overlap",
    "policies.ppo": "policies.algorithms.ppo",
    "policies.ranks": "policies.distributed",
    "policies.sac": "policies.algorithms.sac",
    "policies.sb3.actor": "policies.sb3.adapters",
    "policies.sb3.saving": "policies.sb3.adapters",
    "policies.sb3.vec_env": "policies.sb3.adapters",
    "policies.soap": "policies.algorithms.optimizer",
    "policies.state": "policies.algorithms.base",
    "policies.symmetry": "policies.networks.symmetry",
    "policies.td3": "policies.algorithms.td3",
    "policies.threads": "policies.algorithms.overlap",
}

NAMES = {
    "formats.motion.archive": {"ROOT_COLUMNS": "formats.motion.clip:ROOT"},
    "formats.recording": {"VELOCITY_COMMANDS": "retired.learners:VELOCITY_COMMANDS"},
    "replay.plots": {"COMMAND_TITLES": "retired.learners:COMMAND_TITLES"},
    "policies.networks": {"Widths": "policies.networks.layers:HiddenSizes"},
    "policies.distill": {"reveal": "as_privileged"},
    "policies.learner": {"Spread": "Std"},
    "policies.normalizer": {"SMALLEST_SPREAD": "MIN_STD"},
    "policies.ppo": {"LARGEST_WEIGHT": "MAX_IMPORTANCE_WEIGHT"},
    "policies.sb3.vec_env": {"Running": "SB3VecEnv"},
    "policies.soap": {
        "Axes": "Preconditioner",
        "MEMORY": "SHAMPOO_BETA",
        "TURN_EVERY": "PRECONDITION_FREQUENCY",
    },
}

MEMBERS = {
    "policies.networks.layers:NetworkSettings": {
        "widths": "hidden_sizes",
        "memory": "gru_size",
        "zero_start": "zero_init",
    },
    "policies.algorithms.base:LearnerSettings": {"final_rate": "final_lr_fraction"},
    "policies.algorithms.ppo:PPOSettings": {"critic_widths": "critic_hidden_sizes"},
    "policies.algorithms.off_policy:OffPolicySettings": {
        "critic_widths": "critic_hidden_sizes",
        "twins": "q_reduction",
        "reuse": "replay_ratio",
        "actor_every": "policy_delay",
        "actor_delay": "critic_warmup",
    },
    "policies.algorithms.td3:TD3Settings": {"noise_memory": "noise_correlation"},
    "policies.algorithms.distill:DistillSettings": {"teacher_share": "teacher_fraction"},
    "policies.algorithms.distill:Distill": {"seen": "actor_obs", "labels": "teacher_actions"},
    "policies.algorithms.optimizer:Optimizer": {"momentum": "exp_avg", "power": "exp_avg_sq"},
    "policies.algorithms.optimizer:Soap": {"axes": "preconditioners"},
    "policies.algorithms.optimizer:Preconditioner": {
        "watch": "update_preconditioner",
        "turn": "update_basis",
        "enter_": "project",
        "leave_": "project_back",
    },
    "policies.algorithms.optimizer:Preconditioner.update_basis": {
        "momentum": "exp_avg",
        "power": "exp_avg_sq",
    },
    "policies.algorithms.ppo:PPO": {"unexplained": "unexplained_variance"},
    "policies.algorithms.ppo:Rollout": {
        "seen": "actor_obs",
        "known": "critic_obs",
        "final": "final_critic_obs",
    },
    "policies.algorithms.ppo:Batch": {"seen": "actor_obs", "known": "critic_obs"},
    "policies.algorithms.ppo:gae": {"following": "next_values"},
    "policies.algorithms.sac:SAC": {"spread_offset": "std_offset"},
    "policies.algorithms.td3:TD3": {"wander": "ou_noise"},
    "policies.networks.symmetry:Layout": {"spread": "action_std"},
}

TERMS = {"clip_fraction": "clipped_share", "buffer_fraction": "buffer_share"}

KEYWORDS = {
    "policies.networks.actor:Actor": {"spread": "with_std"},
    "policies.networks.layers:MLP": {"widths": "hidden_sizes"},
    "policies.networks.critics:Critics": {"widths": "hidden_sizes"},
}
