"""Memory: an agent's past decisions, and when they are enough to answer from."""
