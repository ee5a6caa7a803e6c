"""Edits a YAML file as plain data, and keeps its layout and its secrets on this side."""
