"""State-dependent bounds on continuous actions."""
