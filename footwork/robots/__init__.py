"""What a robot is, and the built-in robots."""
