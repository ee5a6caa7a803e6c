"""The package's logger: structlog, writing to the standard logger `agents_stream`.

So it never writes to stdout by itself. structlog is imported at the first use, which a quick
command never reaches.
"""

import logging
from typing import Any

from agents_stream.core.secrets import secrets


class _Log:
    def __getattr__(self, name: str) -> Any:
        import structlog

        # structlog's default would print a traceback's local variables, which may hold secrets.
        plain = [structlog.processors.format_exc_info, _as_line]
        processors: Any = None if structlog.is_configured() else plain
        return getattr(structlog.wrap_logger(logging.getLogger("agents_stream"), processors), name)


def _as_line(_logger: Any, _level: str, event: dict[str, Any]) -> str:
    details = (f"{key}={value}" for key, value in event.items() if key != "event")
    return secrets.hide(" ".join([event["event"], *details]))


log = _Log()
