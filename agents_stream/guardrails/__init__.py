"""Checks on what goes into and comes out of agents, models and tools."""
