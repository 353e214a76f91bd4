"""System identification: fitting the simulation to a robot's log, by replaying it under many candidates."""
