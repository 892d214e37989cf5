"""`train` and `resume`, their one start-up path, and the loop that logs, evaluates and saves."""
