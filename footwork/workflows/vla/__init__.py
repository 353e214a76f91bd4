"""From demonstrations to a base policy, and to a residual on it."""
