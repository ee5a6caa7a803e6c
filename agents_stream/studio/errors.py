"""The errors that the API answers with an HTTP status of their own."""

from agents_stream.core.errors import AgentsStreamError


class NotFound(AgentsStreamError):
    """There is no run, data set or debug session with that name. The API answers 404."""


class Conflict(AgentsStreamError):
    """The state that a request was based on has changed since. The API answers 409."""
