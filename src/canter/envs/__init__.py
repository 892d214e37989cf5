"""Environments: host adapters, compiled twins, and the way from an agent to a legal action."""
