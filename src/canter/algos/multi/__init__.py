"""Teams of agents: the other families' learners, along an agent axis."""
