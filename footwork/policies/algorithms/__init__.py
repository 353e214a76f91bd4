"""The learning algorithms, with their optimizers and storage."""
