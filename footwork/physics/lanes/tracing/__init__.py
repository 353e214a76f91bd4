"""Python over symbolic scalars, recorded as vector code."""
