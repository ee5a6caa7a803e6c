"""Document indexes, agents' memory, and the text encoder that they share with guardrails."""
