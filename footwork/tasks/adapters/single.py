"""One robot as a `gymnasium.Env`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from footwork.tasks.adapters import conversion
from footwork.tasks.adapters.camera import RENDER_MODES, Camera, check_render_mode
from footwork.tasks.adapters.conversion import Changes, as_array
from footwork.tasks.env import Env
from footwork.tasks.task import Task


class SingleEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """A task as a Gymnasium environment. Observations are the actor's; `info["critic"]` has the critic's."""

    metadata = {"render_modes": RENDER_MODES, "render_fps": 50}  # noqa: RUF012
    action_space: Box

    def __init__(
        self,
        task: str | Task,
        *,
        backend: str | None = None,
        settings: Changes = None,
        robot: str | None = None,
        task_seed: int = 0,
        render_mode: str | None = None,
        width: int = 640,
        height: int = 480,
    ) -> None:
        self.render_mode = check_render_mode(render_mode)
        task = conversion.as_task(task, settings, robot, task_seed)
        self.batch = Env(task, 1, backend=backend, threads=1, seed=task_seed, auto_reset=False)
        self.observation_space, self.action_space = conversion.boxes(self.batch)
        self.metadata = {**self.metadata, "render_fps": 1 / task.control_dt}
        self._camera = Camera(self.batch.world, width, height)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        actor, critic = self.batch.reset(seed=conversion.next_seed(self.np_random))
        return as_array(actor[0]), {"critic": as_array(critic[0])}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        step = self.batch.step(conversion.as_actions(action, self.action_space)[None])
        info: dict[str, Any] = {"critic": as_array(step.final.critic[0])}
        if self.batch.ended:
            info["metrics"] = conversion.episode_metrics(self.batch)[0]
        observation = as_array(step.final.actor[0])
        return observation, float(step.reward), bool(step.terminated), bool(step.truncated), info

    def render(self) -> Any:
        return self._camera.image(0) if self.render_mode else None

    def close(self) -> None:
        self._camera.close()
