"""The two ways to train a base's own head, as loops that can be stopped and resumed: PPO, and DAgger."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from footwork.formats.dataset.layout import Demonstration
from footwork.policies.algorithms.base import State, load_into
from footwork.policies.vla.dagger import Dagger, DaggerSettings, Lessons, advantage_weights
from footwork.policies.vla.flow_ppo import Chain, Experience, FlowPPO, FlowSettings, NoisyFlow
from footwork.workflows.vla.drivers import Driver
from footwork.workflows.vla.rollouts import Episodes, Student, run_episodes
from footwork.workflows.vla.sources import ahead, joined, supervised_rows

OFFLINE_UPDATES = 50
"""The gradient steps in one iteration of a run that only learns from datasets."""


class Tuner(ABC):
    """A run in iterations, each of which plays an episode in every environment of every task."""

    def __init__(self, student: Student, drivers: Sequence[Driver], steps: int, seed: int) -> None:
        self.student, self.drivers, self.seed = student, drivers, seed
        self.done, self.total = 0, steps
        self.generator = torch.Generator().manual_seed(seed)

    def train(self) -> Iterator[dict[str, float]]:
        """Train from where it stands, and yield metrics after each iteration."""
        while self.done < self.total:
            # Seeding from the step count leaves no generator to save.
            own, *seeds = np.random.SeedSequence([self.seed, self.done]).generate_state(1 + len(self.drivers))
            self.generator.manual_seed(int(own))
            played = [self._play(driver, int(seed)) for driver, seed in zip(self.drivers, seeds)]
            self.done += sum(x.steps for x in played) or min(OFFLINE_UPDATES, self.total - self.done)
            metrics = {f"learner/{name}": x for name, x in self._learn().items()}
            for driver, episodes in zip(self.drivers, played):
                name = "success" if len(played) == 1 else driver.env.task.name
                metrics[f"episode/{name}"] = episodes.succeeded.float().mean().item()
            returns = [x.rewards.sum(0).mean().item() for x in played]
            yield metrics | ({"episode/return": float(np.mean(returns))} if played else {})

    def state_dict(self) -> State:
        """All that training needs to go on bit for bit."""
        return {"done": self.done, **self._tensors()}

    def load_state_dict(self, state: State) -> None:
        """Go on from a `state_dict`."""
        self.done = state["done"]
        load_into(self._tensors(), state)

    @abstractmethod
    def _play(self, driver: Driver, seed: int) -> Episodes:
        """Play one task's episodes, and keep what there is to learn from."""

    @abstractmethod
    def _learn(self) -> dict[str, float]: ...

    @abstractmethod
    def _tensors(self) -> State: ...

    def _noise(self, inputs: Tensor) -> Tensor:
        return torch.randn(len(inputs), self.student.head.size, generator=self.generator)


class FlowTuner(Tuner):
    """PPO through the flow, on the tasks' rewards."""

    def __init__(
        self, student: Student, drivers: Sequence[Driver], steps: int, seed: int, settings: FlowSettings
    ) -> None:
        super().__init__(student, drivers, steps, seed)
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            policy = NoisyFlow(student.head, settings, student.follow_steps)
            self._ppo = FlowPPO(policy, [x.env.spaces.critic for x in drivers], self.generator)
        self._experience: list[Experience] = []

    def _play(self, driver: Driver, seed: int) -> Episodes:
        chains: list[Chain] = []

        def act(inputs: Tensor, _: Tensor) -> Tensor:
            end, chain = self._ppo.policy.sample(inputs, self._noise(inputs), self.generator)
            chains.append(chain)
            return end

        x = run_episodes(self.student, driver, seed, act, is_taught=False)
        stacked = Chain(*map(torch.stack, zip(*chains)))
        self._experience.append(
            Experience(x.inputs, stacked, x.privileged, x.rewards, x.running, x.terminated)
        )
        return x

    def _learn(self) -> dict[str, float]:
        experience, self._experience = self._experience, []
        return self._ppo.learn(experience, min(self.done / self.total, 1))

    def _tensors(self) -> State:
        return self._ppo.tensors()


class DaggerTuner(Tuner):
    """The student drives, and learns the chunk that each driver would give from there.

    With no drivers it learns only from `add_episodes`, and its steps are gradient steps.
    """

    def __init__(
        self, student: Student, drivers: Sequence[Driver], steps: int, seed: int, settings: DaggerSettings
    ) -> None:
        super().__init__(student, drivers, steps if drivers else settings.updates, seed)
        self._dagger = Dagger(student.head, settings, self.generator)

    def add_episodes(self, episodes: Iterable[Demonstration]) -> None:
        """Learn also from one dataset's demonstrations or takeovers. Only their features are kept."""
        head, settings, lessons, takeovers = self.student.head, self._dagger.settings, [], []
        for x in episodes:
            joint_pos, chunks = joined([x.joint_pos]), joined([ahead(x.joint_target, head.chunk)])
            inputs = self.student.inputs(x.images, joint_pos, [x.instruction] * len(joint_pos))
            lessons.append(
                Lessons(inputs, head.point_of(chunks, joint_pos), joined([supervised_rows(x, head.chunk)]))
            )
            takeovers += [] if x.intervention is None else [torch.from_numpy(x.intervention)]
        if takeovers and settings.takeover_penalty:
            seen = [x.inputs for x in lessons]
            weights = advantage_weights(seen, takeovers, settings, self.student.follow_steps, self.generator)
            lessons = [
                x._replace(weights=y[:, None].expand(-1, head.chunk)) for x, y in zip(lessons, weights)
            ]
        self._dagger.add(Lessons(*map(torch.cat, zip(*lessons))))

    @property
    def lessons(self) -> Lessons:
        """All that it learns from."""
        return self._dagger.lessons

    def load_state_dict(self, state: State) -> None:
        self._dagger.lessons = Lessons(**state["lessons"])
        super().load_state_dict(state)

    def _play(self, driver: Driver, seed: int) -> Episodes:
        head, points = self.student.head, []

        def act(inputs: Tensor, joint_pos: Tensor) -> Tensor:
            points.append(head.point_of(driver.chunk(head.chunk).cpu(), joint_pos))
            return head(inputs, self._noise(inputs))

        x = run_episodes(self.student, driver, seed, act, is_taught=True)
        weights = x.running.flatten()[:, None].float().expand(-1, head.chunk)
        self._dagger.add(Lessons(x.inputs.flatten(0, 1), torch.cat(points), weights))
        return x

    def _learn(self) -> dict[str, float]:
        return self._dagger.learn(self.done / self.total)

    def _tensors(self) -> State:
        return self._dagger.tensors()
