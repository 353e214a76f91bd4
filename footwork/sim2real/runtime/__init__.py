"""Runs a policy file on a robot. Nothing here imports torch or MuJoCo."""
