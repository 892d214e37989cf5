"""Environments: one vectorised interface over all kinds, and the way to a legal action."""
