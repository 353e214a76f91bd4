"""Following motion clips with the whole body."""
