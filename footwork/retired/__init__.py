"""Thin adapters that keep released calls working where a row in compat.py is not enough."""
