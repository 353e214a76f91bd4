"""Stable-Baselines3 as a learner. It is slow to import, so `learners` loads it only when one is made."""
