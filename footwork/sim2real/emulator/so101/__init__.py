"""Plays an SO-101: its servos on a pseudo-terminal, and for so101-pick the cubes and the cameras."""
