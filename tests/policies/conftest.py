import pytest

from footwork.policies.learner import one_thread


@pytest.fixture(autouse=True)
def _one_thread():
    """Threads only slow networks this small."""
    with one_thread():
        yield
