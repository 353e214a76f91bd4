"""Plays an SO-101: its servos on a pseudo-terminal, and any objects and cameras."""
