"""Models that turn text into vectors, shared by guardrails, indexes and memory."""
