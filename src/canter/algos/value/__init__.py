"""Value learning."""
