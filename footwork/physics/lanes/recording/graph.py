"""The scalar expressions that a recording builds, and arrays of them that stand for tensors' values."""

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

Node = tuple[Any, ...]
"""An operation's name, its operands' indices, and any data of its own."""
SHARED = 2**24 - 1
"""The environment of a value that is the same in all of them. Float32 holds whole numbers up to here."""
_MOST_NODES = 2**20
_MOST_CONSTANTS = 4096

FOLDS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "divide", "power", "arctan2")},
    **{name: getattr(np, name) for name in ("negative", "absolute", "sqrt", "floor", "trunc", "rint")},
    **{name: getattr(np, name) for name in ("exp", "log", "tanh", "sin", "cos", "minimum", "maximum")},
    **{name: getattr(np, name) for name in ("less", "less_equal", "equal")},
    **{name: getattr(np, name) for name in ("logical_and", "logical_or", "logical_not", "where")},
}
"""The arithmetic of a graph, by NumPy's names. Truth values and integers are floats too."""
_NEUTRAL = {"add": 0, "multiply": 1}


class Untraceable(BaseException):
    """The code does what a lane kernel cannot. It is no `Exception`, so that no term catches it."""


class Graph:
    """Scalar expressions for one environment. Equal ones share a node, and constants fold."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.constants: dict[int, float] = {}
        self._known: dict[Node, int] = {}

    def add(self, name: str, operands: tuple[int, ...] = (), data: Any = None) -> int:
        """Return the index of this node, which is made if it is new."""
        node = name, operands, data
        if (index := self._known.get(node)) is None:
            if (index := self._simplified(name, operands)) is None:
                if (index := len(self.nodes)) >= _MOST_NODES:
                    raise Untraceable("is too large")
                self.nodes.append(node)
            self._known[node] = index
        return index

    def constant(self, value: float) -> int:
        """Return the node of a number."""
        number = ctypes.c_float(value).value
        self.constants[index := self.add("constant", (), repr(number))] = number
        return index

    def forget(self) -> None:
        """Share no later node with the present ones, which another kernel will have computed."""
        self._known = {self.nodes[index]: index for index in self.constants}

    def _simplified(self, name: str, operands: tuple[int, ...]) -> int | None:
        if name not in FOLDS:
            return None
        values = [self.constants.get(x) for x in operands]
        if None not in values:
            with np.errstate(all="ignore"):
                return self.constant(float(FOLDS[name](*np.array(values, np.float32))))
        if name == "where" and (values[0] is not None or operands[1] == operands[2]):
            return operands[1] if values[0] else operands[2]
        if name in _NEUTRAL and _NEUTRAL[name] in values:
            return operands[1 - values.index(_NEUTRAL[name])]
        if name in ("multiply", "logical_and") and 0 in values:
            return self.constant(0)
        return operands[0] if (name, values[-1]) in (("subtract", 0), ("divide", 1)) else None


def _binary(name: str, reverse: bool = False) -> Callable[["Symbols", Any], "Symbols"]:
    return lambda a, b: a.apply(name, b, a) if reverse else a.apply(name, a, b)


def _one_environment(arrays: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray | None]:
    """To save time: the first environment's part, and the numbers of all, if they lie along one axis."""
    rank = max(x.ndim for x in arrays)
    full = [x.reshape((1,) * (rank - x.ndim) + x.shape) for x in arrays]
    own = [x for x in full if x.size and x.flat[0] & SHARED == 0]
    axis = int(np.argmax(own[0].shape)) if own and rank else None
    if axis is None or any(x.shape[axis] != own[0].shape[axis] for x in own):
        return arrays, None
    offsets = np.arange(own[0].shape[axis]).reshape(-1, *[1] * (rank - 1 - axis))
    parts = [x[(slice(None),) * axis + (slice(1),)] for x in full]
    for x, part in zip(full, parts):
        homes = part & SHARED
        if (homes == SHARED).all():
            is_alike = x.shape[axis] == 1 or x.strides[axis] == 0 or (x == part).all()
        else:
            is_alike = not homes.any() and (x == part + offsets).all()
        if not is_alike:
            return arrays, None
    return parts, offsets


class Symbols:
    """An array of expressions, with NumPy's broadcasting.

    Each element packs a node and the environment that it belongs to, so that mixing environments is noticed.
    """

    __array_ufunc__ = None

    def __init__(self, graph: Graph, packed: Any) -> None:
        self.graph, self.packed = graph, np.asarray(packed)

    @staticmethod
    def of(graph: Graph, values: Any) -> "Symbols":
        """Take numbers as constants."""
        if isinstance(values, Symbols):
            return values
        if isinstance(values, float) or (isinstance(values, int) and abs(values) <= SHARED):
            return Symbols(graph, np.int64(graph.constant(values) << 24 | SHARED))
        array = np.asarray(values)
        distinct = array[tuple(slice(None) if step else slice(1) for step in array.strides)]
        if distinct.size > 1 and (distinct == distinct[:1]).all():
            distinct = distinct[:1]
        numbers, places = np.unique(distinct, return_inverse=True)
        if len(numbers) > _MOST_CONSTANTS or (
            array.dtype.kind == "i" and abs(numbers).max(initial=0) > SHARED
        ):
            raise Untraceable("uses a tensor of its own that differs between environments, or is too large")
        nodes = np.array([graph.constant(x) for x in numbers.tolist()], np.int64)
        return Symbols(
            graph, np.broadcast_to(nodes[places].reshape(distinct.shape) << 24 | SHARED, array.shape)
        )

    @staticmethod
    def for_each_environment(graph: Graph, nodes: Any, count: int) -> "Symbols":
        """The same nodes in each of `count` environments, along a new first axis."""
        nodes = np.asarray(nodes, np.int64)
        return Symbols(graph, nodes << 24 | np.arange(count).reshape(-1, *[1] * nodes.ndim))

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's shape."""
        return self.packed.shape

    def __getitem__(self, index: Any) -> "Symbols":
        return Symbols(self.graph, self.packed[index])

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Symbols":
        """Rearrange the elements with a NumPy function."""
        return Symbols(self.graph, move(self.packed))

    def apply(self, name: str, *operands: Any, data: Any = None) -> "Symbols":
        """Apply an operation to each element of the operands."""
        arrays = [Symbols.of(self.graph, x).packed for x in operands]
        arrays, offsets = _one_environment(arrays)
        if offsets is not None:  # every element is the first environment's, or shared
            return self._apply_to_first(name, arrays, data).shifted(offsets)
        homes = [x & SHARED for x in arrays]
        home = functools.reduce(np.minimum, homes)
        if len(homes) > 1 and any(((x != home) & (x != SHARED)).any() for x in homes):
            raise Untraceable("reads across environments")
        keys = np.asarray(functools.reduce(lambda key, x: key << 20 | x >> 24, arrays, np.int64(0)))
        distinct = np.unique(keys[(home == 0) | (home == SHARED)])
        places = np.searchsorted(distinct, keys).clip(max=len(distinct) - 1)
        if keys.size and (not len(distinct) or (distinct[places] != keys).any()):
            raise Untraceable("treats the environments differently")
        shifts = range(20 * len(arrays) - 20, -1, -20)
        made = [
            self.graph.add(name, tuple(k >> s & 2**20 - 1 for s in shifts), data) for k in distinct.tolist()
        ]
        return Symbols(self.graph, np.array(made, np.int64)[places] << 24 | home)

    def _apply_to_first(self, name: str, arrays: list[np.ndarray], data: Any) -> "Symbols":
        together = np.broadcast(*(x >> 24 for x in arrays))
        made = [self.graph.add(name, tuple(map(int, operands)), data) for operands in together]
        return Symbols(self.graph, np.array(made, np.int64).reshape(together.shape) << 24)

    def shifted(self, offsets: np.ndarray) -> "Symbols":
        """Spread the first environment's expressions over all, given their numbers along some axis."""
        return Symbols(self.graph, self.packed + offsets)

    def nodes(self) -> list[int]:
        """The nodes of one environment, from an array with the environments along its first axis."""
        rows = self.packed.reshape(len(self.packed), math.prod(self.shape[1:]))
        is_own = rows[0] & SHARED == 0
        if (is_own | (rows[0] & SHARED == SHARED)).all() and (
            rows == rows[0] + np.outer(range(len(rows)), is_own)
        ).all():
            return list((rows[0] >> 24).tolist())
        homes, nodes = rows & SHARED, rows >> 24
        if ((homes != np.arange(len(rows))[:, None]) & (homes != SHARED)).any():
            raise Untraceable("reads across environments")
        if (nodes != nodes[0]).any():
            raise Untraceable("treats the environments differently")
        return list(nodes[0].tolist())

    def where(self, if_true: Any, if_false: Any) -> "Symbols":
        """Choose by these truth values."""
        return self.apply("where", self, if_true, if_false)

    def equals(self, other: Any) -> "Symbols":
        """Compare for equality."""
        return self.apply("equal", self, other)

    def __call__(self, name: str) -> "Symbols":
        """Apply a function of one operand."""
        return self.apply(name, self)

    def __neg__(self) -> "Symbols":
        return self("negative")

    def __invert__(self) -> "Symbols":
        return self("logical_not")

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __lt__, __gt__ = _binary("less"), _binary("less", True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", True)
    __and__, __or__ = _binary("logical_and"), _binary("logical_or")
