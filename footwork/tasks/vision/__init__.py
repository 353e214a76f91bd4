"""Cameras, and what they need of OpenGL."""
