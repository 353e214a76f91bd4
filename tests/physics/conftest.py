import os
from functools import partial

import pytest

from footwork import physics
from footwork.physics import mujoco_backend
from footwork.physics.mujoco_pool import PooledBatch

# The others take minutes to compile, so `.ci/integrations` names them.
BACKENDS = os.environ.get("FOOTWORK_BACKENDS", "lanes mujoco mujoco-pool").split()


@pytest.fixture(params=BACKENDS)
def create(request, monkeypatch):
    """`physics.create` for each backend in turn."""
    if request.param == "mujoco-pool":
        monkeypatch.setattr(mujoco_backend, "Batch", PooledBatch)
    return partial(physics.create, request.param.removesuffix("-pool"))
