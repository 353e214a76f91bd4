"""A batch of robots as a Stable-Baselines3 `VecEnv`."""

import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from footwork.errors import UserError
from footwork.tasks.adapters import conversion
from footwork.tasks.adapters.camera import Camera, check_render_mode
from footwork.tasks.adapters.conversion import Changes, as_array
from footwork.tasks.env import Env
from footwork.tasks.task import Task


class SB3VecEnv(VecEnv):
    """A task as a `VecEnv` that reports episodes as `Monitor` does. Its environments share all attributes."""

    def __init__(
        self,
        task: str | Task,
        num_envs: int,
        *,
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
        self.num_envs, self.render_mode = num_envs, check_render_mode(render_mode)
        task = conversion.as_task(task, settings, robot, task_seed)
        self.batch = Env(task, num_envs, backend=backend, threads=threads, seed=task_seed, training=training)
        super().__init__(num_envs, *conversion.boxes(self.batch))
        self.metadata["render_fps"] = 1 / task.control_dt  # type: ignore[assignment]
        self._camera = Camera(self.batch.world, width, height)
        self._all_actions: Any = batch_space(self.action_space, num_envs)
        self._generator, self._began = np.random.default_rng(), time.monotonic()

    def reset(self) -> np.ndarray:
        if self._seeds[0] is not None:
            self._generator = np.random.default_rng(self._seeds[0])
        self._reset_seeds()
        self._reset_options()
        actor, critic = self.batch.reset(seed=conversion.next_seed(self._generator))
        self.reset_infos = [{"critic": row} for row in as_array(critic)]
        return as_array(actor)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = conversion.as_actions(actions, self._all_actions)

    def step_wait(self) -> VecEnvStepReturn:
        step = self.batch.step(self._actions)
        infos: list[dict[str, Any]] = [
            {"critic": critic, "TimeLimit.truncated": truncated}
            for critic, truncated in zip(as_array(step.final.critic), step.truncated.tolist())
        ]
        if ended := self.batch.ended:
            metrics, elapsed_s = conversion.episode_metrics(self.batch), time.monotonic() - self._began
            for i, total, seconds in zip(ended.ids.tolist(), ended.returns.tolist(), ended.seconds.tolist()):
                length = round(seconds / self.batch.task.control_dt)
                infos[i]["episode"] = {"r": total, "l": length, "t": round(elapsed_s, 6)}
                infos[i]["terminal_observation"] = as_array(step.final.actor[i])
                infos[i]["metrics"] = metrics[i]
                self.reset_infos[i] = {"critic": as_array(step.observations.critic[i])}
        dones = as_array(step.terminated | step.truncated)
        return as_array(step.observations.actor), as_array(step.reward), dones, infos

    def get_images(self) -> list[np.ndarray | None]:
        return [self._camera.image(i) if self.render_mode else None for i in range(self.num_envs)]

    def close(self) -> None:
        self._camera.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Read an attribute of this object, or else of its `Env`."""
        value = getattr(self._owner(attr_name), attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._require_all(attr_name, indices)
        setattr(self._owner(attr_name), attr_name, value)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        """Call the method once, for the whole batch."""
        self._require_all(method_name, indices)
        return [getattr(self._owner(method_name), method_name)(*method_args, **method_kwargs)] * self.num_envs

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        # SB3 asks about Monitor to learn whether infos carry episode statistics.
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def _owner(self, name: str) -> object:
        return self.batch if not hasattr(self, name) and hasattr(self.batch, name) else self

    def _require_all(self, name: str, indices: VecEnvIndices) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise UserError(f"all environments of a batch share {name!r}; leave out indices")
