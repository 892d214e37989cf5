"""Learning through a model of the environment."""
