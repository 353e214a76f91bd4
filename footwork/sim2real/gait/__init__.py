"""Gait quality and joint load, measured at every physics step, for `eval` and `check`."""
