"""Where a kernel's arrays live: one float32 matrix, with a row for each value and a column for each lane."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from torch import Tensor

from footwork.physics.fields import Shapes
from footwork.physics.lanes.tracer import I64, Lanes, current, emit, raw

LINE = 16
"""Floats in a cache line, and in the widest vector."""


def first_rows(shapes: Shapes) -> tuple[dict[str, int], int]:
    """Of each array, and the number of rows in all."""
    ends = np.cumsum([0, *(math.prod(shape) for shape in shapes.values())]).tolist()
    return dict(zip(shapes, ends)), ends[-1]


class Storage:
    """The matrix, as Python sees it."""

    def __init__(self, shapes: Shapes, count: int) -> None:
        starts, rows = first_rows(shapes)
        # An odd number of lines a row spreads a block's rows over the whole cache.
        self.matrix = torch.zeros(rows, (-(-count // LINE) | 1) * LINE)
        self.arrays: dict[str, Tensor] = {
            name: self.matrix[starts[name] :][: math.prod(shape), :count].view(*shape, count).movedim(-1, 0)
            for name, shape in shapes.items()
        }
        """Views with the environment first."""


class Block:
    """One vector's width of the matrix, as traced code sees it. Loads that go unused cost nothing."""

    def __init__(self, shapes: Shapes, first_column: ir.Value, stride: ir.Value) -> None:
        self._shapes, self._starts = shapes, first_rows(shapes)[0]
        self._first_column, self._stride = first_column, stride

    def __getitem__(self, name: str) -> Any:
        """Nested lists in the array's shape."""
        values = np.empty(math.prod(self._shapes[name]), object)
        values[:] = [Lanes(emit().load(address, align=4)) for address in self._addresses(name)]
        return values.reshape(self._shapes[name]).tolist()

    def __setitem__(self, name: str, values: Iterable[Any]) -> None:
        for address, x in zip(self._addresses(name), np.array(values, object).ravel(), strict=True):
            emit().store(raw(x), address, align=4)

    def _addresses(self, name: str) -> list[ir.Value]:
        builder, pointer = emit(), current.get().vector().as_pointer()
        rows = range(self._starts[name], self._starts[name] + math.prod(self._shapes[name]))
        offsets = (builder.mul(self._stride, I64(row)) for row in rows)
        return [builder.bitcast(builder.gep(self._first_column, [offset]), pointer) for offset in offsets]
