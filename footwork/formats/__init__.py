"""Files that footwork stores, read and described without torch or MuJoCo."""
