"""Logs go to stderr: readable on a terminal, and JSON otherwise."""

import logging
import sys
from collections.abc import Collection
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from agents_stream.guardrails.redaction import Redactor

_REDACTOR = Redactor()


class _Stderr:
    """Looks the stream up for each line, since a progress bar swaps it."""

    def write(self, text: str) -> None:
        sys.stderr.write(text)

    def flush(self) -> None:
        sys.stderr.flush()


def configure(*, verbose: bool = False, muted: Collection[str] = ()) -> None:
    def drop_muted(_logger: Any, _level: str, event: EventDict) -> EventDict:
        if event["event"] in muted and not verbose:
            raise structlog.DropEvent
        return event

    on_terminal = sys.stderr.isatty()
    stamps: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if on_terminal else "iso", utc=not on_terminal),
        structlog.processors.format_exc_info,
    ]
    render: Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if on_terminal
        else structlog.processors.JSONRenderer(ensure_ascii=False)
    )
    structlog.configure(
        processors=[drop_muted, *stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("agents_stream"),
        wrapper_class=structlog.make_filtering_bound_logger("debug" if verbose else "info"),
    )
    handler = logging.StreamHandler(_Stderr())
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamps,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, _hide, render],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("agents_stream").setLevel(logging.DEBUG)
    # aiokafka logs each retry as an error. The runtime says once what they amount to.
    kafka = logging.getLogger("aiokafka")
    kafka.propagate = verbose
    kafka.addHandler(logging.NullHandler())


def _hide(_logger: Any, _level: str, event: EventDict) -> EventDict:
    plain = (int, float, bool, type(None))
    return {k: v if isinstance(v, plain) else _REDACTOR.text(str(v)) for k, v in event.items()}
