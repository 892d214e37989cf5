"""Collectors fill rollouts from Python environments, here or on Ray."""
