"""Collision detection: the pairs of geoms that may collide, and their contact points."""
