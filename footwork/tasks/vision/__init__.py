"""Cameras: a ray caster, visual domain randomization, and the OpenGL that Gymnasium's `render` uses."""
