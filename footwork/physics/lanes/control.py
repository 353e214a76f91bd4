"""Variables, memory, loops and branches for traced code. A branch is taken by a whole block or not at all."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from footwork.physics.lanes.tracer import I32, I64, Lanes, Mask, Scalar, Truth, current, emit, raw

Index = Any
"""An int, or a traced integer that is the same in every lane."""


def index(i: Index) -> ir.Value:
    return i if isinstance(i, ir.Value) else I64(int(i))


def _allocate(kind: ir.Type, count: int = 1) -> ir.Value:
    with emit().goto_entry_block():
        return emit().alloca(kind, count)


class Cell:
    """A variable that a loop or a branch may change."""

    def __init__(self, x: Scalar) -> None:
        self._slot = _allocate(current.get().vector())
        self.set(x)

    def get(self) -> Lanes:
        return Lanes(emit().load(self._slot))

    def set(self, x: Scalar) -> None:
        emit().store(raw(x), self._slot)

    def add(self, x: Scalar) -> None:
        self.set(self.get() + x)


class Cells:
    """A vector of them."""

    def __init__(self, values: Iterable[Scalar]) -> None:
        self._cells = [Cell(x) for x in values]

    def get(self) -> list[Scalar]:
        return [cell.get() for cell in self._cells]

    def set(self, values: Iterable[Scalar]) -> None:
        for cell, x in zip(self._cells, values, strict=True):
            cell.set(x)


class Counter:
    """An integer variable."""

    def __init__(self) -> None:
        self._slot = _allocate(I64)
        self.clear()

    def clear(self) -> None:
        emit().store(I64(0), self._slot)

    def get(self) -> Index:
        return emit().load(self._slot)

    def take(self) -> Index:
        """Return the count, and raise it by one."""
        count = self.get()
        emit().store(emit().add(count, I64(1)), self._slot)
        return count


class Table:
    """Scratch rows of `columns` values, found by an index that is known only when the code runs."""

    def __init__(self, rows: int, columns: int) -> None:
        self._columns, self._base = columns, _allocate(self._element(), max(rows, 1) * columns)

    def __getitem__(self, row: Index) -> list[Any]:
        return [self._wrap(emit().load(address)) for address in self._addresses(row)]

    def __setitem__(self, row: Index, values: Iterable[Any]) -> None:
        for address, x in zip(self._addresses(row), values, strict=True):
            emit().store(self._unwrap(x), address)

    def add(self, row: Index, values: Iterable[Scalar]) -> None:
        for address, x in zip(self._addresses(row), values, strict=True):
            emit().store(raw(Lanes(emit().load(address)) + x), address)

    def clear(self, row: Index) -> None:
        self[row] = [0] * self._columns

    def _addresses(self, row: Index) -> list[ir.Value]:
        first = emit().gep(self._base, [emit().mul(index(row), I64(self._columns))], inbounds=True)
        return [emit().gep(first, [I64(i)], inbounds=True) for i in range(self._columns)]

    def _element(self) -> ir.Type:
        return current.get().vector()

    def _wrap(self, value: ir.Value) -> Any:
        return Lanes(value)

    def _unwrap(self, x: Any) -> ir.Value:
        return raw(x)


class IndexTable(Table):
    def _element(self) -> ir.Type:
        return I64

    def _wrap(self, value: ir.Value) -> Index:
        return value

    def _unwrap(self, x: Index) -> ir.Value:
        return index(x)


def gather(floats: ir.Value, row: Scalar, column: Scalar, columns: int, offset: int = 0) -> Lanes:
    """Each lane's own element of a row-major array. The caller keeps the indices whole and in range."""
    trace, builder = current.get(), emit()
    integers = trace.vector(I32)
    rows, within = (builder.fptosi(raw(x), integers) for x in (row, column))
    at = builder.add(builder.mul(rows, ir.Constant(integers, [columns] * trace.width)), within)
    floats, result = builder.gep(floats, [I64(offset)]), ir.Constant(trace.vector(), ir.Undefined)
    for lane in map(I32, range(trace.width)):  # as fast as gather instructions, and on every CPU
        element = builder.load(builder.gep(floats, [builder.extract_element(at, lane)]))
        result = builder.insert_element(result, element, lane)
    return Lanes(result)


def _any(mask: Truth) -> ir.Value:
    if not isinstance(mask, Mask):
        return ir.IntType(1)(int(mask))
    bits = ir.IntType(current.get().width)
    return emit().icmp_unsigned("!=", emit().bitcast(mask.value, bits), bits(0))


@contextmanager
def _when(condition: ir.Value) -> Iterator[None]:
    then, after = emit().append_basic_block(), emit().append_basic_block()
    emit().cbranch(condition, then, after)
    emit().position_at_end(then)
    yield
    emit().branch(after)
    emit().position_at_end(after)


def when_any(mask: Truth) -> Any:
    """Skip work that no lane needs. It must change nothing in lanes that are not set."""
    return _when(_any(mask))


def when_positive(count: Index) -> Any:
    return _when(emit().icmp_signed(">", index(count), I64(0)))


@contextmanager
def loop(stop: Index, start: Index = 0) -> Iterator[tuple[Index, Callable[[Truth], None]]]:
    """Yield the index, and a function that leaves the loop unless some lane of its mask is set."""
    builder = emit()
    before = builder.block
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    i = builder.phi(I64)
    i.add_incoming(index(start), before)
    builder.cbranch(builder.icmp_signed("<", i, index(stop)), body, after)
    builder.position_at_end(body)

    def go_on_while(mask: Truth) -> None:
        rest = builder.append_basic_block()
        builder.cbranch(_any(mask), rest, after)
        builder.position_at_end(rest)

    yield i, go_on_while
    i.add_incoming(builder.add(i, I64(1)), builder.block)
    builder.branch(test)
    builder.position_at_end(after)


@contextmanager
def count_to(stop: int) -> Iterator[Scalar]:
    """A loop that yields 0, 1, ... in every lane."""
    counter = Cell(0.0)
    with loop(stop):
        yield counter.get()
        counter.add(1.0)
