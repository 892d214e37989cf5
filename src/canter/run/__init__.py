"""The loop and all that surrounds it: evaluation, checkpoints, metrics and reports."""
