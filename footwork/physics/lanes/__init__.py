"""The lane engine: MuJoCo's step, traced once per model into SIMD code, with an environment in each lane."""
