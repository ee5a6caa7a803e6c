"""The errors that the API answers with an HTTP status of their own."""

from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.log import log
from agents_stream.core.wording import describe


class NotFound(AgentsStreamError):
    """There is no run, data set or debug session with that name. The API answers 404."""


class Conflict(AgentsStreamError):
    """The state that a request was based on has changed since. The API answers 409."""


def failure_of(job: str, error: Exception) -> str:
    """Return what a background job tells of the error that ended it. A bug is logged too."""
    if isinstance(error, AgentsStreamError):
        return str(error)
    log.error(f"{job} failed", exc_info=error)
    return describe(error)
