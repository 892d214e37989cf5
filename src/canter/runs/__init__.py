"""What a run is configured with, and what it leaves in its folder."""
