"""A batch of robots as a `gymnasium.vector.VectorEnv`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from footwork.errors import UserError
from footwork.tasks.adapters import conversion
from footwork.tasks.adapters.camera import RENDER_MODES, Camera, check_render_mode
from footwork.tasks.adapters.conversion import Changes, as_array
from footwork.tasks.env import Env
from footwork.tasks.interface import Step
from footwork.tasks.task import Task

Info = dict[str, Any]
Result = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]
MODES = (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP)


class BatchedEnv(VectorEnv):
    """A task as a Gymnasium vector environment, with the infos of Gymnasium's own over `SingleEnv`."""

    metadata = {"render_modes": RENDER_MODES, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    action_space: Box

    def __init__(
        self,
        task: str | Task,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        backend: str | None = None,
        settings: Changes = None,
        robot: str | None = None,
        task_seed: int = 0,
        threads: int | None = None,
        training: bool = False,
        render_mode: str | None = None,
        width: int = 640,
        height: int = 480,
    ) -> None:
        if autoreset_mode not in (*MODES, *(mode.value for mode in MODES)):
            raise UserError(f"autoreset_mode must be 'NextStep' or 'SameStep', not {autoreset_mode!r}")
        self.autoreset_mode, self.render_mode = AutoresetMode(autoreset_mode), check_render_mode(render_mode)
        task = conversion.as_task(task, settings, robot, task_seed)
        self.batch = Env(task, num_envs, backend=backend, threads=threads, seed=task_seed, training=training)
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = conversion.boxes(self.batch)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)  # type: ignore[assignment]
        self.metadata = {
            **self.metadata,
            "autoreset_mode": self.autoreset_mode,
            "render_fps": 1 / task.control_dt,
        }
        self._camera = Camera(self.batch.world, width, height)
        # For the step that starts their next episode.
        self._waiting = torch.zeros(num_envs, dtype=torch.bool, device=self.batch.device)

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, Info]:
        """Start new episodes. The batch has one random stream, so a list of seeds is folded into one."""
        if isinstance(seed, Sequence):
            seed = conversion.next_seed(np.random.default_rng(seed))
        super().reset(seed=seed)
        if options and "reset_mask" in options:
            chosen = torch.tensor(options["reset_mask"], dtype=torch.bool, device=self.batch.device)
            if chosen.shape != (self.num_envs,) or seed is not None:
                raise UserError(f"a reset_mask is {self.num_envs} booleans, and takes no seed")
            actor, critic = self.batch.reset(chosen)
            self._waiting &= ~chosen
        else:
            actor, critic = self.batch.reset(seed=conversion.next_seed(self.np_random))
            self._waiting[:] = False
        return as_array(actor), self._info(critic)

    def step(self, actions: np.ndarray) -> Result:
        action = conversion.as_actions(actions, self.action_space).to(self.batch.device)
        if self.autoreset_mode == AutoresetMode.NEXT_STEP:
            step, info = self._reset_in_next_step(action)
        else:
            step, info = self._reset_in_same_step(action)
        actor, reward = as_array(step.observations.actor), as_array(step.reward)
        return actor, reward, as_array(step.terminated), as_array(step.truncated), info

    def render(self) -> tuple[Any, ...] | None:
        return tuple(map(self._camera.image, range(self.num_envs))) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_camera"):  # Gymnasium may close an environment whose construction failed
            self._camera.close()

    def _reset_in_next_step(self, action: torch.Tensor) -> tuple[Step, Info]:
        """No environment can sit a step out, so those that wait take one that is then thrown away."""
        waiting = self._waiting
        step = self.batch.step(action.masked_fill(waiting[:, None], 0.0))
        if waiting.any():
            for shown, first in zip(step.final, self.batch.reset(waiting)):
                shown[waiting] = first[waiting]
            for values in (step.reward, step.terminated, step.truncated):
                values[waiting] = 0
        self._waiting = step.terminated | step.truncated
        info = self._info(step.final.critic)
        return step._replace(observations=step.final), info | self._metrics(as_array(self._waiting))

    def _reset_in_same_step(self, action: torch.Tensor) -> tuple[Step, Info]:
        step = self.batch.step(action)
        info, ended = self._info(step.observations.critic), as_array(step.terminated | step.truncated)
        if ended.any():
            final_obs = np.full(self.num_envs, None)
            for i in np.flatnonzero(ended):
                final_obs[i] = as_array(step.final.actor[i])
            final_info = {"critic": as_array(step.final.critic), **self._metrics(ended)}
            info |= _masked({"final_obs": final_obs, "final_info": _masked(final_info, ended)}, ended)
        return step, info

    def _info(self, critic: torch.Tensor) -> Info:
        return _masked({"critic": as_array(critic)}, np.ones(self.num_envs, bool))

    def _metrics(self, ended: np.ndarray) -> Info:
        episodes = self.batch.ended
        if episodes is None or not ended.any():
            return {}
        metrics = {name: np.zeros(self.num_envs) for name in episodes.metrics}
        for name, values in episodes.metrics.items():
            metrics[name][as_array(episodes.ids)] = as_array(values)
        return _masked({"metrics": _masked(metrics, ended)}, ended)


def _masked(info: Info, present: np.ndarray) -> Info:
    """Gymnasium says under `_key` which environments have a value for `key`."""
    return info | {f"_{key}": present.copy() for key in info if not key.startswith("_")}
