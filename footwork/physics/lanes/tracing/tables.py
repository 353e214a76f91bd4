"""Scratch memory for one block, found by indices that are known only when the code runs."""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir

from footwork.physics.lanes.tracing.control import Cells, allocate, each, when
from footwork.physics.lanes.tracing.indices import Index, Int, index
from footwork.physics.lanes.tracing.tracer import I32, I64, Lanes, Scalar, current, emit, raw


class Column:
    """One value for each lane in each row."""

    def __init__(self, rows: int) -> None:
        self.rows, self._base = rows, allocate(current.get().vector(), max(rows, 1))

    def __getitem__(self, row: Index) -> Scalar:
        return Lanes(emit().load(self.address(row)))

    def __setitem__(self, row: Index, x: Scalar) -> None:
        emit().store(raw(x), self.address(row))

    def clear(self) -> None:
        for row in each(self.rows):
            self[row] = 0.0

    def address(self, row: Index) -> ir.Value:
        return emit().gep(self._base, [index(row)], inbounds=True)


class Table:
    """Several in each row."""

    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns, self.flat = rows, columns, Column(max(rows, 1) * columns)

    def __getitem__(self, row: Index) -> list[Scalar]:
        return [Lanes(emit().load(address)) for address in self._addresses(row)]

    def __setitem__(self, row: Index, values: Iterable[Scalar]) -> None:
        for address, x in zip(self._addresses(row), values, strict=True):
            emit().store(raw(x), address)

    def add(self, row: Index, values: Iterable[Scalar]) -> None:
        for address, x in zip(self._addresses(row), values, strict=True):
            emit().store(raw(Lanes(emit().load(address)) + x), address)

    def clear_row(self, row: Index) -> None:
        self[row] = [0.0] * self.columns

    def clear(self) -> None:
        for row in each(self.rows):
            self.clear_row(row)

    def _addresses(self, row: Index) -> list[ir.Value]:
        first = self.flat.address(row * self.columns)
        return [emit().gep(first, [I64(i)], inbounds=True) for i in range(self.columns)]


class Indices:
    """One integer in each row, for all lanes."""

    def __init__(self, rows: int) -> None:
        self._base = allocate(I64, max(rows, 1))

    def __getitem__(self, row: Index) -> Any:
        return Int(emit().load(emit().gep(self._base, [index(row)], inbounds=True)))

    def __setitem__(self, row: Index, i: Index) -> None:
        emit().store(index(i), emit().gep(self._base, [index(row)], inbounds=True))


class Sums:
    """A table in which few rows have anything. The others are never read or written."""

    def __init__(self, rows: int, columns: int) -> None:
        self._table, self._present = Table(rows, columns), Indices(rows)

    def clear(self) -> None:
        for row in each(self._table.rows):
            self._present[row] = 0

    def add(self, row: Index, values: list[Scalar]) -> None:
        self._table[row] = self.plus(row, values)
        self._present[row] = 1

    def plus(self, row: Index, values: list[Scalar]) -> list[Scalar]:
        total = Cells(values)
        with when(self._present[row]):
            total.add(self._table[row])
        return total.get()


def gather(floats: ir.Value, row: Scalar, column: Scalar, columns: int, offset: Index = 0) -> Lanes:
    """Each lane's own element of a row-major array. The caller keeps the indices whole and in range."""
    trace, builder = current.get(), emit()
    integers = trace.vector(I32)
    rows, within = (builder.fptosi(raw(x), integers) for x in (row, column))
    at = builder.add(builder.mul(rows, ir.Constant(integers, [columns] * trace.width)), within)
    floats, result = builder.gep(floats, [index(offset)]), ir.Constant(trace.vector(), ir.Undefined)
    for lane in map(I32, range(trace.width)):  # as fast as gather instructions, and on every CPU
        element = builder.load(builder.gep(floats, [builder.extract_element(at, lane)]))
        result = builder.insert_element(result, element, lane)
    return Lanes(result)
