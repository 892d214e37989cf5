"""Environments that are written in JAX, and can be compiled into the training loop."""
