from footwork.physics.mujoco_backend import MujocoSimulator as LaneSimulator  # noqa: F401
