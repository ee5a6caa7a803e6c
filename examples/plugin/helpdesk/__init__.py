"""Plugins for a help desk, one of each kind. pyproject.toml names them as entry points."""
