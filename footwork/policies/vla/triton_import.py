"""Keeps a CUDA build of torch from crashing in a process that renders with OSMesa."""

import ctypes
import importlib
import os
import sys
from contextlib import suppress


def import_triton_safely() -> None:
    """Import triton with its own LLVM. Call before anything imports `torch._dynamo`, as torchvision does.

    OSMesa's LLVM is loaded for all to see, and triton would call it in place of its own.
    """
    if not hasattr(os, "RTLD_DEEPBIND") or not hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        return
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        with suppress(ImportError):
            importlib.import_module("triton")
    finally:
        sys.setdlopenflags(flags)
