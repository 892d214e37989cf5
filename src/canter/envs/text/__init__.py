"""Tasks whose observations are texts."""
