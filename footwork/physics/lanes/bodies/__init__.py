"""How jointed bodies move when nothing is in their way."""
