"""A cache of kernels that others use too. Damaged and read-only ones are in physics/test_compiler.py."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from footwork.physics.lanes import compiler
from footwork.physics.lanes import compiler as code_cache
from tests.physics.test_compiler import fall


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FOOTWORK_CACHE", str(tmp_path))


def test_code_for_another_cpu_is_not_run(monkeypatch):
    """At one vector width, so that only the CPU tells the two apart."""
    monkeypatch.setenv("FOOTWORK_LANES", "4")
    fall()
    own = set(code_cache.folder().iterdir())
    monkeypatch.setattr(compiler, "_host", lambda: ("generic", ""))
    fall()
    assert len(set(code_cache.folder().iterdir()) - own) == len(own) > 0


def test_two_that_compile_at_once_leave_one_whole_file():
    both, code = threading.Barrier(2, timeout=60), b"code" * 10**6

    def build():
        both.wait()
        return code

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(code_cache.fetch, "kk", [build] * 2)) == [code] * 2
    assert code_cache.fetch("k", pytest.fail) == code and len(list(code_cache.folder().iterdir())) == 1
