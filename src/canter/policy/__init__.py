"""A trained policy: its pure function, its host interface and its export."""
