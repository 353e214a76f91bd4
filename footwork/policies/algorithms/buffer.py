"""The replay buffer, and n-step returns from it."""

import torch
from torch import Generator, Tensor

from footwork.errors import UserError
from footwork.policies.algorithms.base import State, load_into
from footwork.policies.algorithms.memory import free_bytes

# The observations' keys in a buffer or a rollout. They are stored in checkpoints, so they cannot change.
ACTOR_OBS, CRITIC_OBS, NEXT_ACTOR_OBS, NEXT_CRITIC_OBS = "seen", "known", "final_seen", "final_known"


class ReplayBuffer:
    """A ring buffer of the last `length` steps of every environment."""

    def __init__(self, length: int, example: dict[str, Tensor], device: torch.device) -> None:
        """`example` is one step of all environments: a tensor (N, ...) for each column."""
        needed, free = length * sum(x.nbytes for x in example.values()), free_bytes(device)
        self.length, self.num_envs, self.device = length, len(next(iter(example.values()))), device
        if needed > free:
            raise UserError(
                f"a replay buffer of {length * self.num_envs:,} steps needs {needed / 1e9:,.2f} GB, "
                f"but {device} has {free / 1e9:,.2f} GB free; lower the learner's buffer_size"
            )
        self.columns = {
            name: torch.empty(length, *x.shape, dtype=x.dtype, device=device) for name, x in example.items()
        }
        self._rows = {name: column.flatten(0, 1) for name, column in self.columns.items()}
        self.written = 0

    @property
    def filled(self) -> int:
        """The number of steps held for each environment."""
        return min(self.written, self.length)

    def add(self, step: dict[str, Tensor]) -> None:
        """Append one step of all environments, over the oldest if the buffer is full."""
        for name, column in self.columns.items():
            column[self.written % self.length] = step[name]
        self.written += 1

    def windows(self, span: int, count: int, generator: Generator) -> Tensor:
        """Sample row indices (span, count) of consecutive steps, which never wrap from newest to oldest."""
        choices = (self.filled - span + 1) * self.num_envs
        first = torch.randint(choices, (count,), generator=generator, device=self.device)
        times = torch.arange(span, device=self.device) + (self.written - self.filled) % self.length
        return (first + self.num_envs * times[:, None]) % (self.length * self.num_envs)

    def latest(self, span: int) -> Tensor:
        """Return the row indices of the newest `span` steps."""
        rows = torch.arange(-span * self.num_envs, 0, device=self.device) + self.written * self.num_envs
        return rows % (self.length * self.num_envs)

    def read(self, name: str, rows: Tensor) -> Tensor:
        """Gather one column at row indices of any shape."""
        if rows.dim() == 1:
            return self._rows[name].index_select(0, rows)
        return self.read(name, rows.flatten()).unflatten(0, rows.shape)

    def state_dict(self) -> State:
        """Return the contents for a checkpoint, as views, since a copy would double the memory."""
        return {"written": self.written} | {name: x[: self.filled] for name, x in self.columns.items()}

    def load_state_dict(self, state: State) -> None:
        """Restore what `state_dict` returned."""
        self.written = state.get("written", 0)
        load_into({name: x[: self.filled] for name, x in self.columns.items()}, state, "buffer.")


def n_step(
    rewards: Tensor, terminated: Tensor, ended: Tensor, gamma: float, n: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute n-step returns from the first T - n + 1 steps of sequences (T, B), each within its episode.

    Returns the sums, the discounts on the value that follows (0 after a termination), and the index of
    each sum's last step, whose final observation has that value.
    """
    starts = len(rewards) - n + 1
    returns = rewards[:starts].clone()
    taken = torch.zeros_like(returns, dtype=torch.long)
    running = ~ended[:starts]
    for k in range(1, n):
        returns += gamma**k * running * rewards[k : k + starts]
        taken += running
        running &= ~ended[k : k + starts]
    last = taken + torch.arange(starts, device=rewards.device)[:, None]
    return returns, gamma ** (taken + 1) * ~terminated.gather(0, last), last
