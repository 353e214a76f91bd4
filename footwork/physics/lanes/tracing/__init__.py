"""Python over symbolic scalars, recorded as SIMD code."""
