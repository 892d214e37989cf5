"""`sweep` trains every combination of algorithms, seeds and options."""
