"""Copying between a kernel's lanes and contiguous arrays, which have one environment after another."""

from llvmlite import ir

from footwork.physics.lanes.tracing.control import Index, Int, each, index, least
from footwork.physics.lanes.tracing.memory import Column
from footwork.physics.lanes.tracing.tracer import F32, I32, I64, current, emit

BYTE = ir.IntType(8)
"""The element of an array of truth values."""


class Rows:
    """One block's rows of contiguous arrays. Spare lanes read the last environment, to get sound numbers."""

    def __init__(self, first: Int, count: Int) -> None:
        """`first` is the block's first environment, and `count` the number of all."""
        self._first, self._last, self._width = first, count - 1, current.get().width

    def read(self, array: ir.Value, column: Column) -> None:
        """Fill a column from an array of floats or truth values, whose rows are as long as the column."""
        self._copy(array, column, inwards=True)

    def write(self, array: ir.Value, column: Column) -> None:
        """Store a column in such an array."""
        self._copy(array, column, inwards=False)

    def _copy(self, array: ir.Value, column: Column, inwards: bool) -> None:
        builder, width, size = emit(), self._width, column.rows
        if size < width or array.type.pointee == BYTE:
            self._copy_each(array, column, inwards)
            return
        rows = [self._row(array, size, lane) for lane in range(width)]
        for tile in each(-(-size // width)):
            start = least(tile * width, size - width)  # the last tile overlaps the one before
            kind = current.get().vector().as_pointer()
            there = [builder.bitcast(builder.gep(row, [start.value]), kind) for row in rows]
            here = [column.address(start + i) for i in range(width)]
            sources, targets = (there, here) if inwards else (here, there)
            vectors = _transposed([builder.load(x, align=4) for x in sources])
            # Backwards, so that the last environment's own lane overwrites what spare lanes stored.
            for vector, target in reversed(list(zip(vectors, targets))):
                builder.store(vector, target, align=4)

    def _copy_each(self, array: ir.Value, column: Column, inwards: bool) -> None:
        builder, width = emit(), self._width
        floats = builder.bitcast(column.address(0), F32.as_pointer())
        for lane in each(width if inwards else least(self._last - self._first + 1, width)):
            row, lanes = self._row(array, column.rows, lane), builder.gep(floats, [index(lane)])
            for i in range(column.rows):
                there, here = builder.gep(row, [I64(i)]), builder.gep(lanes, [I64(i * width)])
                value = builder.load(there if inwards else here)
                if array.type.pointee == BYTE:
                    value = builder.uitofp(value, F32) if inwards else builder.fptoui(value, BYTE)
                builder.store(value, here if inwards else there)

    def _row(self, array: ir.Value, size: int, lane: Index) -> ir.Value:
        return emit().gep(array, [(least(self._first + lane, self._last) * size).value])


def _transposed(vectors: list[ir.Value]) -> list[ir.Value]:
    """Transpose a square, by interleaving its two halves once for each bit of an index."""
    width, half = len(vectors), len(vectors) // 2
    orders = [[start + i // 2 + i % 2 * width for i in range(width)] for start in (0, half)]
    masks = [ir.Constant(ir.VectorType(I32, width), order) for order in orders]
    for _ in range(half.bit_length()):
        vectors = [emit().shuffle_vector(a, b, x) for a, b in zip(vectors, vectors[half:]) for x in masks]
    return vectors
