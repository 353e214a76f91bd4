"""Which geoms may meet, and where they do."""
