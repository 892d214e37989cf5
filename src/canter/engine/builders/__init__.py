"""Builders turn options, an environment and a data set into a backend that can run."""
