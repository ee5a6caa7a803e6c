"""The refusals that have an HTTP status of their own."""

from agents_stream.core.errors import AgentsStreamError


class NotFound(AgentsStreamError):
    """No run, data set or debug session goes by that name."""


class Conflict(AgentsStreamError):
    """What a request was based on is no longer so."""
