"""Hands one pair of geoms in one environment to MuJoCo's own narrow phase, from within compiled code.

Only the contact points come from MuJoCo. The rest of that environment's step stays on lanes, with its
parameters, and no Python runs in between.
"""

import ctypes
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from llvmlite import ir
from mujoco import _functions

from footwork.physics.lanes.collision.pairs import Pair
from footwork.physics.lanes.collision.primitives import APART, Geom, Report, Touch
from footwork.physics.lanes.tracing.control import (
    Cell,
    Counter,
    Index,
    Int,
    allocate,
    each,
    index,
    loop,
    when,
)
from footwork.physics.lanes.tracing.memory import Column, Table
from footwork.physics.lanes.tracing.tracer import F32, I32, I64, Truth, current, emit, where

F64 = ir.DoubleType()
_COLLIDER = ir.FunctionType(I32, [I64, I64, F64.as_pointer(), I32, I32, F64])
"""mjfCollision, with the addresses of the model and the data as integers."""
_CONTACT = 10
"""The numbers in an mjPreContact: distance, position, normal and tangent."""
_WORDS = 16
"""For each workspace, so that no two share a cache line."""
_BUSY, _MODEL, _DATA, _POS, _MAT, _SIZE = range(6)
_COUNT, _COLLIDERS = range(2)


@cache
def _colliders() -> int:
    """The address of mjCOLLISIONFUNC. Outside Windows, a module's handle also finds what it is linked to."""
    path = Path(mujoco.__file__).with_name("mujoco.dll") if os.name == "nt" else _functions.__file__
    return ctypes.addressof(ctypes.c_void_p.in_dll(ctypes.CDLL(str(path)), "mjCOLLISIONFUNC"))


def _with_sizes(model: mujoco.MjModel, sizes: np.ndarray) -> np.ndarray:
    """An mjModel, as words, that shares all of a model's arrays but geom_size: meshes are large to copy."""
    from mujoco.introspect import structs  # slow to import, and few models need it

    names = [field.name for field in structs.STRUCTS["mjModel"].fields]
    later = len(names) - names.index("geom_size")  # from there on, each field is one word
    words, place = ctypes.cast(model._address, ctypes.POINTER(ctypes.c_int64)), 0
    while words[place] != model.geom_size.ctypes.data:
        place += 1
    copy = np.array(words[: place + later], np.int64)
    copy[place] = sizes.ctypes.data
    return copy


class Workspaces:
    """An mjModel and an mjData for each thread to call MuJoCo with. Compiled code finds them at `address`."""

    def __init__(self, model: mujoco.MjModel, count: int) -> None:
        self._words, self._kept = np.zeros((1 + count, _WORDS), np.int64), [model]
        self._words[0, [_COUNT, _COLLIDERS]] = count, _colliders()
        for row in self._words[1:]:
            data, sizes = mujoco.MjData(model), model.geom_size.copy()
            own = _with_sizes(model, sizes)
            row[[_MODEL, _DATA]] = own.ctypes.data, data._address
            row[[_POS, _MAT, _SIZE]] = [x.ctypes.data for x in (data.geom_xpos, data.geom_xmat, sizes)]
            self._kept += [data, sizes, own]
        self.address = self._words.ctypes.data


class Request(NamedTuple):
    """What MuJoCo's collider is called with for one pair."""

    geoms: tuple[int, int]
    collider: int
    """Its place in mjCOLLISIONFUNC."""
    reach: float

    @staticmethod
    def of(model: mujoco.MjModel, pair: Pair) -> "Request":
        """Return the request for a pair."""
        first, second = model.geom_type[list(pair.geoms)].tolist()
        return Request(pair.geoms, first * int(mujoco.mjtGeom.mjNGEOMTYPES) + second, pair.margin + pair.gap)


def collide(shared: ir.Value, request: Request, a: Geom, b: Geom, wanted: Truth, report: Report) -> None:
    """Collide two geoms by MuJoCo in the `wanted` lanes. `shared` starts with the address of `Workspaces`."""
    builder, width = emit(), current.get().width
    geoms, asked, found = Table(2, 15), Column(3), Table(mujoco.mjMAXCONPAIR, _CONTACT)
    for i, own_geom in enumerate((a, b)):
        geoms[i] = [*own_geom.frame.pos, *(x for row in own_geom.frame.mat for x in row), *own_geom.size]
    asked[0], asked[1], asked[2] = where(wanted, 1.0, 0.0), request.reach, 0.0  # the last gets the counts
    table = builder.inttoptr(builder.load(builder.bitcast(shared, I64.as_pointer())), I64.as_pointer())
    own, contacts = _claim(table), allocate(F64, mujoco.mjMAXCONPAIR * _CONTACT)
    colliders = builder.inttoptr(builder.load(_at(table, _COLLIDERS)), _COLLIDER.as_pointer().as_pointer())
    for lane in each(width):

        def place(column: Column, row: Index, lane: Index = lane) -> ir.Value:
            return _at(builder.bitcast(column.address(row), F32.as_pointer()), lane)

        with when(Int(builder.fptosi(builder.load(place(asked, 0)), I64))):
            for side, geom in enumerate(request.geoms):
                for word, first, count in ((_POS, 0, 3), (_MAT, 3, 9), (_SIZE, 12, 3)):
                    array = builder.inttoptr(builder.load(_at(own, word)), F64.as_pointer())
                    for i in range(count):
                        x = builder.load(place(geoms.flat, 15 * side + first + i))
                        builder.store(builder.fpext(x, F64), _at(array, geom * count + i))
            arguments = [builder.load(_at(own, _MODEL)), builder.load(_at(own, _DATA)), contacts]
            arguments += [builder.trunc(index(geom), I32) for geom in request.geoms]
            arguments += [builder.fpext(builder.load(place(asked, 1)), F64)]
            total = builder.call(builder.load(_at(colliders, request.collider)), arguments)
            builder.store(builder.sitofp(total, F32), place(asked, 2))
            for i in each(Int(builder.sext(total, I64)) * _CONTACT):
                builder.store(builder.fptrunc(builder.load(_at(contacts, i)), F32), place(found.flat, i))
    builder.atomic_rmw("xchg", _at(own, _BUSY), I64(0), "release")

    left = Cell(asked[2])
    with loop(found.rows) as (i, go_on_while):
        go_on_while(left.get() > 0)
        distance, *rest = found[i]
        report(Touch(where(left.get() > 0, distance, APART), rest[:3], rest[3:6]))
        left.add(-1.0)


def _claim(table: ir.Value) -> ir.Value:
    """The first workspace that is free. With one for each thread, the first round finds one."""
    builder, taken = emit(), Counter()
    with loop(2**62) as (i, go_on_while):
        taken.set((Int(builder.urem(i.value, builder.load(_at(table, _COUNT)))) + 1) * _WORDS)
        go_on_while(Int(builder.atomic_rmw("xchg", _at(table, taken.get() + _BUSY), I64(1), "acquire")))
    return _at(table, taken.get())


def _at(array: ir.Value, i: Index) -> ir.Value:
    return emit().gep(array, [index(i)])
