"""A kernel's memory: scratch tables, constant tables, and the matrix that holds the environments' arrays."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from llvmlite import ir
from torch import Tensor

from footwork.physics.fields import Shapes
from footwork.physics.lanes.tracing.control import Cells, Index, Int, allocate, each, index, when
from footwork.physics.lanes.tracing.tracer import (
    F32,
    I32,
    I64,
    NEGLIGIBLE,
    Lanes,
    Scalar,
    broadcast,
    current,
    emit,
    raw,
)

Row = TypeVar("Row")
LINE = 16
"""Floats in a cache line, and in the widest vector."""


class Column:
    """A scratch array with one SIMD value in each row, indexed at run time."""

    def __init__(self, rows: int) -> None:
        self.rows, self._base = rows, allocate(current.get().vector(), max(rows, 1))

    def __getitem__(self, row: Index) -> Scalar:
        return Lanes(emit().load(self.address(row)))

    def __setitem__(self, row: Index, x: Scalar) -> None:
        emit().store(raw(x), self.address(row))

    def clear(self) -> None:
        """Set every row to zero."""
        for row in each(self.rows):
            self[row] = 0.0

    def address(self, row: Index) -> ir.Value:
        """Return a pointer to a row."""
        return emit().gep(self._base, [index(row)], inbounds=True)


class Table:
    """A scratch array with several SIMD values in each row."""

    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns, self.flat = rows, columns, Column(max(rows, 1) * columns)

    def __getitem__(self, row: Index) -> list[Scalar]:
        return [Lanes(emit().load(address)) for address in self._addresses(row)]

    def __setitem__(self, row: Index, values: Iterable[Scalar]) -> None:
        for address, x in zip(self._addresses(row), values, strict=True):
            emit().store(raw(x), address)

    def add(self, row: Index, values: Iterable[Scalar]) -> None:
        """Add values to a row."""
        for address, x in zip(self._addresses(row), values, strict=True):
            emit().store(raw(Lanes(emit().load(address)) + x), address)

    def clear_row(self, row: Index) -> None:
        """Set one row to zero."""
        self[row] = [0.0] * self.columns

    def clear(self) -> None:
        """Set every row to zero."""
        for row in each(self.rows):
            self.clear_row(row)

    def gathered(self, row: Scalar) -> list[Scalar]:
        """Load each lane's own row. The rows must be whole and in range."""
        builder, values = emit(), [ir.Constant(current.get().vector(), ir.Undefined)] * self.columns
        for lane, addresses in self._own_addresses(row):
            values = [builder.insert_element(x, builder.load(at), lane) for x, at in zip(values, addresses)]
        return list(map(Lanes, values))

    def scatter(self, row: Scalar, values: Iterable[Scalar]) -> None:
        """Store values in each lane's own row."""
        vectors = list(map(raw, values))
        for lane, addresses in self._own_addresses(row):
            for x, address in zip(vectors, addresses, strict=True):
                emit().store(emit().extract_element(x, lane), address)

    def _own_addresses(self, row: Scalar) -> Iterator[tuple[ir.Value, list[ir.Value]]]:
        builder, width = emit(), current.get().width
        floats = builder.bitcast(self.flat.address(0), F32.as_pointer())
        for lane, start in enumerate(_each_lane(row * (self.columns * width))):
            first = builder.gep(floats, [start])
            yield I32(lane), [builder.gep(first, [I64(i * width + lane)]) for i in range(self.columns)]

    def _addresses(self, row: Index) -> list[ir.Value]:
        first = self.flat.address(row * self.columns)
        return [emit().gep(first, [I64(i)], inbounds=True) for i in range(self.columns)]


class Indices:
    """A scratch array with one integer in each row, which all lanes share."""

    def __init__(self, rows: int) -> None:
        self._base = allocate(I64, max(rows, 1))

    def __getitem__(self, row: Index) -> Any:
        return Int(emit().load(emit().gep(self._base, [index(row)], inbounds=True)))

    def __setitem__(self, row: Index, i: Index) -> None:
        emit().store(index(i), emit().gep(self._base, [index(row)], inbounds=True))


class Sums:
    """A sparse table of sums. Rows to which nothing was added are never read or written."""

    def __init__(self, rows: int, columns: int) -> None:
        self._table, self._present = Table(rows, columns), Indices(rows)

    def clear(self) -> None:
        """Mark every row as empty."""
        for row in each(self._table.rows):
            self._present[row] = 0

    def add(self, row: Index, values: list[Scalar]) -> None:
        """Add values to a row."""
        self._table[row] = self.plus(row, values)
        self._present[row] = 1

    def plus(self, row: Index, values: list[Scalar]) -> list[Scalar]:
        """Return `values` plus a row."""
        total = Cells(values)
        with when(self._present[row]):
            total.add(self._table[row])
        return total.get()


def gather(floats: ir.Value, row: Scalar, column: Scalar, columns: int, offset: Index = 0) -> Lanes:
    """Load each lane's own element of a row-major array. The indices must be whole and in range."""
    trace, builder = current.get(), emit()
    integers = trace.vector(I32)
    rows, within = (builder.fptosi(raw(x), integers) for x in (row, column))
    at = builder.add(builder.mul(rows, ir.Constant(integers, [columns] * trace.width)), within)
    floats, result = builder.gep(floats, [index(offset)]), ir.Constant(trace.vector(), ir.Undefined)
    for lane in map(I32, range(trace.width)):  # as fast as gather instructions, and on every CPU
        element = builder.load(builder.gep(floats, [builder.extract_element(at, lane)]))
        result = builder.insert_element(result, element, lane)
    return Lanes(result)


def _each_lane(x: Scalar) -> list[ir.Value]:
    trace = current.get()
    whole = emit().fptosi(raw(x), trace.vector(I32))
    return [emit().extract_element(whole, I32(lane)) for lane in range(trace.width)]


class Constants:
    """A constant matrix of floats, from which all lanes read one row, or each lane its own."""

    def __init__(self, rows: np.ndarray | Sequence[Sequence[float]]) -> None:
        matrix = np.array(rows, np.float32)
        matrix = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % 4)])
        self._columns = matrix.shape[1]
        self._floats = emit().bitcast(constant(matrix.tobytes()), F32.as_pointer())

    def __getitem__(self, row: Index) -> list[Scalar]:
        first = emit().gep(self._floats, [index(row * self._columns)])
        return [broadcast(emit().load(emit().gep(first, [I64(i)]))) for i in range(self._columns)]

    def gathered(self, row: Scalar, columns: int | None = None) -> list[Scalar]:
        """Load each lane's own row, or its first columns, in fours. Rows must be whole and in range."""
        builder, width, values = emit(), current.get().width, list[Scalar]()
        firsts = [builder.gep(self._floats, [start]) for start in _each_lane(row * self._columns)]

        def shuffled(a: ir.Value, b: ir.Value, order: list[int]) -> ir.Value:
            return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(order)), order))

        def zipped(a: ir.Value, b: ir.Value, half: int) -> ir.Value:
            order = [
                four + 2 * half + i // 2 + i % 2 * width for four in range(0, width, 4) for i in range(4)
            ]
            return shuffled(a, b, order)

        for column in range(0, columns or self._columns, 4):
            kind = ir.VectorType(F32, 4).as_pointer()
            parts = [
                builder.load(builder.bitcast(builder.gep(x, [I64(column)]), kind), align=4) for x in firsts
            ]
            while (half := len(parts) // 2) > 2:  # until the four vectors each have every fourth lane's
                count = 2 * parts[0].type.count
                pairs = [(i, i + 4) for i in range(2 * half) if not i & 4]
                parts = [shuffled(parts[i], parts[k], list(range(count))) for i, k in pairs]
            for _ in range(2):
                parts = [zipped(a, b, half) for a, b in zip(parts, parts[2:]) for half in (0, 1)]
            values += map(Lanes, parts)
        return values


class Listing(Generic[Row]):
    """A constant table of model data, so that one short loop serves all bodies, joints or pairs.

    Rows are numbers, or tuples and arrays of them, all of one shape. Floats are read as Lanes, and integers
    and truth values as Ints. A column that is the same in every row stays a Python number and folds away.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        self._example = rows[0]
        self._columns: list[tuple[Any, int | None]] = []
        """The first value of each, and its place in a stored row unless it is the same throughout."""
        stored: list[np.ndarray] = []
        for column in map(np.array, zip(*map(_flatten, rows), strict=True)):
            first: float = int(column[0]) if column.dtype.kind != "f" else float(column[0])
            same = np.isclose(column, first, rtol=0, atol=NEGLIGIBLE).all()
            self._columns.append((first, None if same else len(stored)))
            if not same:
                stored.append(column.astype(np.float32 if isinstance(first, float) else np.int32))
        self._width = len(stored)
        self._words = constant(np.array([column.view(np.int32) for column in stored]).T.tobytes())

    def __getitem__(self, row: Index) -> Row:
        builder = emit()
        start = builder.gep(builder.bitcast(self._words, I32.as_pointer()), [index(row * self._width)])

        def read(first: Any, place: int | None) -> Any:
            if place is None:
                return first
            address = builder.gep(start, [I64(place)])
            if isinstance(first, float):
                return broadcast(builder.load(builder.bitcast(address, F32.as_pointer())))
            return Int(builder.sext(builder.load(address), I64))

        row_read: Row = _shaped_like(self._example, (read(*column) for column in self._columns))
        return row_read


def rolled(rows: Sequence[Row]) -> Iterator[Row]:
    """Loop over `rows` in the compiled code. The body is traced once, or never if there are no rows."""
    if len(rows):
        listing = Listing(rows)
        for i in each(len(rows)):
            yield listing[i]


def _flatten(row: Any) -> list[Any]:
    nested = isinstance(row, tuple | list | np.ndarray)
    return [x for part in row for x in _flatten(part)] if nested else [row]


def _shaped_like(example: Any, values: Iterator[Any]) -> Any:
    if not isinstance(example, tuple | list | np.ndarray):
        return next(values)
    parts = [_shaped_like(part, values) for part in example]
    return type(example)(*parts) if hasattr(example, "_fields") else parts  # type: ignore[arg-type]


def constant(data: bytes) -> ir.Value:
    """Embed read-only bytes in the compiled code."""
    module, kind = emit().module, ir.ArrayType(ir.IntType(8), len(data))
    variable = ir.GlobalVariable(module, kind, module.get_unique_name("listing"))
    variable.initializer = ir.Constant(kind, bytearray(data))
    variable.global_constant, variable.linkage, variable.align = True, "private", 4
    return variable


def first_rows(shapes: Shapes) -> tuple[dict[str, int], int]:
    """Return the first row of each array in the matrix, and the total number of rows."""
    ends = np.cumsum([0, *(math.prod(shape) for shape in shapes.values())]).tolist()
    return dict(zip(shapes, ends)), ends[-1]


def _zeros(rows: int, columns: int) -> Tensor:
    """From NumPy, which asks for large pages: a block's rows are far apart."""
    floats = np.empty(rows * columns + LINE, np.float32)
    skipped = -floats.ctypes.data // floats.itemsize % LINE
    return torch.from_numpy(floats[skipped:][: rows * columns]).view(rows, columns).zero_()


class Storage:
    """The environments' arrays as one float32 matrix: a row for each value, a column for each lane."""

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
    """One SIMD width of a `Storage`, as traced code sees it. Arrays are flattened."""

    def __init__(self, shapes: Shapes, first_column: ir.Value, stride: ir.Value) -> None:
        self._shapes, self._starts = shapes, first_rows(shapes)[0]
        self._first_column, self.stride = first_column, stride

    def __getitem__(self, name: str) -> list[Scalar]:
        return [self._load(name, i) for i in range(self._size(name))]

    def __setitem__(self, name: str, values: Iterable[Scalar]) -> None:
        for i, x in zip(range(self._size(name)), values, strict=True):
            self._store(name, i, x)

    def read(self, name: str, row: Index) -> list[Scalar]:
        """Load one row along an array's first axis."""
        width = math.prod(self._shapes[name][1:])
        return [self._load(name, row * width + i) for i in range(width)]

    def write(self, name: str, row: Index, values: Iterable[Scalar]) -> None:
        """Store one row along an array's first axis."""
        width = math.prod(self._shapes[name][1:])
        for i, x in zip(range(width), values, strict=True):
            self._store(name, row * width + i, x)

    def column(self, name: str, spare: int = 0) -> Column:
        """Copy an array to a scratch column, since a block's values are far apart in the matrix."""
        return self._copy(name, Column(self._size(name) + spare))

    def table(self, name: str) -> Table:
        """Copy a two-dimensional array to a scratch table."""
        table = Table(*self._shapes[name])
        self._copy(name, table.flat)
        return table

    def put_back(self, name: str, column: Column) -> None:
        """Copy a scratch column back to its array."""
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
        first = emit().gep(self._first_column, [emit().mul(self.stride, index(self._starts[name] + i))])
        return emit().bitcast(first, current.get().vector().as_pointer())
