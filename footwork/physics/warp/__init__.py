"""MuJoCo Warp. Importing its modules needs the `warp` extra."""
