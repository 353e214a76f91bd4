"""The base classes of learners, and their state as nested dicts, which can be saved without pickles."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import torch
from pydantic import Field
from torch import Generator, Tensor, nn

from footwork import renaming
from footwork.errors import UserError
from footwork.formats.settings import Settings
from footwork.policies import distributed
from footwork.policies.algorithms.memory import free_bytes, keep_freed_memory
from footwork.policies.algorithms.overlap import Overlap, torch_threads
from footwork.policies.algorithms.workers import SHARD_STEPS, Workers
from footwork.policies.networks.actor import Actor, Deployable
from footwork.policies.networks.layers import NetworkSettings
from footwork.policies.networks.symmetry import Layout
from footwork.tasks.interface import Environment, Observations, Spaces, Step

State = dict[str, Any]
"""Values are tensors, JSON scalars or further states. Keys hold no dot or slash."""


def tensors_of(module: nn.Module) -> State:
    """Return a module's live parameters and buffers as a nested state."""
    state: State = {}
    for name, tensor in module.state_dict().items():
        *parents, leaf = name.split(".")
        node = state
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = tensor
    return state


def copy_of(live: State) -> State:
    """Copy a state to the CPU, into tensors that share no memory."""
    return {k: v.to("cpu", copy=True) if isinstance(v, Tensor) else copy_of(v) for k, v in live.items()}


def load_into(live: State, saved: State, path: str = "") -> None:
    """Overwrite every tensor of `live` in place, since other tensors may be views of it."""
    for key, target in live.items():
        source, name = saved.get(key), path + key
        if isinstance(target, dict) and isinstance(source, dict):
            load_into(target, source, f"{name}.")
        elif isinstance(target, Tensor) and isinstance(source, Tensor) and source.shape == target.shape:
            target.detach().copy_(source)
        else:
            fault = "is missing" if source is None else "has another size"
            raise UserError(
                f"the checkpoint's {name} {fault}; use the task, learner settings "
                "and number of environments that it was trained with"
            )


LARGE_BYTES = 10**8
"""Allocations above this size are first checked against the free memory."""

Fraction = Annotated[float, Field(ge=0, le=1)]
Discount = Annotated[float, Field(ge=0, lt=1)]
Std = Annotated[float, Field(gt=0, le=1)]


class LearnerSettings(Settings):
    """The hyperparameters that all of footwork's own learners have."""

    network: NetworkSettings = NetworkSettings()
    """The actor's architecture."""
    symmetry: bool = True
    """Tie the networks' left and right sides, if the task has a mirror."""
    precision: Literal["float32", "bfloat16", "auto"] = "float32"
    """The hidden layers' dtype in training. auto takes bfloat16 where the hardware supports it."""
    final_lr_fraction: Fraction = 0.1
    """The learning rate falls linearly to this fraction of its initial value."""


class OverlapSettings(LearnerSettings):
    """The hyperparameters of a learner that can collect and learn at the same time."""

    overlap: bool = False
    """Collect the next steps while learning from the last ones, with an actor that is one iteration old."""


def overlaps(settings: Settings) -> bool:
    """Tell whether these settings have collection and learning run at the same time."""
    return isinstance(settings, OverlapSettings) and settings.overlap


class GpuPreset(NamedTuple):
    """A learner's hyperparameters, environment count and run length for training on a GPU."""

    settings: dict[str, Any]
    """Overrides of the default settings, nested as the settings are."""
    envs: int
    steps: int


T = TypeVar("T", bound=Settings)
S = TypeVar("S", bound=LearnerSettings)


class Trainer(ABC, Generic[T]):
    """The interface between the training loop and a learner, be it ours or another library's."""

    Settings: ClassVar[type]
    description: ClassVar[str]
    gpu_preset: ClassVar[GpuPreset]
    steps: int
    """Environment steps so far, summed over the environments of every rank."""

    @abstractmethod
    def __init__(
        self, env: Environment, settings: T, *, total_steps: int, seed: int, device: torch.device
    ) -> None: ...

    @abstractmethod
    def iterate(self) -> dict[str, float]:
        """Collect some experience, learn from it, and return metrics."""

    @abstractmethod
    def state_dict(self) -> State:
        """Return the state for a checkpoint, which includes the keys `steps` and `actor`."""

    @abstractmethod
    def load_state_dict(self, state: State) -> None:
        """Resume from what `state_dict` returned."""

    @classmethod
    @abstractmethod
    def restore_actor(cls, settings: T, spaces: Spaces, state: State) -> Deployable:
        """Build a frozen actor on the CPU from `state["actor"]`, without an environment."""


class Learner(Trainer[S]):
    """The base class of footwork's own learners, which train `actor`. All randomness comes from `seed`."""

    @torch_threads(1)
    def __init__(
        self, env: Environment, settings: S, *, total_steps: int, seed: int, device: torch.device
    ) -> None:
        self.env, self.settings, self.total_steps, self.seed = env, settings, total_steps, seed
        self.device = torch.device(device)
        self.steps = self._steps_to_learn_from = 0
        mixed = (
            has_bfloat16(self.device) if settings.precision == "auto" else settings.precision == "bfloat16"
        )
        self.dtype = torch.bfloat16 if mixed else torch.float32
        self.layout = Layout.of(env.spaces, settings.symmetry)
        self.generator = Generator(self.device)
        # Weights are drawn on the CPU, so that they are the same on every device.
        self.initializer = Generator().manual_seed(self.derive_seed(0))
        self.actor = self._new_actor().to(self.device)
        """The live network. To move or export it, take a copy from `restore_actor`."""
        self.actor.normalizer.update(self.observe().actor)
        self.memory = self.zeros(env.num_envs, self.actor.memory_size)
        self.workers = Workers(self.device)
        simulator = getattr(env, "sim", None)
        self._overlap = Overlap(self.device, self.workers, simulator) if overlaps(settings) else None
        self.acting = copy.deepcopy(self.actor) if self._overlap else self.actor
        """The actor that collects. With overlap, it is a copy from the start of the iteration."""
        self._acting_generator = Generator(self.device) if self._overlap else self.generator
        self._build()
        keep_freed_memory()

    def _new_actor(self) -> Actor:
        return self.build_actor(self.settings, self.layout, self.initializer)

    def iterate(self) -> dict[str, float]:
        # Torch's thread count says how many threads to use, but they share jobs and not operations.
        self.workers.threads = threads = torch.get_num_threads()
        with torch_threads(1):
            return self._iterate(threads)

    def _iterate(self, threads: int) -> dict[str, float]:
        # Seeding from the step count leaves no generator state to save, so a run can resume on any device.
        self.generator.manual_seed(self.derive_seed(1 + distributed.index() * 1000, self.steps))
        if self._overlap is None:
            self._run_collect()
            self._hand_over()
            return self._run_learn()
        self._acting_generator.manual_seed(self.derive_seed(3 + distributed.index() * 1000, self.steps))
        self._steps_to_learn_from = self.steps
        self._publish()
        metrics = self._overlap.run(self._run_collect, self._run_learn, threads)
        self._hand_over()
        return metrics

    def _run_collect(self) -> None:
        with torch.no_grad():
            self._collect()

    def _run_learn(self) -> dict[str, float]:
        with torch.enable_grad():
            return renaming.Terms({name: float(value) for name, value in self._learn().items()})

    def _publish(self) -> None:
        """With overlap, copy what collecting reads and learning changes."""
        with torch.no_grad():
            for copied, live in self._published:
                copied.copy_(live)

    @cached_property
    def _published(self) -> list[tuple[Tensor, Tensor]]:
        return list(zip(self.acting.state_dict().values(), self.actor.state_dict().values()))

    def _hand_over(self) -> None:
        """Give what was collected to the learning side. Neither side is running."""
        self._steps_to_learn_from = self.steps

    @torch_threads(1)
    def state_dict(self) -> State:
        """Return the state for a checkpoint. Save it before the next `iterate`: its replay buffer is live."""
        return {"steps": self.steps, "seed": self.seed, **copy_of(self._tensors())}

    def load_state_dict(self, state: State) -> None:
        load_into(self._tensors(), state)
        if not all(isinstance(state.get(key), int) for key in ("steps", "seed")):
            raise UserError("the checkpoint has no step count or seed; resume from another one")
        self.steps, self.seed = state["steps"], state["seed"]

    @classmethod
    def restore_actor(cls, settings: S, spaces: Spaces, state: State) -> Actor:
        actor = cls.build_actor(settings, Layout.of(spaces, settings.symmetry), Generator())
        load_into({"actor": tensors_of(actor)}, state)
        return actor.requires_grad_(False).eval()

    @classmethod
    @abstractmethod
    def build_actor(cls, settings: S, layout: Layout, generator: Generator) -> Actor:
        """Build an untrained actor."""

    @abstractmethod
    def value(self, observations: Observations) -> Tensor:
        """Estimate the discounted return, (N,), with the critic. A recurrent actor starts afresh."""

    @abstractmethod
    def _build(self) -> None:
        """Make the critics, optimizers and storage."""

    @abstractmethod
    def _collect(self) -> None:
        """Step the environment with the `acting` network, and store the experience."""

    @abstractmethod
    def _learn(self) -> dict[str, Tensor | float]:
        """Update the networks from the stored experience, and return metrics."""

    def _tensors(self) -> State:
        """The live tensors that outlast an iteration. Subclasses add theirs."""
        return {"actor": tensors_of(self.actor), "memory": self.memory}

    def observe(self) -> Observations:
        """Return the current observations, on the learner's device."""
        return self._fetch(self.env.observations)

    def act(self, action: Tensor, memory: Tensor) -> Step:
        """Step the environment, and keep the actor's new `memory` where the episode goes on."""
        step = self.env.step(action.to(self.env.device))
        reward, terminated, truncated = (x.to(self.device) for x in step[1:4])
        self.steps += self.env.num_envs * distributed.count()
        self.memory = memory.masked_fill((terminated | truncated)[:, None], 0)
        return Step(self._fetch(step.observations), reward, terminated, truncated, self._fetch(step.final))

    def _fetch(self, observations: Observations) -> Observations:
        return Observations(*(x.to(self.device) for x in observations))

    def decay(self, start: int = 0) -> float:
        """Return the linear schedule's factor on the learning rate, if learning began at step `start`."""
        progress = min(1.0, (self._steps_to_learn_from - start) / max(1, self.total_steps - start))
        return 1 - (1 - self.settings.final_lr_fraction) * progress

    def derive_seed(self, *stream: int) -> int:
        """Derive the seed of a random stream, independent of `seed`, which the environment may use too."""
        return int(np.random.SeedSequence(self.seed % 2**64, spawn_key=stream).generate_state(1)[0])

    def zeros(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """Allocate zeros on the learner's device, refusing a size that does not fit in memory."""
        needed = math.prod(shape) * dtype.itemsize
        if needed > LARGE_BYTES and needed > (free := free_bytes(self.device)):
            raise UserError(
                f"the learner's storage needs another {needed / 1e9:,.1f} GB, but {self.device} has "
                f"{free / 1e9:,.1f} GB free; use fewer environments or a shorter horizon"
            )
        return torch.zeros(shape, dtype=dtype, device=self.device)

    def noise(self, *shape: int) -> Tensor:
        """Draw standard normal noise for `_learn`."""
        return torch.randn(shape, generator=self.generator, device=self.device)

    def acting_noise(self, *shape: int) -> Tensor:
        """Draw standard normal noise for `_collect`, which has its own generator under overlap."""
        return torch.randn(shape, generator=self._acting_generator, device=self.device)

    def minibatches(
        self, rollout: list[Tensor], memory: Tensor, size: int, epochs: int
    ) -> Iterator[list[Tensor]]:
        """Yield shuffled minibatches of tensors (T, N, ...), each followed by its initial hidden state.

        Each has about `size` steps over all ranks. A recurrent actor gets each environment's whole rollout.
        """
        if not self.actor.memory_size:
            rollout = [x.flatten(0, 1)[None] for x in rollout]
            memory = self.zeros(rollout[0].shape[1], 0)
        length, sequences = rollout[0].shape[:2]
        count = min(sequences, max(1, round(length * sequences * distributed.count() / size)))
        for _ in range(epochs):
            order = torch.randperm(sequences, generator=self.generator, device=self.device)
            for chosen in order.tensor_split(count):
                yield [*(_columns(x, chosen) for x in rollout), memory.index_select(0, chosen)]

    def shards(self, minibatch: Sequence[Tensor], least: int = SHARD_STEPS) -> list[Sequence[Tensor]]:
        """Split one of `minibatches` into parts like it, of `least` steps or more, for `workers` to share."""
        *rollout, memory = minibatch
        length, sequences = rollout[0].shape[:2]
        parts = self.workers.shards(length * sequences, sequences, least)
        return (
            [[*(x[:, part] for x in rollout), memory[part]] for part in parts] if parts[1:] else [minibatch]
        )


def _columns(x: Tensor, chosen: Tensor) -> Tensor:
    """`x[:, chosen]`. Torch gathers along the first axis much faster."""
    return x[0].index_select(0, chosen)[None] if len(x) == 1 else x.index_select(1, chosen)


def has_bfloat16(device: torch.device) -> bool:
    """Tell whether the device has hardware support for bfloat16."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
