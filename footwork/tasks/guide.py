"""A guide: a frozen base policy that says what it would do in the states that a learner reaches."""

from collections.abc import Mapping

import torch
from torch import Tensor

from footwork.formats.vla.base import Base, View, ask, needs_of
from footwork.tasks.env import Env
from footwork.tasks.residual import ResidualSettings, with_base
from footwork.tasks.vision.cameras import render

SAME_TARGET_RAD = 1e-3


class Guide:
    """Gives a base policy's actions for an environment's present state, in the task's own action space.

    The base is asked in every step, and only the first row of its chunk counts. It never acts, so it is told
    that the learner's last targets were its own: a base that moves by deltas would otherwise drift away.
    """

    def __init__(self, env: Env, base: Base, shared_memory: Mapping[str, slice] = {}) -> None:
        """`shared_memory` has the columns of the base's state that take parts of the learner's `Memory`."""
        with_base(env.task, base, ResidualSettings())  # which refuses a base that does not fit the task
        self._env, self._base, self._shared = env, base, shared_memory

    def __call__(self, begun: Tensor) -> Tensor:
        """Return the actions, (N, actions). Call it once a step, with a mask of the new episodes."""
        env, world, needs = self._env, self._env.world, needs_of(self._base)
        ids, said, memory = torch.arange(env.num_envs, device=env.device), env.task.instructions, world.memory
        # A reading that is not finite ends its own episode, and must not stop the others.
        readings = {name: x.nan_to_num(0, 0, 0) for name, x in env.sensors.inputs().items()}
        last_target = memory.target.where(memory.begun > 0.5, readings["joint_pos"])
        state = world.buffer("guide_state", needs.state_size) if needs.state_size else None
        if state is not None:
            for name, columns in self._shared.items():
                state[:, columns] = getattr(memory, name)
            state[begun.to(env.device)] = 0
        view = View(
            render(world, env.task.cameras, self._base.cameras, ids),
            readings["joint_pos"].numpy(force=True),
            said.now(world, ids) if said else [""] * len(ids),
        ).with_more(
            {name: x.numpy(force=True) for name, x in readings.items()},
            None if state is None else state.numpy(force=True).copy(),
            last_target.numpy(force=True),
        )
        target = world.tensor(ask(self._base, view).action_chunk[:, 0])
        nearest = env.action_towards(target).nan_to_num(0)
        if state is None:
            return nearest
        state.copy_(world.tensor(view.state))
        if "action" not in self._shared:
            return nearest
        # Targets do not show that an action pushes against a limit, as in a firm grasp, so prefer its own.
        own, controller = state[:, self._shared["action"]], env.task.controller
        reached = controller.act(own, controller.observe(env.sensors, memory)[1])[0]
        return own.where((reached - target).abs().amax(1, keepdim=True) < SAME_TARGET_RAD, nearest)

    def close(self) -> None:
        """Release the base's connection or its weights."""
        self._base.close()
