"""Algorithms for teams of agents."""
