"""Facts of the model as constant tables, so that one short loop serves all of its bodies, joints or pairs.

A column that is the same in every row is not stored: it stays a Python number and folds away. A model
without slide joints, say, pays nothing for them.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from llvmlite import ir

from footwork.physics.lanes.tracing.control import each
from footwork.physics.lanes.tracing.indices import Index, Int, index
from footwork.physics.lanes.tracing.tracer import F32, I32, I64, NEGLIGIBLE, broadcast, emit

Row = TypeVar("Row")


class Listing(Generic[Row]):
    """Rows are numbers, or tuples and arrays of them, all of one shape. Floats are read as Lanes, and
    integers and truth values as Ints."""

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
    """A loop over `rows` in the compiled code. Its body is traced once, or never if there are none."""
    if len(rows):
        listing = Listing(rows)
        for i in each(len(rows)):
            yield listing[i]


def _flatten(row: Any) -> list[Any]:
    return (
        [x for part in row for x in _flatten(part)] if isinstance(row, tuple | list | np.ndarray) else [row]
    )


def _shaped_like(example: Any, values: Iterator[Any]) -> Any:
    if not isinstance(example, tuple | list | np.ndarray):
        return next(values)
    parts = [_shaped_like(part, values) for part in example]
    return type(example)(*parts) if hasattr(example, "_fields") else parts  # type: ignore[arg-type]


def constant(data: bytes) -> ir.Value:
    module, kind = emit().module, ir.ArrayType(ir.IntType(8), len(data))
    variable = ir.GlobalVariable(module, kind, module.get_unique_name("listing"))
    variable.initializer = ir.Constant(kind, bytearray(data))
    variable.global_constant, variable.linkage, variable.align = True, "private", 4
    return variable
