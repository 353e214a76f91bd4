"""The wire protocols of real robots. Nothing here imports torch or MuJoCo."""
