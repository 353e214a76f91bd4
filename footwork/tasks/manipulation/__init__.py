"""Tasks for an arm on a table."""

SUMMARIES = {
    "so101-reach": "An SO-101 arm brings its fingers to a goal",
    "so101-pick": "An SO-101 puts the named cube on a target",
    "so101-stack": "An SO-101 puts one named cube on another",
    "so101-push": "An SO-101 pushes the named cube onto a target",
    "lift": "An arm, the SO-101 unless --robot names another, lifts a cube",
    "stack": "An arm stacks one cube on another",
    "push": "An arm pushes a T-shaped block to a goal pose",
}
