"""Indices, variables, loops and branches of traced code. All lanes of a block take the same branch."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from llvmlite import ir

from footwork.physics.lanes.tracing.tracer import (
    F32,
    I64,
    Lanes,
    Mask,
    Scalar,
    Truth,
    broadcast,
    current,
    emit,
    raw,
)

Index = Any
"""An Int, or an int that is known while tracing."""


class Int:
    """An integer that all lanes share, known only at run time. Comparisons give 0 or 1."""

    __array_ufunc__ = None

    def __init__(self, value: ir.Value) -> None:
        self.value = value

    def __add__(self, other: Index) -> "Int":
        return Int(emit().add(self.value, index(other)))

    def __sub__(self, other: Index) -> "Int":
        return Int(emit().sub(self.value, index(other)))

    def __rsub__(self, other: int) -> "Int":
        return Int(emit().sub(index(other), self.value))

    def __mul__(self, other: Index) -> "Int":
        return Int(emit().mul(self.value, index(other)))

    def __floordiv__(self, other: int) -> "Int":
        return Int(emit().udiv(self.value, index(other)))

    def __lt__(self, other: Index) -> "Int":
        return Int(emit().zext(emit().icmp_signed("<", self.value, index(other)), I64))

    def __gt__(self, other: Index) -> "Int":
        return Int(emit().zext(emit().icmp_signed(">", self.value, index(other)), I64))

    def __bool__(self) -> bool:
        raise TypeError("not known until the code runs; use when()")

    __radd__, __rmul__ = __add__, __mul__


def index(i: Index) -> ir.Value:
    """Convert an index to an LLVM value."""
    return i.value if isinstance(i, Int) else I64(int(i))


def least(a: Index, b: Index) -> Int:
    """Return the smaller of two integers."""
    return Int(emit().select(emit().icmp_signed("<", index(a), index(b)), index(a), index(b)))


def allocate(kind: ir.Type, count: int = 1) -> ir.Value:
    """Reserve stack memory in the kernel's entry block."""
    with emit().goto_entry_block():
        return emit().alloca(kind, count)


class Cell:
    """A scalar variable that a loop or a branch may change."""

    def __init__(self, x: Scalar) -> None:
        self._slot = allocate(current.get().vector())
        self.set(x)

    def get(self) -> Lanes:
        """Load the value."""
        return Lanes(emit().load(self._slot))

    def set(self, x: Scalar) -> None:
        """Store a value."""
        emit().store(raw(x), self._slot)

    def add(self, x: Scalar) -> None:
        """Add to the value."""
        self.set(self.get() + x)


class Cells:
    """A vector variable that a loop or a branch may change."""

    def __init__(self, values: Iterable[Scalar]) -> None:
        self._cells = [Cell(x) for x in values]

    def get(self) -> list[Scalar]:
        """Load the values."""
        return [cell.get() for cell in self._cells]

    def set(self, values: Iterable[Scalar]) -> None:
        """Store values."""
        for cell, x in zip(self._cells, values, strict=True):
            cell.set(x)

    def add(self, values: Iterable[Scalar]) -> None:
        """Add to the values."""
        for cell, x in zip(self._cells, values, strict=True):
            cell.add(x)


class Counter:
    """An integer variable."""

    def __init__(self, start: Index = 0) -> None:
        self._slot = allocate(I64)
        self.set(start)

    def get(self) -> Index:
        """Load the count."""
        return Int(emit().load(self._slot))

    def set(self, count: Index) -> None:
        """Store a count."""
        emit().store(index(count), self._slot)

    def take(self, amount: Index = 1) -> Index:
        """Return the count, and then increase it."""
        count = self.get()
        self.set(count + amount)
        return count


def any_lane(mask: Truth) -> Index:
    """Return 1 if the mask is set in any lane, else 0."""
    if not isinstance(mask, Mask):
        return int(mask)
    bits = ir.IntType(current.get().width)
    return Int(emit().zext(emit().icmp_unsigned("!=", emit().bitcast(mask.value, bits), bits(0)), I64))


def everywhere(flag: Index) -> Mask:
    """Broadcast a flag to a mask."""
    return broadcast(emit().uitofp(_is_set(flag), F32)) > 0


def in_lanes(i: Index) -> Scalar:
    """Broadcast an integer to a float in every lane."""
    return broadcast(emit().sitofp(i.value, F32)) if isinstance(i, Int) else float(i)


def _is_set(flag: Index) -> ir.Value:
    if isinstance(flag, Int):
        return emit().icmp_unsigned("!=", flag.value, I64(0))
    return ir.IntType(1)(bool(flag))


@contextmanager
def when(flag: Index) -> Iterator[None]:
    """Run the block unless `flag` is zero."""
    then, after = emit().append_basic_block(), emit().append_basic_block()
    emit().cbranch(_is_set(flag), then, after)
    emit().position_at_end(then)
    yield
    emit().branch(after)
    emit().position_at_end(after)


def when_any(mask: Truth) -> AbstractContextManager[None]:
    """Skip work that no lane needs. It must change nothing in lanes that are not set."""
    return when(any_lane(mask))


@contextmanager
def loop(stop: Index, start: Index = 0) -> Iterator[tuple[Index, Callable[[Truth | Index], None]]]:
    """Yield the index, and a function that leaves the loop unless its flag, or a lane of its mask, is set."""
    builder = emit()
    before = builder.block
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    i = builder.phi(I64)
    i.add_incoming(index(start), before)
    builder.cbranch(builder.icmp_signed("<", i, index(stop)), body, after)
    builder.position_at_end(body)

    def go_on_while(wanted: Truth | Index) -> None:
        rest = builder.append_basic_block()
        builder.cbranch(_is_set(wanted if isinstance(wanted, Int) else any_lane(wanted)), rest, after)
        builder.position_at_end(rest)

    yield Int(i), go_on_while
    i.add_incoming(builder.add(i, I64(1)), builder.block)
    builder.branch(test)
    builder.position_at_end(after)


def each(stop: Index, start: Index = 0) -> Iterator[Index]:
    """`for i in each(n)` is a loop in the compiled code, whose body is traced once."""
    with loop(stop, start) as (i, _):
        yield i


def count_to(stop: Index) -> Iterator[Scalar]:
    """Loop as `each` does, with the count as a float in every lane."""
    counter = Cell(0.0)
    for _ in each(stop):
        yield counter.get()
        counter.add(1.0)


def count_while(counts: Scalar) -> Iterator[tuple[Index, Truth]]:
    """Loop as often as the largest of the lanes' own counts, with the index and the lanes that go on."""
    left = Cell(counts)
    with loop(2**31) as (i, go_on_while):
        go_on_while(wanted := left.get() > 0)
        yield i, wanted
        left.add(-1.0)
