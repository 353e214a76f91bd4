"""NumPy's arrays as traced code reads and writes them, and operations across the lanes of a vector."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir

from footwork.physics.lanes.tracing.control import Counter, Index, Int, in_lanes, index, loop
from footwork.physics.lanes.tracing.memory import gather
from footwork.physics.lanes.tracing.tracer import (
    F32,
    I32,
    I64,
    Lanes,
    Mask,
    Scalar,
    Truth,
    broadcast,
    current,
    emit,
    minimum,
    raw,
)


def lane_numbers() -> Lanes:
    """Return 0, 1, 2 and so on, one in each lane."""
    trace = current.get()
    return Lanes(ir.Constant(trace.vector(), [float(i) for i in range(trace.width)]))


def of_lane(x: Scalar, lane: Index) -> Lanes:
    """Copy one lane's value to all."""
    return broadcast(emit().extract_element(raw(x), index(lane)))


def whole(x: Scalar, lane: Index = 0) -> Int:
    """Return one lane's whole number as an integer."""
    return Int(emit().fptosi(emit().extract_element(raw(x), index(lane)), I64))


def equal(x: Scalar, y: Scalar) -> Mask:
    """Return the lanes in which two values are equal."""
    return Mask(emit().fcmp_ordered("==", raw(x), raw(y)))


def is_one_of(i: Int, *values: int) -> Int:
    """Return 1 if an integer is one of these, else 0."""
    tests = [Int(emit().zext(emit().icmp_signed("==", i.value, I64(int(x))), I64)) for x in values]
    return sum(tests[1:], tests[0])


def smallest(x: Scalar) -> Scalar:
    """Return the least of all lanes, in every lane."""
    trace = current.get()
    for bit in range(trace.width.bit_length() - 1):
        order = ir.Constant(trace.vector(I32), [i ^ 1 << bit for i in range(trace.width)])
        x = minimum(x, Lanes(emit().shuffle_vector(raw(x), raw(x), order)))
    return x


def _bits(mask: Truth) -> Int:
    return Int(emit().zext(emit().bitcast(mask.value, ir.IntType(current.get().width)), I64))


def _lowest(bits: Int) -> Int:
    return Int(emit().cttz(bits.value, ir.IntType(1)(0)))


def first_lane(mask: Truth) -> Int:
    """Return the first lane in which a mask is set."""
    return _lowest(_bits(mask))


def each_lane(mask: Truth) -> Iterator[Int]:
    """Loop over the lanes in which a mask is set."""
    left = Counter(_bits(mask))
    with loop(2**31) as (_, go_on_while):
        go_on_while(bits := left.get())
        left.set(Int(emit().and_(bits.value, (bits - 1).value)))
        yield _lowest(bits)


def only_lane(lane: Index) -> Mask:
    """Return the mask of one lane."""
    return equal(lane_numbers(), in_lanes(lane))


def words(value: int) -> ir.Value:
    """Return a 32-bit integer in every lane."""
    trace = current.get()
    return ir.Constant(trace.vector(I32), [(value + 2**31) % 2**32 - 2**31] * trace.width)


def bits_of(x: Scalar) -> ir.Value:
    """Return the bits of each lane's float, as 32-bit integers."""
    return emit().bitcast(raw(x), current.get().vector(I32))


def truncated(x: Scalar) -> ir.Value:
    """Convert each lane's float to a 32-bit integer."""
    return emit().fptosi(raw(x), current.get().vector(I32))


def byte_of(integers: ir.Value, place: int) -> Lanes:
    """Return one byte of each lane's integer, as a float from 0 to 255."""
    byte = emit().and_(emit().lshr(integers, words(8 * place)), words(255))
    return Lanes(emit().sitofp(byte, current.get().vector()))


def store_at(address: Index, value: ir.Value) -> None:
    """Store a value of any type at an address in bytes."""
    emit().store(value, emit().inttoptr(index(address), value.type.as_pointer()), align=1)


class Floats:
    """An array of float32 at an address. Indexing reads or writes a whole vector, from any element on."""

    def __init__(self, address: Index) -> None:
        self.address = address

    def __add__(self, elements: Index) -> "Floats":
        return Floats(self.address + elements * 4)

    def __getitem__(self, i: Index) -> Lanes:
        return Lanes(emit().load(self._pointer(i, current.get().vector()), align=4))

    def __setitem__(self, i: Index, x: Scalar) -> None:
        store_at((self + i).address, raw(x))

    def one(self, i: Index) -> Lanes:
        """Load one element into every lane."""
        return broadcast(emit().load(self._pointer(i, F32)))

    def set_one(self, i: Index, x: Scalar) -> None:
        """Store the first lane."""
        store_at((self + i).address, emit().extract_element(raw(x), I32(0)))

    def gathered(self, rows: Scalar, spacing: int = 1, offset: Index = 0) -> Lanes:
        """Load the element `offset` of each lane's own row. Rows must be whole and in range."""
        return gather(self._pointer(0, F32), rows, 0.0, spacing, offset)

    def _pointer(self, i: Index, kind: ir.Type) -> ir.Value:
        return emit().inttoptr(index((self + i).address), kind.as_pointer())


def _places(dtype: np.dtype, name: str) -> Any:
    """Where the elements of a field are in a record, in floats."""
    assert dtype.fields
    field, offset = dtype.fields[name][:2]
    return (offset // 4 + np.arange(field.itemsize // 4)).reshape(field.shape)


class Record:
    """One record. A field is loaded where it is used, as a scalar or as nested lists."""

    def __init__(self, dtype: np.dtype, load: Callable[[int], Scalar]) -> None:
        self._dtype, self._load = dtype, load

    def __getattr__(self, name: str) -> Any:
        def loaded(places: Any) -> Any:
            return [loaded(x) for x in places] if isinstance(places, list) else self._load(places)

        return loaded(_places(self._dtype, name).tolist())


class Records:
    """A structured array whose fields are all float32."""

    def __init__(self, address: Index, dtype: np.dtype, first: Index = 0) -> None:
        self._floats, self._dtype, self._size = (
            Floats(address + first * dtype.itemsize),
            dtype,
            dtype.itemsize // 4,
        )

    def __getitem__(self, i: Index) -> Record:
        return Record(self._dtype, (self._floats + i * self._size).one)

    def gathered(self, rows: Scalar) -> Record:
        """Return each lane's own record."""
        return Record(self._dtype, lambda place: self._floats.gathered(rows, self._size, place))


class Groups:
    """Records in groups of one for each lane, with each element's values side by side."""

    def __init__(self, address: Index, dtype: np.dtype) -> None:
        self._floats, self._dtype, self._width = Floats(address), dtype, current.get().width

    def group(self, group: Index) -> Record:
        """Return a group, with one record in each lane."""
        floats = self._start(group)
        return Record(self._dtype, lambda place: floats[place * self._width])

    def member(self, group: Index, lane: Index) -> Record:
        """Return one record of a group."""
        floats = self._start(group) + lane
        return Record(self._dtype, lambda place: floats.one(place * self._width))

    def __getitem__(self, i: Index) -> Record:
        return self.member(group := i // self._width, i - group * self._width)

    def write(self, group: Index, **fields: Any) -> None:
        """Store fields of a group."""
        floats = self._start(group)
        for name, values in fields.items():
            for place, x in zip(_places(self._dtype, name).flat, np.array(values, object).flat, strict=True):
                floats[int(place) * self._width] = x

    def _start(self, group: Index) -> Floats:
        return self._floats + group * (self._dtype.itemsize // 4 * self._width)


def grouped(records: np.ndarray, width: int) -> np.ndarray:
    """Lay records out as `Groups` reads them: (groups, elements, width). The last group ends in zeros."""
    floats = records.view(np.float32).reshape(len(records), records.itemsize // 4)
    floats = np.pad(floats, [(0, -len(records) % width), (0, 0)])
    return np.ascontiguousarray(floats.reshape(-1, width, floats.shape[1]).swapaxes(1, 2))
