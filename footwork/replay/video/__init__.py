"""Videos of recordings, rendered with NumPy alone, so that they need no display, GPU or OpenGL."""
