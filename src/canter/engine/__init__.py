"""The engine collects experience and learns from it, on one of several backends."""
