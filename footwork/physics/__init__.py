"""Batched simulators behind one interface."""

from footwork.physics.backends import available_cores, create, on_the_cpu
from footwork.physics.fields import Parameter
from footwork.physics.motors import Motors
from footwork.physics.simulator import Simulator, UnsupportedModel
from footwork.summaries import BACKENDS

__all__ = [
    "BACKENDS",
    "Motors",
    "Parameter",
    "Simulator",
    "UnsupportedModel",
    "available_cores",
    "create",
    "on_the_cpu",
]
