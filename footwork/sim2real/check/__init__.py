"""Where a policy file fails, in plain MuJoCo. Nothing here uses the environment that it was trained in."""
