"""Tasks for a hand with fingers."""
