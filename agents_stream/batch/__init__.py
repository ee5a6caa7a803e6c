"""Sends a file's rows through a flow, and writes the results."""
