"""Sim-to-sim checks: where a policy file fails, in plain MuJoCo."""
