"""Recording a program as stages: lane kernels made of torch code, kernels that exist, and Python calls."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from footwork.physics.lanes.compiler import Call
from footwork.physics.lanes.recording.graph import SHARED, Symbols, Untraceable
from footwork.physics.lanes.recording.shadows import Shadows

Place = tuple[str, int]
"""An array's name, and an element within one environment's row of it."""
Python = Callable[[Tensor | None], None]
"""A stage in Python, which is given the indices of the environments that it is for, or None for all."""
SCRATCH = "scratch"
"""The start of the names of arrays that only carry values from one stage to a later one."""


@dataclass
class Stage:
    """One stage of a program. With a `condition`, it runs only for the environments where that is true."""

    condition: Place | None
    first_node: int = 0
    loaded_at: dict[str, int] = field(default_factory=dict)
    """For each array, the first of the nodes that load what it holds when the stage starts."""
    stores: dict[Place, int] = field(default_factory=dict)
    """The nodes to compute, by where they go."""
    call: Call | Python | None = None
    """In place of those: a kernel, or Python."""


class Recorder:
    """Records torch code that reads and writes named arrays, each with the environment as its first axis.

    The code may also bind new tensors to variables of its own, which `variables` returns by name. At the end
    of each stage they are copied to the arrays of those names, and `bind` is given these in their place.
    """

    def __init__(
        self,
        arrays: Mapping[str, Tensor],
        variables: Callable[[], Mapping[str, Tensor]],
        bind: Callable[[], None],
    ) -> None:
        self.arrays, self._variables, self._bind = dict(arrays), variables, bind
        self.count = len(next(iter(arrays.values())))
        self.shadows = Shadows(self.count)
        self.graph = self.shadows.graph
        self.stages: list[Stage] = []
        self.spills: dict[int, Place] = {}
        """Where later stages find the nodes that an earlier one computed."""
        self.scalars = 0
        self._loaded: dict[str, list[int]] = {}
        self._since: dict[str, int] = {}
        self._condition: int | None = None
        self._begin()

    def scalar(self) -> Tensor:
        """A new number that all environments share, and that is given each time the program runs."""
        with self.shadows.paused():
            self.scalars += 1
            node = self.graph.add("scalar", (), self.scalars - 1)
            return self.shadows.write(torch.ones(()), Symbols(self.graph, np.int64(node << 24 | SHARED)))

    def random(self, stream: int, first: int, count: int) -> Tensor:
        """Uniform random numbers from 0 to 1, (N, count): these elements of each environment's stream."""
        with self.shadows.paused():
            seed = self.graph.add("stream", (), stream)
            nodes = [self.graph.add("random", (seed,), first + i) for i in range(count)]
            symbols = Symbols.for_each_environment(self.graph, nodes, self.count)
            return self.shadows.write(torch.full((self.count, count), 0.5), symbols)

    def select(self, mask: Tensor) -> Tensor:
        """The indices of the environments where a mask is true."""
        with self.shadows.paused():
            return self.shadows.ids(self.shadows.read(mask).nodes()[0])

    @contextmanager
    def only_for(self, ids: Tensor) -> Iterator[None]:
        """Record a block that affects only these environments, and is skipped if there are none."""
        with self.shadows.paused():
            outer, inner = self._condition, self.shadows.mask_of(ids)
            if inner is None:
                raise Untraceable("acts on environments that `world.select` did not choose")
            if outer not in (None, inner):
                raise Untraceable("moves only some of the environments that are being reset")
            if inner != outer:
                self._end()
                self._condition = inner
                self._begin()
        yield
        with self.shadows.paused():
            if inner != outer:
                self._end()
                self._condition = outer
                self._begin()

    @contextmanager
    def outside(self, call: Call | Python, changes: Collection[str] | None = None) -> Iterator[None]:
        """Add a stage that `changes` some arrays, or any. The block runs unrecorded, and may add arrays."""
        with self.shadows.paused():
            self._end()
            self.stages.append(Stage(self.condition, call=call))
            yield
            self._loaded = {k: x for k, x in self._loaded.items() if changes is not None and k not in changes}
            self._begin()

    def finish(self) -> None:
        """End the last stage."""
        with self.shadows.paused():
            self._end()

    @property
    def condition(self) -> Place | None:
        """Where to read which environments the present stage is for."""
        return None if self._condition is None else self._spill(self._condition)

    def check(self, tensor: Tensor) -> None:
        """Refuse values that are not each environment's own."""
        with self.shadows.paused():
            self.shadows.read(tensor).nodes()

    def _begin(self) -> None:
        self.graph.forget()
        first = len(self.graph.nodes)
        for name, array in self.arrays.items():
            if name not in self._loaded:
                self._since[name] = len(self.graph.nodes)
                loads = [self.graph.add("load", (), (name, i)) for i in range(array[0].numel())]
                self._loaded[name] = loads
                nodes = np.reshape(loads, array.shape[1:])
                self.shadows.write(array, Symbols.for_each_environment(self.graph, nodes, self.count))
        self.stages.append(Stage(self.condition, first, dict(self._since)))
        self.shadows.written.clear()

    def _end(self) -> None:
        stage, written = self.stages[-1], np.array(self.shadows.written)
        rebound = {name: x for name, x in self._variables().items() if x is not self.arrays[name]}
        for name, loads in list(self._loaded.items()):
            array = self.arrays[name]
            span = sum((size - 1) * step for size, step in zip(array.shape, array.stride())) * array.itemsize
            if name in rebound or (abs(written - array.data_ptr() - span / 2) <= span / 2).any():
                for i, (new, old) in enumerate(
                    zip(self.shadows.read(rebound.get(name, array)).nodes(), loads)
                ):
                    if new != old:
                        kept = () if self._condition is None else (self._condition, new, old)
                        stage.stores[name, i] = self.graph.add("where", kept) if kept else new
                del self._loaded[name]
        for name, values in [(name, x.clone()) for name, x in rebound.items()]:
            self.arrays[name].copy_(values)
        self._bind()
        self._spill_inputs(stage)

    def is_earlier(self, node: int, stage: Stage) -> bool:
        """Whether a stage cannot work this node out for itself, and so loads what an earlier one left."""
        name, _, data = self.graph.nodes[node]
        if name == "load":
            return bool(node < stage.loaded_at[data[0]])
        return node < stage.first_node and name not in ("constant", "scalar", "stream", "environment")

    def needed(self, stage: Stage) -> list[int]:
        """The nodes that a stage uses, each after its operands and as late as can be."""
        done, waiting = dict[int, None](), [(node, False) for node in reversed(stage.stores.values())]
        while waiting:
            node, is_ready = waiting.pop()
            name, operands, _ = self.graph.nodes[node]
            if is_ready or name == "environment" or self.is_earlier(node, stage):
                done[node] = None
            elif node not in done:
                waiting += [(node, True), *((x, False) for x in reversed(operands))]
        return list(done)

    def _spill_inputs(self, stage: Stage) -> None:
        for node in self.needed(stage):
            if self.is_earlier(node, stage):
                self._spill(node)

    def _spill(self, node: int) -> Place:
        if node not in self.spills:
            coded = {i: x for i, x in enumerate(self.stages) if x.call is None}
            born = max((i for i, x in coded.items() if x.first_node <= node), default=0)
            runs = [i for i, x in coded.items() if x.condition in (None, self.stages[-1].condition)]
            if not (able := [i for i in runs if i >= born and not self.is_earlier(node, coded[i])]):
                raise Untraceable("uses a value that was computed for only some environments")
            stage, name = coded[able[0]], f"{SCRATCH} {able[0]}"
            self.spills[node] = place = name, sum(array == name for array, _ in stage.stores)
            stage.stores[place] = node
            self._spill_inputs(stage)
        return self.spills[node]
