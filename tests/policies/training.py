"""Small learners, and the means to save and compare them."""

import hashlib
import json

import safetensors.torch
import torch

from footwork.policies import LEARNERS

CASES = [(name, kind) for name in LEARNERS for kind in ("mlp", "gru")]

_NETWORK = {"hidden_sizes": (32,), "gru_size": 12}
_PPO = {"critic_hidden_sizes": (32,), "horizon": 4, "minibatch": 512, "gamma": 0.5, "learning_rate": 2e-2}
_OFF_POLICY = {
    "critic_hidden_sizes": (48,),
    "atoms": 21,
    "horizon": 4,
    "batch": 128,
    "replay_ratio": 1.25,
    "warmup": 4,
    "sequence": 4,
    "gamma": 0.5,
    "tau": 0.5,
    "learning_rate": 1e-2,
    # Not a multiple of the horizon, and small enough to wrap within five iterations.
    "buffer_size": 128 * 17,
}
SMALL = {
    "ppo": _PPO,
    "sac": _OFF_POLICY | {"initial_temperature": 0.1, "initial_std": 0.3, "target_std": 0.3},
    "td3": _OFF_POLICY | {"max_std": 0.5},
    "distill": {
        "teacher": _PPO | {"network": _NETWORK},
        "horizon": 4,
        "minibatch": 128,
        "learning_rate": 1e-2,
    },
}


def build(name, kind, toy, *, iterations=10, seed=0, envs=128, **overrides):
    """A learner whose schedules end after `iterations`."""
    cls = LEARNERS[name]
    settings = cls.Settings(**SMALL[name] | {"network": _NETWORK | {"kind": kind}} | overrides)
    steps = iterations * envs * settings.horizon
    return cls(toy(envs), settings, total_steps=steps, seed=seed, device=torch.device("cpu"))


def train(*args, **kwargs):
    return finish(build(*args, **kwargs))


def finish(learner):
    while learner.steps < learner.total_steps:
        learner.iterate()
    return learner


@torch.no_grad()
def miss(actor, toy):
    """The mean squared distance from the goal, on new episodes. Standing still scores 1/6."""
    env, memory, total = toy(256, seed=1), torch.zeros(256, actor.memory_size), 0.0
    env.age.zero_()
    for _ in range(env.limit):
        action, memory = actor(env.observations.actor, memory)
        total += 1 - env.step(action).reward.mean().item()
    return total / env.limit


def leaves(state, prefix=""):
    flat = {}
    for key, value in state.items():
        assert not {".", "/"} & set(key)
        flat |= leaves(value, f"{prefix}{key}/") if isinstance(value, dict) else {prefix + key: value}
    return flat


def to_bytes(state):
    """As safetensors and JSON, which refuse anything else."""
    flat = leaves(state)
    tensors = {key: flat.pop(key) for key in list(flat) if isinstance(flat[key], torch.Tensor)}
    return json.dumps(flat).encode() + b"\n" + safetensors.torch.save(tensors)


def from_bytes(data):
    scalars, tensors = data.split(b"\n", 1)
    state = {}
    for path, value in (json.loads(scalars) | safetensors.torch.load(tensors)).items():
        node = state
        for parent in path.split("/")[:-1]:
            node = node.setdefault(parent, {})
        node[path.split("/")[-1]] = value
    return state


def save(learner):
    return to_bytes({"learner": learner.state_dict(), "env": learner.env.state_dict()})


def load(learner, data):
    state = from_bytes(data)
    learner.env.load_state_dict(state["env"])
    learner.load_state_dict(state["learner"])
    return learner


def digest(state):
    return hashlib.sha256(to_bytes(state)).hexdigest()
