"""Following motion clips with the whole body."""

SUMMARIES = {
    "g1-track": "A G1 follows a motion clip with its whole body",
    "track": "Any --robot with two feet follows a motion clip",
}
