"""Reading a TorchScript archive as data: its modules, their weights and the syntax trees of their methods."""

import ast
import io
import pickle
import zipfile
from typing import Any, ClassVar

import numpy as np

MAX_BYTES = 1 << 30
_DTYPES = {"Float": "<f4", "Double": "<f8", "Half": "<f2", "Long": "<i8", "Int": "<i4", "Bool": "?"}
_TAGS = ("restore_type_tag", "build_tensorlist", "build_intlist", "build_doublelist", "build_boollist")


class Unsupported(Exception):
    """Something in an archive that is not translated. The message names it."""


class Module:
    """A saved module, which has nothing but its class's name and its attributes."""

    kind: ClassVar[str]
    attributes: dict[str, Any]

    def __setstate__(self, state: Any) -> None:
        self.attributes = dict(state)


class Archive:
    """An archive that `torch.jit.save` wrote."""

    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file, self._root = file, file.namelist()[0].partition("/")[0]
        if sum(x.file_size for x in file.infolist()) > MAX_BYTES:
            raise Unsupported("over 1 GB of contents")
        if f"{self._root}/constants.pkl" not in file.namelist():
            raise Unsupported("no code, as a training checkpoint has none")
        if f"{self._root}/byteorder" in file.namelist() and self.read("byteorder") != b"little":
            raise Unsupported("big-endian weights")
        self._trees: dict[str, ast.Module] = {}
        self.module: Module = _Unpickler(self, "data").load()
        self.constants: tuple[Any, ...] = _Unpickler(self, "constants").load()

    def read(self, name: str) -> bytes:
        """Read one member."""
        return self._file.read(f"{self._root}/{name}")

    def definition(self, qualified_name: str) -> Any:
        """Parse the class or function of this name."""
        source, _, name = qualified_name.rpartition(".")
        if source not in self._trees:
            self._trees[source] = ast.parse(self.read(f"code/{source.replace('.', '/')}.py"))
        return {getattr(x, "name", None): x for x in self._trees[source].body}[name]


class _Unpickler(pickle.Unpickler):
    """Imports nothing: each name that a pickle may use stands for a function here, which only builds data."""

    def __init__(self, archive: Archive, name: str) -> None:
        super().__init__(io.BytesIO(archive.read(f"{name}.pkl")))
        self._archive, self._name = archive, name

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "__torch__":
            return type("Saved", (Module,), {"kind": f"{module}.{name}"})
        if module == "torch" and name.removesuffix("Storage") in _DTYPES:
            return _DTYPES[name.removesuffix("Storage")]
        # New functions each time, since a pickle can set attributes on what it is given.
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *args: _tensor(*args[:4])
        if (module, name) == ("collections", "OrderedDict"):
            return lambda: {}
        if module == "torch.jit._pickle" and name in _TAGS:
            return lambda value, *_: value
        raise Unsupported(f"the Python object {module}.{name}")

    def persistent_load(self, pid: Any) -> np.ndarray:
        _, dtype, key, *_ = pid
        return np.frombuffer(self._archive.read(f"{self._name}/{key}"), dtype)


def _tensor(storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    if np.prod(shape, dtype=float) > MAX_BYTES / 8:
        raise Unsupported("a tensor of over 1 GB")
    steps = (grid * stride for grid, stride in zip(np.indices(shape, sparse=True), strides))
    return np.asarray(storage[offset + sum(steps)])
