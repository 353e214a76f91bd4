"""Tiny environments with known answers."""

import torch

from footwork.tasks.interface import Mirror, Observations, Spaces, Step, Symmetry


class Toy:
    """Episodes of `limit` steps, each with a hidden `goal` drawn from [-0.5, 0.5]^2."""

    device = torch.device("cpu")
    spaces: Spaces
    limit = 8

    def __init__(self, num_envs=32, seed=0):
        self.num_envs = num_envs
        self.generator = torch.Generator().manual_seed(seed)
        self.age = torch.arange(num_envs) % self.limit
        self.goal = self.draw()

    def draw(self):
        return torch.rand(self.num_envs, 2, generator=self.generator) - 0.5

    def look(self):
        raise NotImplementedError

    def reward(self, action):
        return 1 - (action - self.goal).square().sum(1)

    def fell(self):
        return torch.zeros(self.num_envs, dtype=torch.bool)

    @property
    def observations(self):
        # Column-major, as real environments give them.
        return Observations(*(x.T.contiguous().T.clone() for x in self.look()))

    def step(self, action):
        reward = self.reward(action.clamp(-1, 1))
        self.age = self.age + 1
        final, terminated = self.observations, self.fell()
        truncated = (self.age >= self.limit) & ~terminated
        ended = terminated | truncated
        self.age = self.age.masked_fill(ended, 0)
        self.goal = torch.where(ended[:, None], self.draw(), self.goal)
        return Step(self.observations, reward, terminated, truncated, final)

    def state_dict(self):
        return {"age": self.age.clone(), "goal": self.goal.clone(), "generator": self.generator.get_state()}

    def load_state_dict(self, state):
        self.age, self.goal = state["age"].clone(), state["goal"].clone()
        self.generator.set_state(state["generator"])


class Match(Toy):
    """The best action is the goal. The mirror swaps its elements and flips their signs."""

    swap = Mirror((1, 0), (-1.0, -1.0))
    spaces = Spaces(2, 3, 2, Symmetry(swap, Mirror.join([swap, Mirror.signs(1.0)]), swap))

    def look(self):
        return self.goal, torch.cat([self.goal, self.age[:, None] / self.limit], 1)


class Offset(Toy):
    """The goal is seen with mean 100 and a spread of about 0.01."""

    spaces = Spaces(2, 2, 2)

    def look(self):
        return 100 + 0.035 * self.goal, 100 + 0.035 * self.goal


class Recall(Toy):
    """The actor sees the goal in an episode's first step only. The critic always does."""

    spaces = Spaces(3, 3, 2)
    limit = 4

    def look(self):
        first = (self.age == 0)[:, None].float()
        return torch.cat([first * self.goal, first], 1), torch.cat([self.goal, first], 1)


class Survive(Toy):
    """Reward 1 at each step. Doomed episodes fall in their last step, and show their age; others time out.

    Each episode is doomed with even odds, so a value taken from after a reset is wrong.
    """

    spaces = Spaces(2, 2, 2)

    def look(self):
        doomed = (self.goal[:, 0] > 0).float()
        actor_obs = torch.stack([doomed, doomed * self.age / self.limit], 1)
        return actor_obs, actor_obs

    def reward(self, action):
        return torch.ones(self.num_envs)

    def fell(self):
        return (self.goal[:, 0] > 0) & (self.age >= self.limit)
