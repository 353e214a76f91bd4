import pytest

from footwork.policies.algorithms.overlap import torch_threads


@pytest.fixture(autouse=True)
def _one_thread():
    """Threads only slow networks this small."""
    with torch_threads(1):
        yield
