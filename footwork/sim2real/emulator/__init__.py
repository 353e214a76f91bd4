"""Plays a robot: a MuJoCo plant, behind a front that speaks the robot's wire protocol."""
