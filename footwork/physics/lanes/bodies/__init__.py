"""Smooth dynamics: kinematics, inertias, and actuator and passive forces."""
