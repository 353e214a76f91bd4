from functools import partial

import pytest

from footwork import physics
from footwork.physics import mujoco_backend
from footwork.physics.mujoco_pool import PooledBatch


@pytest.fixture(params=["lanes", "mujoco", "mujoco-pool"])
def create(request, monkeypatch):
    """`physics.create` for each backend in turn."""
    if request.param == "mujoco-pool":
        monkeypatch.setattr(mujoco_backend, "Batch", PooledBatch)
    return partial(physics.create, request.param.removesuffix("-pool"))
