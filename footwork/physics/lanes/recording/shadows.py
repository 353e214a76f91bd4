"""Following torch code as it runs: each tensor whose values come from the environments gets expressions."""

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from footwork.physics.lanes.recording.graph import SHARED, Graph, Symbols, Untraceable
from footwork.physics.lanes.recording.operations import ARITHMETIC, MAKERS, MOVES

MOST_CHOICES = 64
"""An index that differs between environments may choose among this many computed values."""
_LARGEST_FACTOR = 4096
_LEAVING = {"numpy", "tolist", "__array__", "__dlpack__", "data_ptr", "apply_", "map_"}
_FROM_PYTHON = {"tensor", "as_tensor", "asarray", "new_tensor"}
_LOOK_UPS = ("index", "index_select", "gather")
_DTYPES = (torch.float32, torch.float64, torch.bool, torch.int64, torch.int32)


class Shadows:
    """The expressions of tensors' values. They are kept by storage, so views and in-place writes just work.

    A tensor without any is a constant. The indices of some environments are all environments' here, and their
    expressions carry the mask that says which are meant.
    """

    def __init__(self, count: int) -> None:
        self.count, self.graph = count, Graph()
        self.tables: list[Tensor] = []
        """The constants that are read by an index that differs between environments."""
        self.live: list[Tensor] = []
        """Tables whose values change between runs, and so must not be compiled in."""
        self.written: list[int] = []
        """The addresses of the tensors that have been written to."""
        self.on_write: Callable[[Tensor, bool], None] = lambda tensor, is_masked: None
        self.on_nonzero: Callable[[], None] = lambda: None
        self.on_constant: Callable[[Tensor], None] = lambda tensor: None
        self._packed: weakref.WeakKeyDictionary[Any, Tensor] = weakref.WeakKeyDictionary()
        self._made: weakref.WeakSet[Any] = weakref.WeakSet()

    @contextmanager
    def following(self) -> Iterator[None]:
        """Follow the torch code in this block."""
        with _Functions(self), _Operations(self):
            yield

    @staticmethod
    @contextmanager
    def paused() -> Iterator[None]:
        """Leave the torch code in this block alone."""
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            yield

    def has(self, value: Any) -> bool:
        """Whether this is a tensor whose values are not constant."""
        return isinstance(value, Tensor) and value.untyped_storage() in self._packed

    def is_live(self, value: Any) -> bool:
        """Whether this is one of the `live` tables, or a view of one."""
        return isinstance(value, Tensor) and any(
            value.untyped_storage() is x.untyped_storage() for x in self.live
        )

    def is_new(self, tensor: Tensor) -> bool:
        """Whether the followed code made this tensor."""
        return tensor.untyped_storage() in self._made

    def read(self, tensor: Tensor) -> Symbols:
        """A view of a tensor's expressions, or its values as constants."""
        if self.has(tensor):
            return Symbols(self.graph, self._view(tensor).numpy())
        return Symbols.of(self.graph, tensor.numpy(force=True))

    def write(self, tensor: Tensor, symbols: Symbols) -> Tensor:
        """Set a tensor's expressions, and return it."""
        if tensor.dtype not in _DTYPES:
            raise Untraceable(f"computes in {tensor.dtype}")
        if not self.has(tensor):
            whole = tensor.new_empty(0).set_(storage := tensor.untyped_storage())
            self._packed[storage] = torch.empty(len(whole), dtype=torch.int64)
            if tensor.numel() < len(whole):
                rest = whole.numpy() if self.is_new(tensor) else 0  # outside, only declared arrays are read
                self._packed[storage].numpy()[:] = Symbols.of(self.graph, rest).packed
        self.written.append(tensor.data_ptr())
        self._view(tensor).numpy()[...] = symbols.packed
        return tensor

    def _view(self, tensor: Tensor) -> Tensor:
        packed = self._packed[tensor.untyped_storage()]
        return packed.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def run(self, operation: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
        """Run an ATen operation, and give its results their expressions."""
        name, tags = operation.overloadpacket.__name__, operation.tags
        given = (x if isinstance(x, list | tuple) else (x,) for x in (*args, *options.values()))
        tensors = [x for group in given for x in group if isinstance(x, Tensor)]
        in_place = operation._schema.is_mutable and torch.Tag.inplace_view not in tags
        if torch.Tag.nondeterministic_seeded in tags:
            raise Untraceable("draws random numbers other than by `world.uniform`, for each environment")
        if in_place and ("out" in options or not (self.has(args[0]) or self.is_new(args[0]))):
            raise Untraceable("writes to a tensor that is no buffer of the world")
        is_view = operation.is_view or torch.Tag.inplace_view in tags or name == "_unsafe_view"
        for tensor in () if is_view or name in MAKERS else tensors:
            if self.is_live(tensor):
                is_source = name in _LOOK_UPS and tensor is args[0] and tensor.is_contiguous()
                if not (is_source and self._split(_indices(name, *args))[1]):
                    raise Untraceable("reads a shared table other than by each environment's own index")
            elif not (self.has(tensor) or self.is_new(tensor)):
                self.on_constant(tensor)
        if is_view or name in MAKERS or not any(map(self.has, tensors)):
            if operation is torch.ops.aten.view.dtype and self.has(args[0]):
                raise Untraceable("reinterprets a tensor's bits")
            result = operation(*args, **options)
            outputs = (x for x in tree_leaves(result) if isinstance(x, Tensor))
            self._made.update(x.untyped_storage() for x in outputs if name == "lift_fresh" or not is_view)
            return result
        if name == "nonzero" and args[0].shape == (self.count,):
            self.on_nonzero()
            return self.ids((~~self.read(args[0])).nodes()[0])[:, None]
        symbols, is_masked = self._symbols(name.removesuffix("_"), operation, args, options)
        result = operation(*args, **options)
        is_whole = not any(x.is_floating_point() for x in tensors)
        for tensor, x in zip(tree_leaves(result), symbols if isinstance(symbols, tuple) else (symbols,)):
            if in_place:
                self.on_write(tensor, is_masked)
            else:
                self._made.add(tensor.untyped_storage())
            self.write(tensor, _cast(x, tensor.dtype, name, is_whole))
        return result

    def _symbols(self, name: str, operation: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
        if name in MOVES:
            packed = tree_map_only(Tensor, self._as_packed, (args, options))
            return Symbols(self.graph, operation(*packed[0], **packed[1]).numpy()), False
        if name in _LOOK_UPS:
            return self._index(args[0], _indices(name, *args)), False
        if name == "index_fill":
            return self._put(args[0], _indices(name, *args[:3]), args[3])
        if name == "index_put" and not any(args[3:]):
            return self._put(*args[:3])
        if name == "_local_scalar_dense":
            raise Untraceable("branches on a value, or turns one into a Python number")
        is_bits = name.startswith("bitwise") and args[0].dtype != torch.bool
        if name not in ARITHMETIC or is_bits or operation._overloadname in ("decimals", "other"):
            raise Untraceable(f"uses the operation {name}")
        if name in ("mul", "pow") and _may_outgrow_float32(name, args):
            raise Untraceable("computes with integers that may be too large for float32")
        given = [self.read(x) if isinstance(x, Tensor) else x for x in args]
        keywords = {k: self.read(x) if isinstance(x, Tensor) else x for k, x in options.items()}
        return ARITHMETIC[name](*given, **keywords), False

    def _as_packed(self, tensor: Tensor) -> Tensor:
        return self._view(tensor) if self.has(tensor) else torch.tensor(self.read(tensor).packed)

    def ids(self, mask: int) -> Tensor:
        """The indices of the environments in which this node is true."""
        node = self.graph.add("environment", (mask,))
        return self.write(
            torch.arange(self.count), Symbols.for_each_environment(self.graph, node, self.count)
        )

    def mask_of(self, ids: Any) -> int | None:
        """The node that says which environments are meant, if this is a tensor of their indices."""
        if not (self.has(ids) and ids.numel() == self.count and ids.dtype == torch.int64):
            return None
        packed = self.read(ids).packed.ravel()
        name, operands, _ = self.graph.nodes[packed[0] >> 24]
        is_ids = name == "environment" and (packed == packed[0] + np.arange(self.count)).all()
        return int(operands[0]) if is_ids else None

    def _split(self, indices: Sequence[Tensor | None]) -> tuple[list[Any], list[int], list[int]]:
        """The index with zeros for what varies, the axes of that, and the masks of any environments' ids."""
        fixed: list[Any] = [slice(None) if x is None else x.numpy(force=True) for x in indices]
        masks = [self.mask_of(x) for x in indices]
        varying = [i for i, x in enumerate(indices) if self.has(x) and masks[i] is None]
        if any(x is not None and x.dtype == torch.bool and (varying or self.has(x)) for x in indices):
            raise Untraceable("indexes by a mask, which gives a result of no fixed size")
        for axis in varying:
            fixed[axis] = np.zeros_like(fixed[axis])
        return fixed, varying, [x for x in masks if x is not None]

    def _chosen(self, shape: Sequence[int], indices: Sequence[Any], fixed: list[Any], axis: int) -> Symbols:
        """A varying index, counted from the start and laid out as the indexed result is."""
        index, advanced = self.read(indices[axis]), [i for i, x in enumerate(indices) if x is not None]
        index = (index < 0).where(index + shape[axis], index)
        joint = np.broadcast_shapes(*(fixed[i].shape for i in advanced))
        before = advanced[0] if advanced[-1] - advanced[0] < len(advanced) else 0
        after = len(shape) - len(advanced) - before
        return index.moved(lambda x: np.broadcast_to(x, joint).reshape(*[1] * before, *joint, *[1] * after))

    def _index(self, source: Tensor, indices: Sequence[Tensor | None]) -> Symbols:
        fixed, varying, _ = self._split(indices)
        if not varying:
            return self.read(source)[tuple(fixed)]
        chosen = {axis: self._chosen(source.shape, indices, fixed, axis) for axis in varying}
        fits = functools.reduce(
            Symbols.__and__, ((x >= 0) & (x < source.shape[i]) for i, x in chosen.items())
        )
        if not self.has(source) and source.numel() <= SHARED:
            strides = np.cumprod([1, *source.shape[:0:-1]])[::-1].tolist()
            rows = fits.where(sum(x * strides[axis] for axis, x in chosen.items()), 0)
            columns = np.arange(source.numel(), dtype=np.int32).reshape(source.shape)[tuple(fixed)]
            found = fits.apply("table", rows, columns, data=self._table(source))
        else:
            found = self._select(self.read(source), fixed, chosen)
        return (
            fits.where(found, np.nan) if source.is_floating_point() else found
        )  # a NaN is counted as a fault

    def _table(self, source: Tensor) -> int:
        for number, x in enumerate(self.tables):
            if (x.data_ptr(), x.shape, x.stride()) == (source.data_ptr(), source.shape, source.stride()):
                return number
        self.tables.append(source)
        return len(self.tables) - 1

    def _select(self, source: Symbols, fixed: list[Any], chosen: dict[int, Symbols]) -> Symbols:
        (axis, index), *others = chosen.items()
        if others or source.shape[axis] > MOST_CHOICES:
            raise Untraceable("looks values up by an index that differs between environments")
        found = source[tuple(fixed)]
        for k in range(1, source.shape[axis]):
            found = index.equals(k).where(source[(*fixed[:axis], fixed[axis] + k, *fixed[axis + 1 :])], found)
        return found

    def _put(self, target: Tensor, indices: Sequence[Tensor | None], values: Any) -> tuple[Symbols, bool]:
        result = self.read(target).moved(np.copy)
        new = self.read(values) if isinstance(values, Tensor) else Symbols.of(self.graph, values)
        mask: Any = indices[0]
        if len(indices) == 1 and self.has(mask) and mask.dtype == torch.bool and new.packed.size == 1:
            return self.read(mask)[(..., *[None] * (target.ndim - mask.ndim))].where(new, result), False
        fixed, varying, masks = self._split(indices)
        if len(varying) > 1 or (varying and target.shape[varying[0]] > MOST_CHOICES):
            raise Untraceable("writes by an index that differs between environments")
        for k in range(target.shape[varying[0]] if varying else 1):
            place = tuple(x + k if i in varying else x for i, x in enumerate(fixed))
            applies = Symbols.of(self.graph, 1)
            for axis in varying:
                applies = self._chosen(target.shape, indices, fixed, axis).equals(k)
            for axis, node in enumerate(map(self.mask_of, indices)):
                if node is not None:
                    envs = self._chosen(target.shape, indices, fixed, axis).packed & SHARED
                    applies = applies & Symbols(self.graph, node << 24 | envs)
            result.packed[place] = applies.where(new, result[place]).packed
        return result, bool(masks)


def _indices(name: str, source: Tensor, *args: Any) -> Sequence[Tensor | None]:
    """The arguments of an indexing operation, as those of `index`."""
    if name == "index":
        return list(args[0])
    axis, index = args[0] % source.ndim, args[1]
    if name != "gather":
        return [*[None] * axis, index]
    ranges = [torch.arange(n).view(-1, *[1] * (index.ndim - 1 - i)) for i, n in enumerate(index.shape)]
    return [*ranges[:axis], index, *ranges[axis + 1 :]]


def _may_outgrow_float32(name: str, args: Sequence[Any]) -> bool:
    """As a hash's integers do. A product that outgrows it all the same becomes a NaN."""
    numbers = [abs(x) for x in args if isinstance(x, int)]
    is_integer = not torch.result_type(*args[:2]).is_floating_point
    return is_integer and max(numbers, default=0) > (_LARGEST_FACTOR if name == "mul" else 2)


def _cast(symbols: Symbols, dtype: torch.dtype, name: str, is_whole: bool) -> Symbols:
    if dtype == torch.bool and name.rstrip("_") in (
        "_to_copy",
        "copy",
        "fill",
        "add",
        "index_put",
        "any",
        "all",
    ):
        return ~~symbols
    is_integer = dtype != torch.bool and not dtype.is_floating_point
    if is_integer and name.rstrip("_") in ("mul", "pow"):
        return (symbols("absolute") <= SHARED).where(symbols, np.nan)  # float32 would round it
    return symbols("trunc") if is_integer and not is_whole else symbols


class _Operations(TorchDispatchMode):
    def __init__(self, shadows: Shadows) -> None:
        super().__init__()
        self._shadows = shadows

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing here runs under torch.compile, whose import takes seconds

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), options: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            return self._shadows.run(operation, args, options or {})


class _Functions(TorchFunctionMode):
    """Notices values that leave torch, or come back through Python, which no ATen operation shows."""

    def __init__(self, shadows: Shadows) -> None:
        self._shadows = shadows

    def __torch_function__(self, function: Any, types: Any, args: Any = (), options: Any = None) -> Any:
        name, options = getattr(function, "__name__", ""), options or {}
        if name in _LEAVING | _FROM_PYTHON:
            given = tree_leaves((args[1:] if name == "new_tensor" else args, options))
            if name == "as_tensor" and isinstance(args[0], Tensor):
                return args[0].to(options.get("dtype") or (*args[1:], args[0].dtype)[0])
            if any(self._shadows.has(x) or self._shadows.is_live(x) for x in given):
                raise Untraceable(f"leaves torch, by {name}")
        return function(*args, **options)
