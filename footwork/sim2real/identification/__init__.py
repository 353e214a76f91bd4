"""Fitting the simulation to a robot's log, by replaying its targets under many candidate parameters."""
