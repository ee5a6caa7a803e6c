"""The `monitor` section of a flow file."""

from agents_stream.core.component import Component


class Monitoring(Component):
    """What `monitor` keeps, exports and raises alerts for."""
