"""The `files` section of a flow file."""

from agents_stream.core.component import Component


class FileAccess(Component):
    """Which files the flow's tools may read and write."""
