"""Writing files safely: atomic writes, names that overwrite nothing, and the cache folder."""

import importlib.util
import itertools
import os
import shutil
import signal
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType

from footwork.errors import UserError
from footwork.signals import handling

CACHE_VARIABLE = "FOOTWORK_CACHE"
_SCRATCH, _LOCK_NAME = ".footwork-{}.partial", ".footwork.lock"


def cache_folder(kind: str) -> Path:
    """Return the cache folder for one kind of file that footwork can make again."""
    import platformdirs  # not on a robot's computer, which needs the rest of this module

    return Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("footwork")) / kind


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder for unfinished work, which is deleted after the block, or on SIGTERM or SIGHUP.

    After SIGKILL, the next write to `folder` deletes it. A lock in it tells that its writer is still alive.
    """
    remove_leftovers(folder)
    with ExitStack() as stack:
        while True:
            scratch = folder / _SCRATCH.format(uuid.uuid4().hex[:8])
            stack.enter_context(_deleted_in_the_end(scratch))
            scratch.mkdir()
            # Until it is locked, another writer may take it for a leftover.
            if stack.enter_context(_locked(scratch)) is not False:
                break
        yield scratch


def remove_leftovers(folder: Path) -> None:
    """Delete what killed writes left in a folder. Writes that are under way are left alone."""
    for scratch in (x for x in folder.glob(_SCRATCH.format("*")) if not x.is_symlink()):
        with _locked(scratch) as is_abandoned:
            if is_abandoned:
                shutil.rmtree(scratch, ignore_errors=True)
        if is_abandoned:
            with suppress(OSError):  # Windows and NFS keep the lock's file for as long as it is open
                scratch.rmdir()


@contextmanager
def _locked(scratch: Path) -> Iterator[bool | None]:
    """Yield whether the folder's lock was free and is now held, or None where nothing can be locked."""
    with ExitStack() as stack:
        try:
            import filelock  # not on a robot's computer

            stack.enter_context(filelock.FileLock(scratch / _LOCK_NAME, timeout=0))
            held: bool | None = (scratch / _LOCK_NAME).exists()
        except (TimeoutError, FileNotFoundError):
            held = False
        except (ImportError, NotImplementedError, OSError):  # some network file systems have no locks
            held = None
        yield held


@contextmanager
def _deleted_in_the_end(scratch: Path) -> Iterator[None]:
    """Also if a signal would end the process at once. One that the program handles is left to it."""
    owner = os.getpid()

    def end(number: int, _: object) -> None:
        if os.getpid() == owner:  # and not a fork
            shutil.rmtree(scratch, ignore_errors=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        sys.exit(128 + number)  # a container's first process outlives its own signal

    numbers = (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP"))
    with handling(end, *(x for x in numbers if x and signal.getsignal(x) == signal.SIG_DFL)):
        try:
            yield
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write; it becomes `path` only if the block succeeds.

    It is in a folder of its own, which also takes any temporary file that a library makes beside it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming(path), scratch_in(path.parent) as scratch:
        yield (temporary := scratch / path.name)
        _flush(temporary)
        temporary.replace(path)


@contextmanager
def new_folder(path: Path, last: str) -> Iterator[Path]:
    """Yield a temporary folder to fill; it becomes the new or empty folder `path` only if the block succeeds.

    An empty folder that cannot be replaced, such as a mount point, gets the entries one by one, and at the
    end the entry `last`, by which readers know a whole folder.
    """
    check_empty(path)
    target = path.resolve()
    stays = target.is_dir() and (
        os.path.ismount(target) or target.samefile(".") or not os.access(target.parent, os.W_OK)
    )
    with ExitStack() as stack:
        try:
            home = target if stays else next(x for x in target.parents if x.exists())
            temporary = stack.enter_context(scratch_in(home)) / target.relative_to(home.parent)
            temporary.mkdir(parents=True)
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}; choose another folder") from error
        try:
            yield temporary
        except UserError as error:  # a temporary name is no help
            error.args = (str(error).replace(str(temporary), str(path)),)
            raise
        with naming(path):
            for file in filter(Path.is_file, temporary.rglob("*")):
                _flush(file)
            check_empty(path)
            if stays:
                for entry in sorted(temporary.iterdir(), key=lambda x: x.name == last):
                    entry.rename(target / entry.name)
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError):
                    target.rmdir()
                temporary.rename(target)


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_bytes(path: Path, data: bytes) -> None:
    """Write a file atomically, so that a crash leaves either the old one or the whole new one."""
    with replacing(path) as temporary:
        temporary.write_bytes(data)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make any OSError name `path`: that of a full disk names no file, and a temporary name is no help."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def unused(path: Path) -> Path:
    """Return `path`, or else the first free one of name-2, name-3 and so on."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(x for x in itertools.chain([path], numbered) if not os.path.lexists(x))


def check_free(path: Path) -> None:
    """Refuse a path that exists or cannot be written. Call it first, so that no work is done in vain."""
    if os.path.lexists(path):
        raise UserError(f"{path} exists already; move it, or give another name")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"cannot write {path}, as {folder} is not a folder that you may write; give another")


def check_empty(folder: Path) -> None:
    """Refuse a path that exists, unless it is a folder with nothing in it but unfinished writes."""
    if not os.path.lexists(folder):
        return
    if not (folder.is_dir() and all(x.match(_SCRATCH.format("*")) for x in folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder; choose another --out")
    remove_leftovers(folder)


def write_new(path: Path, data: bytes) -> Path:
    """Write a new file and return its path, which is the next free one if `path` was taken meanwhile."""
    path = unused(path)
    write_bytes(path, data)
    return path


def import_file(path: Path, name: str) -> ModuleType:
    """Run a Python file that the user named as the module `name`. It can import the files beside it."""
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
