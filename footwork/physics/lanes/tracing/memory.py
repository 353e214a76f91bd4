"""Where a kernel's arrays live: one float32 matrix, with a row for each value and a column for each lane."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from llvmlite import ir
from torch import Tensor

from footwork.physics.fields import Shapes
from footwork.physics.lanes.tracing.control import each
from footwork.physics.lanes.tracing.indices import Index, index
from footwork.physics.lanes.tracing.tables import Column, Table
from footwork.physics.lanes.tracing.tracer import Lanes, Scalar, current, emit, raw

LINE = 16
"""Floats in a cache line, and in the widest vector."""


def first_rows(shapes: Shapes) -> tuple[dict[str, int], int]:
    """Of each array, and the number of rows in all."""
    ends = np.cumsum([0, *(math.prod(shape) for shape in shapes.values())]).tolist()
    return dict(zip(shapes, ends)), ends[-1]


def _zeros(rows: int, columns: int) -> Tensor:
    """From NumPy, which asks for large pages: a block's rows are far apart."""
    floats = np.empty(rows * columns + LINE, np.float32)
    skipped = -floats.ctypes.data // floats.itemsize % LINE
    return torch.from_numpy(floats[skipped:][: rows * columns]).view(rows, columns).zero_()


class Storage:
    """The matrix, as Python sees it."""

    def __init__(self, shapes: Shapes, count: int) -> None:
        starts, rows = first_rows(shapes)
        # An odd number of lines a row spreads a block's rows over the whole cache.
        self.matrix = _zeros(rows, (-(-count // LINE) | 1) * LINE)
        self.arrays: dict[str, Tensor] = {
            name: self.matrix[starts[name] :][: math.prod(shape), :count].view(*shape, count).movedim(-1, 0)
            for name, shape in shapes.items()
        }
        """Views with the environment first."""


class Block:
    """One vector's width of the matrix, as traced code sees it. Arrays are flattened."""

    def __init__(self, shapes: Shapes, first_column: ir.Value, stride: ir.Value) -> None:
        self._shapes, self._starts = shapes, first_rows(shapes)[0]
        self._first_column, self._stride = first_column, stride

    def __getitem__(self, name: str) -> list[Scalar]:
        return [self._load(name, i) for i in range(self._size(name))]

    def __setitem__(self, name: str, values: Iterable[Scalar]) -> None:
        for i, x in zip(range(self._size(name)), values, strict=True):
            self._store(name, i, x)

    def read(self, name: str, row: Index) -> list[Scalar]:
        """Of the array's first axis."""
        width = math.prod(self._shapes[name][1:])
        return [self._load(name, row * width + i) for i in range(width)]

    def write(self, name: str, row: Index, values: Iterable[Scalar]) -> None:
        width = math.prod(self._shapes[name][1:])
        for i, x in zip(range(width), values, strict=True):
            self._store(name, row * width + i, x)

    def column(self, name: str, spare: int = 0) -> Column:
        """A copy. In the matrix, a block's values are far apart."""
        return self._copy(name, Column(self._size(name) + spare))

    def table(self, name: str) -> Table:
        table = Table(*self._shapes[name])
        self._copy(name, table.flat)
        return table

    def put_back(self, name: str, column: Column) -> None:
        for i in each(self._size(name)):
            self._store(name, i, column[i])

    def _copy(self, name: str, column: Column) -> Column:
        for i in each(self._size(name)):
            column[i] = self._load(name, i)
        return column

    def _size(self, name: str) -> int:
        return math.prod(self._shapes[name])

    def _load(self, name: str, i: Index) -> Lanes:
        return Lanes(emit().load(self._address(name, i), align=4))

    def _store(self, name: str, i: Index, x: Scalar) -> None:
        emit().store(raw(x), self._address(name, i), align=4)

    def _address(self, name: str, i: Index) -> ir.Value:
        first = emit().gep(self._first_column, [emit().mul(self._stride, index(self._starts[name] + i))])
        return emit().bitcast(first, current.get().vector().as_pointer())
