"""Backends advance a run. They differ in where its experience comes from."""
