"""Compiled twins of Gymnasium's continuous-control benchmarks, on the lane engine."""
