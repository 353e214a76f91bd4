"""Tasks for an arm on a table."""
