"""Scalars that record their arithmetic as LLVM SIMD instructions, one lane for each environment.

Plain floats stay Python numbers, so a model's zeros and ones fold away while tracing.
"""

import math
import operator
import struct
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

F32, I32, I64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
# Fused multiply-adds, but no reordering, and NaNs must keep spreading so that they are found.
FLAGS = ("contract", "nsz")
NEGLIGIBLE = 1e-12
"""What float64 leaves of an exact zero, as in a quarter turn's cosine. Any smaller factor or addend is taken
for zero, also one that is meant, such as the square of a tolerance."""
UNBOUNDED = 1e30


@dataclass(frozen=True)
class Trace:
    """A trace in progress: its LLVM builder and its SIMD width."""

    builder: ir.IRBuilder
    width: int

    def vector(self, element: ir.Type = F32) -> ir.VectorType:
        """Return the LLVM vector type of this width."""
        return ir.VectorType(element, self.width)


current: ContextVar[Trace] = ContextVar("trace")


def emit() -> ir.IRBuilder:
    """Return the current trace's LLVM builder."""
    return current.get().builder


class Mask:
    """A SIMD mask: one truth value for each lane."""

    def __init__(self, value: ir.Value) -> None:
        self.value = value

    def __and__(self, other: "Truth") -> "Truth":
        if isinstance(other, Mask):
            return Mask(emit().and_(self.value, other.value))
        return self if other else False

    def __or__(self, other: "Truth") -> "Truth":
        if isinstance(other, Mask):
            return Mask(emit().or_(self.value, other.value))
        return True if other else self

    def __invert__(self) -> "Mask":
        return Mask(emit().not_(self.value))

    def __bool__(self) -> bool:
        raise TypeError("lanes may disagree; use where() or when_any()")

    __rand__, __ror__ = __and__, __or__


class Lanes:
    """A SIMD value: one float32 for each lane."""

    __array_ufunc__ = None

    def __init__(self, value: ir.Value) -> None:
        self.value = value

    def __add__(self, other: "Scalar") -> "Scalar":
        return self if is_constant(other, 0) else Lanes(emit().fadd(self.value, raw(other), flags=FLAGS))

    def __sub__(self, other: "Scalar") -> "Scalar":
        return self if is_constant(other, 0) else Lanes(emit().fsub(self.value, raw(other), flags=FLAGS))

    def __rsub__(self, other: float) -> "Scalar":
        return -self if is_constant(other, 0) else Lanes(emit().fsub(raw(other), self.value, flags=FLAGS))

    def __mul__(self, other: "Scalar") -> "Scalar":
        if is_constant(other, 0):
            return 0.0
        if is_constant(other, 1):
            return self
        return -self if is_constant(other, -1) else Lanes(emit().fmul(self.value, raw(other), flags=FLAGS))

    def __truediv__(self, other: "Scalar") -> "Scalar":
        if isinstance(other, Lanes):
            return Lanes(emit().fdiv(self.value, other.value, flags=FLAGS))
        return self * (1 / other)

    def __rtruediv__(self, other: float) -> "Scalar":
        return Lanes(emit().fdiv(raw(other), self.value, flags=FLAGS))

    def __neg__(self) -> "Lanes":
        return Lanes(emit().fneg(self.value, flags=FLAGS))

    def __abs__(self) -> "Lanes":
        return intrinsic("fabs", self)

    def __lt__(self, other: "Scalar") -> Mask:
        return Mask(emit().fcmp_ordered("<", self.value, raw(other)))

    def __gt__(self, other: "Scalar") -> Mask:
        return Mask(emit().fcmp_ordered(">", self.value, raw(other)))

    def __le__(self, other: "Scalar") -> Mask:
        return Mask(emit().fcmp_ordered("<=", self.value, raw(other)))

    def __ge__(self, other: "Scalar") -> Mask:
        return Mask(emit().fcmp_ordered(">=", self.value, raw(other)))

    __radd__, __rmul__ = __add__, __mul__


Scalar = Any
"""Lanes, or a float that is the same in every lane."""
Truth = Any
"""A Mask, or a bool that is the same in every lane."""


def is_constant(x: Scalar, value: float) -> bool:
    """Return whether x is known, while tracing, to have this value."""
    return not isinstance(x, Lanes) and abs(x - value) < NEGLIGIBLE


def raw(x: Scalar) -> ir.Value:
    """Convert a scalar to an LLVM vector."""
    if isinstance(x, Lanes):
        return x.value
    bits = struct.pack(">d", *struct.unpack("f", struct.pack("f", x)))  # LLVM spells a float as a double
    constant = ir.FormattedConstant(F32, f"splat (float 0x{bits.hex()})")
    constant.type = current.get().vector()  # llvmlite would spell out every lane, which is slow
    return constant


def broadcast(x: ir.Value) -> Lanes:
    """Copy an LLVM float to every lane."""
    trace = current.get()
    first = emit().insert_element(ir.Constant(trace.vector(), ir.Undefined), x, I32(0))
    return Lanes(emit().shuffle_vector(first, first, ir.Constant(trace.vector(I32), None)))


def declare(name: str, result: ir.Type, arguments: list[ir.Type]) -> ir.Function:
    """Declare an external function or an intrinsic, once for each module."""
    module = emit().module
    return module.globals.get(name) or ir.Function(module, ir.FunctionType(result, arguments), name)


def intrinsic(name: str, *arguments: Scalar) -> Lanes:
    """Call one of LLVM's mathematical functions in every lane."""
    trace = current.get()
    function = declare(f"llvm.{name}.v{trace.width}f32", trace.vector(), [trace.vector()] * len(arguments))
    return Lanes(emit().call(function, [raw(x) for x in arguments]))


def _lifted(name: str, plain: Callable[..., float]) -> Callable[..., Scalar]:
    return lambda *xs: intrinsic(name, *xs) if any(isinstance(x, Lanes) for x in xs) else float(plain(*xs))


sqrt, floor = _lifted("sqrt", math.sqrt), _lifted("floor", math.floor)
atan2 = _lifted("atan2", math.atan2)  # one lane at a time, in the C library


def power(x: Scalar, exponent: Scalar) -> Scalar:
    """Raise x to a power. Small whole exponents become products."""
    if not isinstance(exponent, Lanes) and exponent in range(9):
        return math.prod([x] * int(exponent))
    return _lifted("pow", math.pow)(x, exponent)


def where(mask: Truth, a: Scalar, b: Scalar) -> Scalar:
    """Select a in the lanes where the mask is set, else b."""
    if not isinstance(mask, Mask):
        return a if mask else b
    if not isinstance(a, Lanes) and not isinstance(b, Lanes) and a == b:
        return a
    return Lanes(emit().select(mask.value, raw(a), raw(b)))


def _chooser(better: Callable[[Scalar, Scalar], Truth]) -> Callable[[Scalar, Scalar], Scalar]:
    return lambda x, bound: where(better(bound, x), bound, x)


minimum, maximum = _chooser(operator.lt), _chooser(operator.gt)  # a NaN in the first argument stays


def clip(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    """Clamp x to a range. A NaN stays."""
    return minimum(maximum(x, low), high)


def sign(x: Scalar) -> Scalar:
    """Return -1 where x is negative, else 1."""
    return where(x < 0, -1.0, 1.0)


def sincos(x: Scalar) -> tuple[Scalar, Scalar]:
    """Return the sine and cosine: drop whole turns, take the Taylor series at half the rest, and double."""
    if not isinstance(x, Lanes):
        return math.sin(x), math.cos(x)
    turns = floor(x / math.tau + 0.5)
    half = (x - turns * 6.28125 - turns * (math.tau - 6.28125)) * 0.5  # the first product is exact
    square = half * half
    sin, cos = 0.0, 1 / math.factorial(12)
    for k in reversed(range(6)):
        sin = sin * square + (-1) ** k / math.factorial(2 * k + 1)
        cos = cos * square + (-1) ** k / math.factorial(2 * k)
    sin = sin * half
    return 2 * sin * cos, 1 - 2 * sin * sin
