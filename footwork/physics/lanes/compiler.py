"""Compiles a traced function to machine code for this CPU, caches it on disk, and runs it on threads."""

import contextlib
import ctypes
import hashlib
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from footwork.errors import UserError
from footwork.formats.files import cache_folder, write_bytes
from footwork.physics.fields import Shapes
from footwork.physics.lanes.tracing.control import Index, Int, each, least
from footwork.physics.lanes.tracing.memory import Block, Storage
from footwork.physics.lanes.tracing.tracer import F32, I64, Trace, current
from footwork.version import VERSION

Body = Callable[[Block, Index, ir.Value], None]
"""Traces the work on one block, given a count and a pointer to floats that all lanes share."""

WIDTH_VARIABLE = "FOOTWORK_LANES"
CLAIM = 32
"""The fewest environments that a thread takes at a time: whole cache lines, to even out the load."""
MOST_CLAIMS = 8
"""While much is left, it takes up to this many times more, since neighbours share prefetched cache lines."""
SPARE_STACK_BYTES = 2**20
"""What any thread can be trusted to have. With `ulimit -s unlimited`, a new one gets only twice this."""

_FLOATS, _INTEGERS = F32.as_pointer(), I64.as_pointer()
KERNEL_TYPE = ir.FunctionType(ir.VoidType(), [_INTEGERS, _INTEGERS, I64, _FLOATS, I64, I64, _FLOATS])
_POINTER, _INTEGER = ctypes.c_void_p, ctypes.c_int64
_SIGNATURE = ctypes.CFUNCTYPE(None, _POINTER, _POINTER, _INTEGER, _POINTER, _INTEGER, _INTEGER, _POINTER)
_llvm_lock, _stack_size_lock = threading.Lock(), threading.Lock()
MAX_FILES = 256
_SOURCES = sorted(Path(__file__).parent.parent.rglob("*.py"))
ENGINE_VERSION = hashlib.sha256(VERSION.encode() + b"".join(path.read_bytes() for path in _SOURCES)).digest()
"""With the source as it was on import, so that an edited engine never meets its old code."""


@cache
def _host() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # some ARM systems do not tell; the CPU's name implies them
        features = ""
    return llvm.get_host_cpu_name(), features


def vector_width() -> int:
    """Return the number of SIMD lanes: the host's, unless FOOTWORK_LANES asks for another."""
    if asked := os.environ.get(WIDTH_VARIABLE):
        if asked not in ("4", "8", "16"):
            raise UserError(f"{WIDTH_VARIABLE} must be 4, 8 or 16, not {asked!r}")
        return int(asked)
    features = _host()[1].split(",")
    return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


def _machine() -> llvm.TargetMachine:
    cpu, features = _host()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=cpu, features=features, opt=2, jit=True)


def _trace(body: Body, shapes: Shapes, width: int) -> str:
    """A function that claims blocks from a shared counter, which the number of threads follows in memory."""
    function = ir.Function(module := ir.Module(), KERNEL_TYPE, "kernel")
    claimed, blocks, total, matrix, stride, count, shared = function.args
    builder, start = ir.IRBuilder(function.append_basic_block()), function.append_basic_block()
    builder.branch(start)
    builder.position_at_end(start)
    token = current.set(Trace(builder, width))
    try:
        size = _claim_size(claimed, total, CLAIM // width).value
        first = builder.atomic_rmw("add", claimed, size, "monotonic")
        end = builder.add(first, size)
        more = builder.icmp_signed("<", end, total)
        for i in each(Int(builder.select(more, end, total)), Int(first)):
            column = builder.mul(builder.load(builder.gep(blocks, [i.value])), I64(width))
            # Opaque to LLVM, which would else work out every row's offset up front and spill them all.
            opaque = builder.asm(ir.FunctionType(I64, [I64]), "", "=r,0", [stride], True)
            body(Block(shapes, builder.gep(matrix, [column]), opaque), Int(count), shared)
    finally:
        current.reset(token)
    done = function.append_basic_block()
    builder.cbranch(more, start, done)
    builder.position_at_end(done)
    builder.ret_void()
    tables = [x for x in function.entry_basic_block.instructions if isinstance(x, ir.AllocaInstr)]
    scratch = ir.GlobalVariable(module, I64, "scratch_bytes")
    scratch.initializer = I64(4 * width * sum(int(table.operands[0].constant) for table in tables))
    return str(module)


def _claim_size(claimed: ir.Value, total: ir.Value, fewest: int) -> Int:
    """Guided self-scheduling: half of a thread's share of the blocks that are left."""
    builder = current.get().builder
    left = Int(total) - least(Int(builder.load_atomic(claimed, "monotonic", 8)), Int(total))
    threads = Int(builder.load(builder.gep(claimed, [I64(1)])))
    claims = Int(builder.sdiv(left.value, (threads * (2 * fewest)).value))
    return least(claims + 1, MOST_CLAIMS) * fewest


def _compile(source: str) -> bytes:
    machine, module = _machine(), llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()  # the full pipeline takes far longer and gains nothing
    passes.add_simplify_cfg_pass()
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(module))


class Kernel:
    """A traced function, compiled to machine code for this CPU."""

    def __init__(self, body: Body, shapes: Shapes, width: int, identity: str) -> None:
        """`identity` must cover all that `body` depends on, since cached code is found by it."""
        key = repr((identity, shapes, width, _host(), llvm.get_process_triple(), llvmlite.__version__))
        with _llvm_lock:
            code = fetch(key, lambda: _compile(_trace(body, shapes, width)))
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            self.address = self._engine.get_function_address("kernel")
            scratch = _INTEGER.from_address(self._engine.get_global_value_address("scratch_bytes"))
        self.width, self._scratch_bytes = width, scratch.value
        self._function, self._callees = _SIGNATURE(self.address), list[Kernel]()

    def make_room_for(self, callees: Iterable["Kernel"]) -> None:
        """Keep the kernels that this one calls alive, and count their scratch memory as its own."""
        self._callees = list(callees)
        self._scratch_bytes += max(x._scratch_bytes for x in self._callees)

    def run(
        self, storage: Storage, blocks: np.ndarray, count: int = 0, shared: int = 0, threads: int = 1
    ) -> None:
        """Run on these blocks (int64), with `shared` an address. Calls into the kernel release the GIL."""
        claimed, matrix = (ctypes.c_int64 * 2)(0, max(threads, 1)), storage.matrix
        queue = ctypes.addressof(claimed), blocks.ctypes.data, len(blocks)
        arguments = (*queue, matrix.data_ptr(), matrix.stride(0), count, shared)
        work, busy = partial(self._function, *arguments), min(threads, len(blocks) * self.width // CLAIM)
        own_share: Callable[[], None]
        if self._scratch_bytes > SPARE_STACK_BYTES:
            futures = _on_large_stacks(work, max(busy, 1), threads, self._scratch_bytes)
            own_share = futures[0].result
        else:
            futures = [_pool(os.getpid(), threads - 1).submit(work) for _ in range(busy - 1)]
            own_share = work
        try:
            own_share()
        finally:
            for future in futures:
                if not future.cancel():
                    future.result()


class Call(NamedTuple):
    """A kernel and the arguments to run it with."""

    kernel: Kernel
    storage: Storage
    count: int  # type: ignore[assignment]
    shared: int


def _on_large_stacks(work: Callable[[], None], count: int, threads: int, scratch_bytes: int) -> list[Future]:
    """A kernel's tables are on the stack, and to outgrow that would crash the process."""
    stack_bytes = 2 ** (scratch_bytes + SPARE_STACK_BYTES).bit_length()
    with _stack_size_lock:  # the size is a setting of the process, which a thread takes as it starts
        usual = threading.stack_size(stack_bytes)
        try:
            return [_pool(os.getpid(), threads, stack_bytes).submit(work) for _ in range(count)]
        finally:
            threading.stack_size(usual)


@cache
def _pool(pid: int, threads: int, stack_bytes: int = 0) -> ThreadPoolExecutor:
    """One for each size of stack, and for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(threads, "lanes")


def folder() -> Path:
    """Return the folder of cached kernels. If it is missing, damaged or read-only, that only costs time."""
    return cache_folder("lanes")


def fetch(key: str, build: Callable[[], bytes]) -> bytes:
    """Return the cached code for `key`, or build and store it. A file is a checksum, then the code."""
    name = hashlib.sha256(ENGINE_VERSION + key.encode()).hexdigest()
    path = folder() / f"{name}.bin"

    def checksum(code: bytes) -> bytes:
        return hashlib.sha256(name.encode() + code).digest()

    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == checksum(stored[32:]):
            return stored[32:]
    code = build()
    with contextlib.suppress(OSError):
        write_bytes(path, checksum(code) + code)
        for old in sorted(folder().glob("*.bin"), key=lambda file: file.stat().st_mtime)[:-MAX_FILES]:
            old.unlink()
    return code
