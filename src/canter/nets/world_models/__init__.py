"""Networks that model an environment's dynamics and observations."""
