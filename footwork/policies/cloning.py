"""Behaviour cloning with DAgger, for a warm start where a policy's weights cannot simply be copied."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from footwork.policies import distributed
from footwork.policies.algorithms.base import Learner
from footwork.policies.algorithms.optimizer import Soap
from footwork.policies.networks.actor import Normalizer
from footwork.policies.warm_start import Mapping, Weights, set_statistics

Expert = Callable[[Tensor], Tensor]
"""Gives the actions for an environment's present state. It is told whose episodes have just begun."""

ROUNDS, ROUND_STEPS, LEAST_HORIZON = 6, 16_384, 32
UPDATES, BATCH, SEQUENCE = 100, 1024, 16
"""Gradient steps in each round, the steps in each, and those in a row that a recurrent actor gets."""
LEARNING_RATE, NOISE = 2e-3, 0.05
CLOSE_ENOUGH = 0.01
"""The RMS error of actions, whose range is 2, below which copied weights are left as they are."""


class Cloned(NamedTuple):
    """The outcome of `clone`."""

    steps: int
    """The environment steps that it took."""
    error: float
    """The RMS difference from the expert's actions, on steps that were not yet learnt from."""
    fitted: bool


class OldActor:
    """An expert that runs old weights on a new environment's observations, with a history of its own."""

    def __init__(self, weights: Weights, learner: Learner[Any], frame: Mapping, outputs: Mapping) -> None:
        self._actor, self._learner = weights.actor().to(learner.device), learner
        self._frame, self._outputs = frame, outputs
        self._memory = learner.zeros(learner.env.num_envs, self._actor.memory_size)
        self._observation = learner.zeros(learner.env.num_envs, len(weights.shift))

    def __call__(self, begun: Tensor) -> Tensor:
        """Return the old policy's actions, in the new action space."""
        size, total = len(self._frame.source), self._observation.shape[1]
        frame = self._frame(self._learner.observe().actor, self._actor.normalizer.shift[:size])
        later = torch.cat([frame, self._observation[:, : total - size]], 1)
        self._observation = torch.where(begun[:, None], frame.repeat(1, total // size), later)
        action, self._memory = self._actor(self._observation, self._memory * ~begun[:, None])
        return self._outputs(action.clamp(-1, 1))


def clone(
    learner: Learner[Any], expert: Expert, known: Tensor | None, unused: Tensor | None = None
) -> Cloned:
    """Fit a learner's actor to an expert, which drives the first round, after which the actor does.

    `known` marks the inputs whose weights and statistics were copied, and is None if nothing was. Those
    that `unused` marks end with zero weights. Inputs that are not known get their statistics here.
    """
    actor, envs = learner.actor, learner.env.num_envs
    horizon = SEQUENCE * -(-max(LEAST_HORIZON, ROUND_STEPS // envs) // SEQUENCE)
    horizon = min(horizon, 512)
    learner.generator.manual_seed(learner.derive_seed(4 + 1000 * distributed.index()))
    begun, rounds = torch.ones(envs, dtype=torch.bool, device=learner.device), []
    # A copy learns, since an optimizer makes the weights views of its own buffer.
    student = learner.build_actor(learner.settings, learner.layout, learner.initializer).to(learner.device)
    optimizer = Soap(student, max_norm=1.0, betas=(0.9, 0.97))
    for number in range(ROUNDS):
        rounds.append(data := _collect(learner, expert, begun, horizon, expert_drives=not number))
        begun = data.ended[-1]
        if not number:
            _measure_inputs(learner, data.observations, known)
            student.load_state_dict(actor.state_dict())
        squares = (data.own_actions.clamp(-1, 1) - data.actions).square().mean()
        error = float(distributed.mean_(squares).sqrt())
        if known is not None and not number and error < CLOSE_ENOUGH:
            break
        observations, actions, ended, memory = (_sequences(x) for x in zip(*(x[:4] for x in rounds)))
        normalized = actor.normalizer(observations)
        if unused is not None:
            normalized[..., unused.to(learner.device)] = 0
        for update in range(UPDATES):
            size = (BATCH // SEQUENCE,)
            rows = torch.randint(actions.shape[1], size, generator=learner.generator, device=learner.device)
            with torch.enable_grad():
                output = student.unroll(normalized[:, rows], memory[0, rows], ended[:, rows])
                loss = _loss(output, actions[:, rows], actor.squash)
                optimizer.step(loss, LEARNING_RATE * (1 - (number * UPDATES + update) / (ROUNDS * UPDATES)))
        actor.load_state_dict(student.state_dict())
        if unused is not None:
            for layer in (actor.mlp.layers[0], *([actor.gru.from_input] if actor.gru is not None else [])):
                layer.get_parameter("weight.value").detach()[:, unused.nonzero()[:, 0]] = 0
    return Cloned(len(rounds) * horizon * envs * distributed.count(), error, fitted=len(rounds) > 1)


class _Round(NamedTuple):
    """Steps (T, N, ...) with the expert's actions."""

    observations: Tensor
    actions: Tensor
    ended: Tensor
    memory: Tensor
    own_actions: Tensor


@torch.no_grad()
def _collect(
    learner: Learner[Any], expert: Expert, begun: Tensor, horizon: int, expert_drives: bool
) -> _Round:
    steps, env = [], learner.env
    for _ in range(horizon):
        observation, before = learner.observe().actor.clone(), learner.memory
        wanted = expert(begun).to(learner.device).clamp(-1, 1)
        own, memory = learner.actor(observation, before)
        action = (wanted if expert_drives else own) + NOISE * learner.noise(*own.shape)
        step = env.step(action.to(env.device))
        begun = (step.terminated | step.truncated).to(learner.device)
        learner.memory = memory * ~begun[:, None]
        steps.append((observation, wanted, begun, before, own))
    return _Round(*map(torch.stack, zip(*steps)))


def _measure_inputs(learner: Learner[Any], observations: Tensor, known: Tensor | None) -> None:
    measured, normalizer = Normalizer(learner.layout.actor).to(learner.device), learner.actor.normalizer
    measured.update(observations)
    kept = torch.tensor(False) if known is None else known
    shift = normalizer.shift.where(kept.to(learner.device), measured.shift)
    set_statistics(normalizer, shift, normalizer.scale.where(kept.to(learner.device), measured.scale))


def _sequences(rounds: tuple[Tensor, ...]) -> Tensor:
    """Cut rounds (T, N, ...) into sequences (SEQUENCE, B, ...)."""
    return torch.cat([part for x in rounds for part in x.split(SEQUENCE)], 1)


def _loss(output: Tensor, wanted: Tensor, squash: bool) -> Tensor:
    action, raw_std = output.tensor_split([wanted.shape[2]], 2)
    if squash:  # tanh never reaches its bounds, and has no gradient near them
        error = action.tanh() - wanted.clamp(-0.99, 0.99)
    else:  # past a bound that the expert is at, any action does the same
        error = (action - wanted).masked_fill((wanted.abs() == 1) & (action * wanted > 1), 0)
    return error.square().mean() + 0.01 * raw_std.square().sum(2).mean()
