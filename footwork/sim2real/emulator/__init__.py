"""Plays a robot: a MuJoCo plant, behind a server that speaks the robot's wire protocol."""
