"""The environment loop, its terms, and the built-in tasks."""
