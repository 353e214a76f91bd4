"""Gymnasium ids for the built-in tasks. `import footwork` runs this, so it imports nothing heavy."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from footwork.tasks.registry import TASKS


def register_with_gymnasium() -> None:
    """Register the ids once Gymnasium is loaded: it is slow to import, and a robot's computer has none."""
    if gymnasium := sys.modules.get("gymnasium"):
        _register(gymnasium)
    elif not any(isinstance(finder, _AfterImport) for finder in sys.meta_path):
        sys.meta_path.insert(0, _AfterImport())


def _register(gymnasium: ModuleType) -> None:
    for name in TASKS:
        if f"footwork/{name}-v0" not in gymnasium.registry:
            gymnasium.register(
                f"footwork/{name}-v0",
                entry_point="footwork.tasks.adapters.single:SingleEnv",
                vector_entry_point="footwork.tasks.adapters.vector:BatchedEnv",
                kwargs={"task": name},
            )


class _AfterImport:
    """Leaves finding Gymnasium to the other finders, and registers once its module has run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "gymnasium":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_register(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name:  # an archive's loader serves many modules
                    _register(module)

            spec.loader.exec_module = run_and_register  # type: ignore[method-assign]
        return spec
