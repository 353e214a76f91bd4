"""torch's operations, by their ATen names, as arithmetic on `Symbols`."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from footwork.physics.lanes.recording.graph import Symbols, Untraceable

Dims = int | Sequence[int] | None
_MOST_SORTED = 16
_LARGEST = float(np.finfo(np.float32).max)


def _apply(name: str) -> Callable[..., Symbols]:
    return lambda *xs: next(x for x in xs if isinstance(x, Symbols)).apply(name, *xs)


_maximum, _minimum, _arctan2 = _apply("maximum"), _apply("minimum"), _apply("arctan2")


def _clamp(x: Symbols, min: Any = None, max: Any = None) -> Symbols:
    x = x if min is None else _maximum(x, min)
    return x if max is None else _minimum(x, max)


def _power(x: Any, exponent: Any) -> Symbols:
    if isinstance(exponent, Symbols) or not (exponent == 0.5 or abs(exponent) in range(1, 9)):
        return _apply("power")(x, exponent)
    if exponent == 0.5:
        return x("sqrt")  # type: ignore[no-any-return]
    product: Symbols = functools.reduce(Symbols.__mul__, [x] * int(abs(exponent)))
    return product if exponent > 0 else 1 / product


def _divide(a: Symbols, b: Any, rounding_mode: str | None = None) -> Symbols:
    return (a / b)(rounding_mode) if rounding_mode else a / b


def _nan_to_num(x: Symbols, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Symbols:
    x = (x > _LARGEST).where(_LARGEST if posinf is None else posinf, x)
    x = (x < -_LARGEST).where(-_LARGEST if neginf is None else neginf, x)
    return x.equals(x).where(x, nan or 0)


def _slices(x: Symbols, dims: Dims, keepdim: bool = False) -> list[Symbols]:
    """The slices along some axes, or along all."""
    every = range(len(x.shape))
    axes = (
        sorted(d % len(every) for d in np.atleast_1d(dims)) if dims is not None and np.size(dims) else every
    )
    rest = [1 if d in axes else n for d, n in enumerate(x.shape) if keepdim or d not in axes]
    rows = np.moveaxis(x.packed, axes, range(len(axes))).reshape(math.prod(x.shape[d] for d in axes), *rest)
    return [Symbols(x.graph, row) for row in rows] or [Symbols.of(x.graph, np.zeros(rest))]


def _reduction(join: Callable[[Symbols, Symbols], Symbols]) -> Callable[..., Symbols]:
    return lambda x, dim=None, keepdim=False, dtype=None: functools.reduce(join, _slices(x, dim, keepdim))


_sum, _amax, _amin = _reduction(Symbols.__add__), _reduction(_maximum), _reduction(_minimum)


def _mean(x: Symbols, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Symbols:
    total = _sum(x, dim, keepdim)
    return total / (x.packed.size // total.packed.size)


def _variance(
    x: Symbols, dim: Dims = None, correction: float | None = None, keepdim: bool = False
) -> Symbols:
    squares = _sum(_power(x - _mean(x, dim, True), 2), dim, keepdim)
    return squares / (x.packed.size // squares.packed.size - (1 if correction is None else correction))


def _norm(
    x: Symbols, order: float = 2, dim: Dims = None, keepdim: bool = False, dtype: Any = None
) -> Symbols:
    if math.isinf(order):
        return (_amax if order > 0 else _amin)(x("absolute"), dim, keepdim)
    if order == 0:
        return _sum(~x.equals(0), dim, keepdim)
    return _power(_sum(_power(x if order == 2 else x("absolute"), order), dim, keepdim), 1 / order)


def _best(better: Callable[[Symbols, Symbols], Symbols]) -> Callable[..., tuple[Symbols, Symbols]]:
    def find(x: Symbols, dim: int | None = None, keepdim: bool = False) -> tuple[Symbols, Symbols]:
        best, *others = _slices(x, dim, keepdim)
        place = best * 0
        for i, other in enumerate(others, 1):
            wins = better(other, best) | (~other.equals(other) & best.equals(best))
            best, place = wins.where(other, best), wins.where(i, place)
        return best, place

    return find


_largest, _smallest = _best(Symbols.__gt__), _best(Symbols.__lt__)


def _stack(parts: list[Symbols], dim: int) -> Symbols:
    return Symbols(parts[0].graph, np.stack([x.packed for x in parts], dim))


def _cumsum(x: Symbols, dim: int, dtype: Any = None) -> Symbols:
    first, *others = _slices(x, dim)
    return _stack(functools.reduce(lambda sums, row: [*sums, sums[-1] + row], others, [first]), dim)


def _sort(x: Symbols, dim: int = -1, descending: bool = False, stable: Any = None) -> tuple[Symbols, Symbols]:
    """A bubble sort, which has no branches and is stable. NaNs stay where they are."""
    if x.shape[dim] > _MOST_SORTED:
        raise Untraceable(f"sorts more than {_MOST_SORTED} values")
    rows = [(value, Symbols.of(x.graph, np.full(value.shape, i))) for i, value in enumerate(_slices(x, dim))]
    for end in range(len(rows) - 1, 0, -1):
        for i in range(end):
            (a, at_a), (b, at_b) = rows[i : i + 2]
            swap = a < b if descending else a > b
            rows[i : i + 2] = (
                (swap.where(b, a), swap.where(at_b, at_a)),
                (swap.where(a, b), swap.where(at_a, at_b)),
            )
    return _stack([value for value, _ in rows], dim), _stack([place for _, place in rows], dim)


def _matmul(a: Symbols, b: Symbols) -> Symbols:
    terms = (a[..., k, None] * b[..., k, None, :] for k in range(a.shape[-1]))
    return functools.reduce(Symbols.__add__, terms)


def _cross(a: Symbols, b: Symbols, dim: int = -1) -> Symbols:
    (x, y, z), (u, v, w) = _slices(a, dim), _slices(b, dim)
    return _stack([y * w - z * v, z * u - x * w, x * v - y * u], dim)


def _softmax(x: Symbols, dim: int, half_to_float: bool = False) -> Symbols:
    powers = (x - _amax(x, dim, True))("exp")
    return powers / _sum(powers, dim, True)


def _lerp(start: Symbols, end: Symbols, weight: Any) -> Symbols:
    """As torch does it, so that a weight of 1 gives the end exactly."""
    weight, span = Symbols.of(start.graph, weight), end - start
    return (weight < 0.5).where(start + weight * span, end - span * (1 - weight))


def _sign(x: Symbols) -> Symbols:
    return (x > 0) - (x < 0)


ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: _apply(name) for name in ("sqrt", "floor", "trunc", "exp", "log", "tanh", "sin", "cos")},
    **{name: _apply(name) for name in ("minimum", "maximum", "where")},
    **dict.fromkeys(("logical_and", "bitwise_and"), _apply("logical_and")),
    **dict.fromkeys(("logical_or", "bitwise_or"), _apply("logical_or")),
    **dict.fromkeys(("logical_not", "bitwise_not"), _apply("logical_not")),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), lambda a, b: (a | b) & ~(a & b)),
    **dict.fromkeys(("clamp", "clamp_min", "hardtanh"), _clamp),
    **dict.fromkeys(("sign", "sgn"), _sign),
    **dict.fromkeys(("mm", "bmm"), _matmul),
    **dict.fromkeys(("_to_copy", "lift_fresh_copy"), lambda x, **_: x),
    **dict.fromkeys(("copy", "fill"), lambda x, value, non_blocking=False: Symbols.of(x.graph, value)),
    "zero": lambda x: Symbols.of(x.graph, 0),
    "add": lambda a, b, alpha=1: a + (b if alpha == 1 else alpha * b),
    "sub": lambda a, b, alpha=1: a - (b if alpha == 1 else alpha * b),
    "rsub": lambda a, b, alpha=1: b - alpha * a,
    "mul": _apply("multiply"),
    "div": _divide,
    "floor_divide": lambda a, b: _divide(a, b, "floor"),
    "remainder": lambda a, b: a - b * _divide(a, b, "floor"),
    "fmod": lambda a, b: a - b * _divide(a, b, "trunc"),
    "frac": lambda x: x - x("trunc"),
    "ceil": lambda x: -(-x)("floor"),
    "round": lambda x: x("rint"),
    "neg": _apply("negative"),
    "abs": _apply("absolute"),
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x("sqrt"),
    "pow": _power,
    "hypot": lambda a, b: (a * a + b * b)("sqrt"),
    "log1p": lambda x: (1 + x)("log"),
    "tan": lambda x: x("sin") / x("cos"),
    "atan2": _arctan2,
    "atan": lambda x: _arctan2(x, 1),
    "asin": lambda x: _arctan2(x, ((1 - x) * (1 + x))("sqrt")),
    "acos": lambda x: _arctan2(((1 - x) * (1 + x))("sqrt"), x),
    "sigmoid": lambda x: 1 / (1 + (-x)("exp")),
    "relu": lambda x: _maximum(x, 0),
    "softplus": lambda x, beta=1, limit=20: (x * beta > limit).where(
        x, (1 + (x * beta)("exp"))("log") / beta
    ),
    "_softmax": _softmax,
    "clamp_max": _minimum,
    "lerp": _lerp,
    "addcmul": lambda a, b, c, value=1: a + value * b * c,
    "addcdiv": lambda a, b, c, value=1: a + value * b / c,
    "masked_fill": lambda x, mask, value: mask.where(value, x),
    "nan_to_num": _nan_to_num,
    "isnan": lambda x: ~x.equals(x),
    "isinf": lambda x: x("absolute") > _LARGEST,
    "lt": Symbols.__lt__,
    "le": Symbols.__le__,
    "gt": Symbols.__gt__,
    "ge": Symbols.__ge__,
    "eq": Symbols.equals,
    "ne": lambda a, b: ~a.equals(b),
    "sum": _sum,
    "prod": _reduction(Symbols.__mul__),
    "mean": _mean,
    "var": _variance,
    "std": lambda *args, **options: _variance(*args, **options)("sqrt"),
    "any": _reduction(lambda a, b: a | b),
    "all": _reduction(Symbols.__and__),
    "count_nonzero": lambda x, dim=None: _norm(x, 0, dim),
    "amax": _amax,
    "amin": _amin,
    "max": _largest,
    "min": _smallest,
    "argmax": lambda *args: _largest(*args)[1],
    "argmin": lambda *args: _smallest(*args)[1],
    "sort": _sort,
    "cumsum": _cumsum,
    "linalg_vector_norm": _norm,
    "linalg_cross": _cross,
    "mv": lambda a, b: _matmul(a, b[:, None])[:, 0],
    "dot": lambda a, b: _sum(a * b),
    "addmm": lambda c, a, b, beta=1, alpha=1: beta * c + alpha * _matmul(a, b),
}
MOVES = {"cat", "stack", "clone", "repeat", "flip", "roll"}
"""Operations that only rearrange their tensors' elements."""
MAKERS = {
    "zeros_like",
    "ones_like",
    "full_like",
    "empty_like",
    "new_zeros",
    "new_ones",
    "new_full",
    "new_empty",
}
"""Operations that take nothing but a shape or a type from their tensor."""
