"""Networks for teams of agents."""
