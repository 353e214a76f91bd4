"""Actors and critics, built from layers whose weights can be tied for left-right symmetry."""

from footwork.policies.networks.layers import ACTIVATIONS, GRU, MLP, LayerNorm, Linear, NetworkSettings

__all__ = ["ACTIVATIONS", "GRU", "MLP", "LayerNorm", "Linear", "NetworkSettings"]
