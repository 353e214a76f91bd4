"""The lane engine: MuJoCo's step, traced once per model into vector code, one lane an environment."""
