"""The structlog logger. It is imported at its first use, which a quick command never reaches."""

from typing import Any


class _Log:
    def __getattr__(self, name: str) -> Any:
        import structlog

        return getattr(structlog.get_logger(), name)


log = _Log()
