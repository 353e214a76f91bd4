"""Integers that all lanes share, and that are known only when the code runs."""

from typing import Any

from llvmlite import ir

from footwork.physics.lanes.tracing.tracer import I64, emit

Index = Any
"""An Int, or an int that is known while tracing."""


class Int:
    """Comparisons give 0 or 1."""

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
    return i.value if isinstance(i, Int) else I64(int(i))
