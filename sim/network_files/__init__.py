"""Read a user's own network, and match its nodes to the agents."""
