"""Visual domain randomization: how a scene looks in one episode, derived from a seed."""
