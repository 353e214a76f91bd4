"""Compiles plain torch code on batched tensors into lane kernels, which run without Python."""
