"""Isaac Lab 3, on Newton. Importing its modules needs the `isaaclab` extra."""
