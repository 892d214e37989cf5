"""Many runs from one call: sweeps, and searches for options."""
