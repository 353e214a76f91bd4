"""From a URDF or MJCF as people have it to a robot that footwork can train."""
