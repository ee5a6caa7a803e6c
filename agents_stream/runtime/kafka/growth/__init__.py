"""Raises a flow's partition count, and moves its state and unfinished records."""
