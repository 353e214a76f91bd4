"""Compiling recorded stages, and running them block by block with no Python in between."""

import hashlib
from collections.abc import Callable, Mapping
from functools import partial
from itertools import groupby

import numpy as np
import torch
from llvmlite import ir
from torch import Tensor

from footwork.physics.fields import Shapes
from footwork.physics.lanes.compiler import KERNEL_TYPE, Call, Kernel
from footwork.physics.lanes.recording import emitting
from footwork.physics.lanes.recording.emitting import ENVIRONMENTS, Layout, Listing, word
from footwork.physics.lanes.recording.graph import Node, Untraceable
from footwork.physics.lanes.recording.recorder import Place, Recorder, Stage
from footwork.physics.lanes.tracing.control import Index, Int, allocate, each, when, when_any
from footwork.physics.lanes.tracing.memory import Block, Storage
from footwork.physics.lanes.tracing.tracer import F32, I64, Lanes, current, emit

_ROW = 5
"""Words for each kernel of a chain: its code, matrix, count and shared address, and its condition's row."""


class Program:
    """The stages that a `Recorder` has recorded. `compile` it, and then `run` it for each step."""

    def __init__(self, recorder: Recorder, width: int) -> None:
        self._stages = [x for x in recorder.stages if x.stores or x.call]
        self._width, self._blocks = width, np.arange(-(-recorder.count // width))
        self._lanes = Storage(ENVIRONMENTS, recorder.count)
        self._lanes.matrix[0] = torch.arange(self._lanes.matrix.shape[1])
        sizes: Shapes = {name: (i + 1,) for name, i in sorted(recorder.spills.values())}
        self._arrays = recorder.arrays | Storage(sizes, recorder.count).arrays
        self._layouts = {
            name: self._layout(name, x, emitting.FIRST_ARRAY + i)
            for i, (name, x) in enumerate(self._arrays.items())
        }
        self._tables = [x.float().contiguous() for x in recorder.shadows.tables]
        self._scalars = np.zeros(recorder.scalars, np.float32)
        addresses = [x.data_ptr() for x in (*self._arrays.values(), *self._tables)]
        self._words = np.array([recorder.count, 0, self._scalars.ctypes.data, *addresses], np.int64)
        self.listings = {id(x): self._listing(recorder, x) for x in self._stages if x.stores}
        self._texts = {key: repr(x) for key, x in self.listings.items()}
        self.digest = hashlib.sha256(" ".join(self._texts.values()).encode()).hexdigest()
        """It is the same for programs that compute the same."""
        self._steps: list[Callable[[int], None]] = []

    def compile(self) -> None:
        """Compile each stage, or find it in the cache, and chain those that have no Python between them."""
        for is_python, group in groupby(self._stages, lambda x: callable(x.call)):
            stages = list(group)
            self._steps += [partial(self._python, x) for x in stages] if is_python else [self._chain(stages)]

    def run(self, moved: Mapping[str, Tensor], scalars: list[float], key: int, threads: int) -> None:
        """Run once. `moved` has the arrays that are somewhere else now, in the same layout."""
        self._arrays |= moved
        self._words[[self._layouts[name].word for name in moved]] = [x.data_ptr() for x in moved.values()]
        self._words[emitting.KEY], self._scalars[:] = key, scalars
        for step in self._steps:
            step(threads)

    def chosen(self, condition: Place) -> Tensor:
        """The indices of the environments that a stage's condition has chosen."""
        return self._arrays[condition[0]][:, condition[1]].nonzero()[:, 0]

    def _python(self, stage: Stage, threads: int) -> None:
        assert callable(stage.call)
        ids = None if stage.condition is None else self.chosen(stage.condition)
        if ids is None or len(ids):
            stage.call(ids)

    def _layout(self, name: str, array: Tensor, number: int) -> Layout:
        size, stride = array[0].numel(), self._lanes.matrix.stride(0)
        if array.is_contiguous() and array.dtype in (torch.float32, torch.bool):
            return Layout(number, size, "bool" if array.dtype == torch.bool else "float")
        rows = array.movedim(0, -1).reshape(size, -1)
        if (
            array.dtype != torch.float32
            or rows.stride() != (stride, 1)
            or rows.data_ptr() != array.data_ptr()
        ):
            raise Untraceable(f"keeps {name} in a layout of its own")
        return Layout(number, size, "lanes")

    def _listing(self, recorder: Recorder, stage: Stage) -> Listing:
        numbers, nodes = dict[int, int](), list[Node]()
        for node in recorder.needed(stage):
            name, operands, data = recorder.graph.nodes[node]
            if recorder.is_earlier(node, stage):
                name, operands, data = "load", (), recorder.spills[node]
            elif name in ("environment", "table"):
                operands, data = (
                    (operands, len(self._words) - len(self._tables) + data)
                    if data is not None
                    else ((), None)
                )
            numbers[node] = len(nodes)
            nodes.append((name, tuple(numbers[x] for x in operands), data))
        used = {data[0] for name, _, data in nodes if name == "load"} | {name for name, _ in stage.stores}
        layouts = {name: x for name, x in self._layouts.items() if name in used}
        return Listing(nodes, {place: numbers[x] for place, x in stage.stores.items()}, layouts)

    def _call(self, stage: Stage) -> Call:
        if isinstance(stage.call, Call):
            return stage.call
        listing = self.listings[id(stage)]
        kernel = Kernel(
            partial(emitting.emit_stage, listing), ENVIRONMENTS, self._width, self._texts[id(stage)]
        )
        return Call(kernel, self._lanes, 0, self._words.ctypes.data)

    def _chain(self, stages: list[Stage]) -> Callable[[int], None]:
        calls, rows = [self._call(x) for x in stages], []
        for (kernel, storage, count, shared), stage in zip(calls, stages):
            flags = self._arrays[stage.condition[0]][:, stage.condition[1]] if stage.condition else None
            rows.append(
                [
                    kernel.address,
                    storage.matrix.data_ptr(),
                    count,
                    shared,
                    0 if flags is None else flags.data_ptr(),
                ]
            )
        chain, table = Kernel(_in_turn, ENVIRONMENTS, self._width, "chain"), np.array(rows, np.int64)
        chain.make_room_for(x.kernel for x in calls)
        return lambda threads: chain.run(self._lanes, self._blocks, len(table), table.ctypes.data, threads)


def _in_turn(block: Block, count: Index, shared: ir.Value) -> None:
    """Trace the kernel that takes one block through a table of kernels, while its data is in the cache."""
    builder, first, floats = emit(), emitting.first_environment(block), F32.as_pointer()
    claimed, blocks, wanted = allocate(I64, 2), allocate(I64), allocate(I64)
    builder.store(I64(1), builder.gep(claimed, [I64(1)]))  # one thread
    builder.store(builder.udiv(first, I64(current.get().width)), blocks)
    for i in each(count):
        code, matrix, number, address, flags = (word(shared, i * _ROW + k) for k in range(_ROW))
        builder.store(I64(1), wanted)
        with when(Int(flags)):
            builder.store(I64(0), wanted)
            with when_any(abs(Lanes(builder.load(emitting.lanes_at(flags, first), align=4))) > 0):
                builder.store(I64(1), wanted)
        with when(Int(builder.load(wanted))):
            builder.store(I64(0), claimed)
            pointers = builder.inttoptr(matrix, floats), builder.inttoptr(address, floats)
            arguments = [claimed, blocks, I64(1), pointers[0], block.stride, number, pointers[1]]
            builder.call(builder.inttoptr(code, KERNEL_TYPE.as_pointer()), arguments)
