"""Logged episodes: reading, checking, merging and storing them."""
