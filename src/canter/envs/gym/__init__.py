"""Gymnasium's environments, and those that EnvPool and the ALE provide."""
