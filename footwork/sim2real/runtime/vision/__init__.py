"""What a residual needs beside the robot's own sensors: cameras, a base policy and the poses of objects."""
