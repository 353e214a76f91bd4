"""A recorded stage as the body of a lane kernel."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from llvmlite import ir

from footwork.physics import random
from footwork.physics.fields import Shapes
from footwork.physics.lanes.recording.graph import Node
from footwork.physics.lanes.recording.recorder import Place
from footwork.physics.lanes.tracing import tracer as t
from footwork.physics.lanes.tracing.control import Index, Int
from footwork.physics.lanes.tracing.memory import LINE, Block, Column
from footwork.physics.lanes.tracing.tracer import F32, I32, I64, Lanes, Mask, current, emit, raw
from footwork.physics.lanes.tracing.transposing import BYTE, Rows

COUNT, KEY, SCALARS, FIRST_ARRAY = range(4)
"""The words that a kernel is given: the number of environments, the random key, and then addresses."""
ENVIRONMENTS: Shapes = {"environment": ()}
"""The shapes of a kernel's own storage, which only numbers its lanes."""


class Layout(NamedTuple):
    """Where an array's address is among the words, and how it lies in memory."""

    word: int
    size: int
    kind: str
    """`lanes` for a `Storage`; else `float` or `bool`, with one environment after another."""


class Listing(NamedTuple):
    """All that a stage's kernel depends on. Operands are places in `nodes`, and stores follow their nodes."""

    nodes: list[Node]
    stores: dict[Place, int]
    layouts: dict[str, Layout]


def word(shared: ir.Value, i: Index) -> ir.Value:
    """Load one of the 64-bit words at an address."""
    at = i.value if isinstance(i, Int) else I64(i)
    return emit().load(emit().gep(emit().bitcast(shared, I64.as_pointer()), [at]))


def first_environment(block: Block) -> ir.Value:
    """The number of a block's first environment."""
    return emit().fptosi(emit().extract_element(raw(block["environment"][0]), I32(0)), I64)


def lanes_at(address: ir.Value, offset: ir.Value) -> ir.Value:
    """A pointer to the vector that is `offset` floats after an address."""
    floats = emit().gep(emit().inttoptr(address, F32.as_pointer()), [offset])
    return emit().bitcast(floats, current.get().vector().as_pointer())


class _Memory:
    """A block's part of each array. One that is not in a `Storage` is transposed to the stack and back."""

    def __init__(self, block: Block, shared: ir.Value, layouts: Mapping[str, Layout]) -> None:
        self._layouts, self._stride, self._first = layouts, block.stride, first_environment(block)
        self._addresses = {name: word(shared, x.word) for name, x in layouts.items()}
        self._rows, self._columns = Rows(Int(self._first), Int(word(shared, COUNT))), dict[str, Column]()

    def stage(self, name: str, is_read: bool) -> None:
        if self._layouts[name].kind != "lanes":
            self._columns[name] = Column(self._layouts[name].size)
            if is_read:
                self._rows.read(self._pointer(name), self._columns[name])

    def put_back(self, name: str) -> None:
        if name in self._columns:
            self._rows.write(self._pointer(name), self._columns[name])

    def address(self, name: str, i: int) -> ir.Value:
        if name in self._columns:
            return self._columns[name].address(i)
        here = lanes_at(self._addresses[name], emit().add(self._first, emit().mul(self._stride, I64(i))))
        # Rows are too far apart for the CPU to foresee them, so ask for the next block's part now.
        prefetch = t.declare("llvm.prefetch.p0", ir.VoidType(), [here.type, I32, I32, I32])
        ahead, to_read, into_level_2, as_data = I64(LINE // current.get().width), I32(0), I32(2), I32(1)
        emit().call(prefetch, [emit().gep(here, [ahead]), to_read, into_level_2, as_data])
        return here

    def _pointer(self, name: str) -> ir.Value:
        kind = BYTE if self._layouts[name].kind == "bool" else F32
        return emit().inttoptr(self._addresses[name], kind.as_pointer())


def _number(x: Any) -> ir.Value:
    return raw(t.where(x, 1.0, 0.0) if isinstance(x, Mask) else x)


def _truth(x: Any) -> Mask:
    return x if isinstance(x, Mask) else Mask(emit().fcmp_unordered("!=", raw(x), raw(0.0)))


def _instruction(name: str) -> Callable[..., Lanes]:
    """Not by the tracer's operators, which take tiny numbers for zero; a term may mean its epsilon."""
    return lambda *xs: Lanes(getattr(emit(), name)(*map(_number, xs)))


def _intrinsic(name: str) -> Callable[..., Lanes]:
    return lambda *xs: t.intrinsic(name, *(Lanes(_number(x)) for x in xs))


def _comparison(sign: str) -> Callable[..., Mask]:
    return lambda a, b: Mask(emit().fcmp_ordered(sign, _number(a), _number(b)))


def _extreme(sign: str) -> Callable[..., Lanes]:
    """As in torch, a NaN in either operand stays."""

    def choose(a: Any, b: Any) -> Lanes:
        wins = _comparison(sign)(b, a)
        wins = wins if isinstance(b, float) and b == b else wins | ~_comparison("==")(b, b)
        return Lanes(emit().select(wins.value, _number(b), _number(a)))

    return choose


_EMITTERS: dict[str, Callable[..., Any]] = {
    **{k: _instruction(x) for k, x in {"add": "fadd", "subtract": "fsub", "negative": "fneg"}.items()},
    **{k: _instruction(x) for k, x in {"multiply": "fmul", "divide": "fdiv"}.items()},
    **{k: _intrinsic(k) for k in ("sqrt", "floor", "trunc", "rint", "exp", "log", "tanh")},
    **{k: _intrinsic(x) for k, x in {"absolute": "fabs", "power": "pow", "arctan2": "atan2"}.items()},
    **{k: _comparison(x) for k, x in {"less": "<", "less_equal": "<=", "equal": "=="}.items()},
    "minimum": _extreme("<"),
    "maximum": _extreme(">"),
    "sin": lambda x: t.sincos(Lanes(_number(x)))[0],
    "cos": lambda x: t.sincos(Lanes(_number(x)))[1],
    "logical_and": lambda a, b: _truth(a) & _truth(b),
    "logical_or": lambda a, b: _truth(a) | _truth(b),
    "logical_not": lambda x: operator.invert(_truth(x)),
    "where": lambda c, a, b: Lanes(emit().select(_truth(c).value, _number(a), _number(b))),
}


def _integers(value: int) -> ir.Value:
    constant = ir.FormattedConstant(I32, f"splat (i32 {random.signed(value)})")
    constant.type = current.get().vector(I32)
    return constant


def _mixed(x: ir.Value) -> ir.Value:
    for shift, factor in random.ROUNDS:
        x = emit().mul(emit().xor(x, emit().lshr(x, _integers(shift))), _integers(factor))
    return x


def _gather(address: ir.Value, rows: Any, column: float) -> Lanes:
    builder, trace = emit(), current.get()
    floats = builder.gep(builder.inttoptr(address, F32.as_pointer()), [I64(int(column))])
    places, kind = builder.fptosi(_number(rows), trace.vector(I32)), trace.vector(F32.as_pointer())
    pointers = builder.gep(floats, [places], source_etype=F32)
    pointers.type = kind
    everywhere = ir.Constant(trace.vector(ir.IntType(1)), [1] * trace.width)
    types = [kind, I32, everywhere.type, trace.vector()]
    function = t.declare(f"llvm.masked.gather.v{trace.width}f32.v{trace.width}p0", trace.vector(), types)
    return Lanes(builder.call(function, [pointers, I32(4), everywhere, raw(0.0)]))


def emit_stage(listing: Listing, block: Block, count: Index, shared: ir.Value) -> None:
    """Trace the kernel that computes a listing's nodes and stores them."""
    builder, integers, memory = emit(), current.get().vector(I32), _Memory(block, shared, listing.layouts)
    loads = {data: i for i, (name, _, data) in enumerate(listing.nodes) if name == "load"}
    written = [name for name, _ in listing.stores]
    for name, layout in listing.layouts.items():
        memory.stage(name, any(array == name for array, _ in loads) or written.count(name) < layout.size)

    def compute(name: str, operands: list[Any], data: Any) -> Any:
        match name:
            case "constant":
                return float(data)
            case "load":
                return Lanes(builder.load(memory.address(*data), align=4))
            case "scalar":
                floats = builder.inttoptr(word(shared, SCALARS), F32.as_pointer())
                return t.broadcast(builder.load(builder.gep(floats, [I64(data)])))
            case "environment":
                return block["environment"][0]
            case "stream":
                key = t.broadcast(builder.bitcast(builder.trunc(word(shared, KEY), I32), F32)).value
                envs = builder.fptosi(raw(block["environment"][0]), integers)
                return _mixed(
                    builder.xor(_mixed(builder.add(envs, builder.bitcast(key, integers))), _integers(data))
                )
            case "random":
                bits = _mixed(builder.add(operands[0], _integers(data * random.SPACING)))
                whole = builder.sitofp(builder.lshr(bits, _integers(8)), current.get().vector())
                return Lanes(builder.fmul(whole, raw(2.0**-24)))
            case "table":
                return _gather(word(shared, data), *operands)
        return _EMITTERS[name](*operands)

    values: dict[int, Any] = {}

    def value(i: int) -> Any:
        if i not in values:
            name, operands, data = listing.nodes[i]
            values[i] = compute(name, [values[x] for x in operands], data)
        return values[i]

    done = 0
    for place, node in listing.stores.items():
        for i in range(done, node + 1):
            value(i)
        done = max(done, node + 1)
        if place in loads:  # a later node may still need what is there now
            value(loads[place])
        builder.store(_number(values[node]), memory.address(*place), align=4)
    for name in dict.fromkeys(written):
        memory.put_back(name)
