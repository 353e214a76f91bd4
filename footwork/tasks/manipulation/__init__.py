"""Tasks for an arm on a table."""

SUMMARIES = {
    "so101-reach": "An SO-101 arm brings its fingers to a goal",
    "so101-pick": "An SO-101 puts the named cube on a target",
}
