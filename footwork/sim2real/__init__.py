"""From a trained network to a robot: export, and the checks on what was exported."""
