"""Runs flows: a message goes in, and effects come out. The runtimes do the I/O."""
